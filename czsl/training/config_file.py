"""An exported config: a recipe in YAML, which people edit and pass around."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl import fields, upgrade
from czsl.data.source import Source
from czsl.errors import InputError, canonical, choose
from czsl.files import check_format
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import reopened
from czsl.methods.registry import method_name
from czsl.protocol.calibration import RULES
from czsl.training.recipe import RUN_FIELDS, Recipe
from czsl.yaml_files import as_mapping, read_yaml, to_yaml

log = logging.getLogger(__name__)

_KEYS = (
    "format",
    "method",
    "revision",
    "code",
    "method_file",
    "code_files",
    "needs_one_space",
    "data",
    "protocol",
    "params",
    "calibration",
    "pooled_tasks",
    *RUN_FIELDS,
    "result",
    "versions",
)


def config_text(config: Mapping[str, Any]) -> str:
    return "# czsl train --config THIS_FILE (add --on val to replay the validation score)\n" + to_yaml(config)


def read_config(
    config: Path | Mapping[str, Any], method: Method | None, out: Path, harmless_edit: bool, device: str | None = None
) -> Recipe:
    """Reads a config as a recipe.

    `method` is the method that the user named with --method, if any. `device` is the device that will run the config.
    """
    stored = config if isinstance(config, Mapping) else read_yaml(config)
    where = "The config" if isinstance(config, Mapping) else str(config)
    try:
        recipe = _recipe(_sections(stored), lambda own: reopened(own, method, "config", out, harmless_edit))
    except InputError as error:
        raise InputError(f"{where}: {error.marked}") from error
    if device:
        _warn_of_other_device(stored.get("versions"), device)
    return recipe


def _warn_of_other_device(versions: object, device: str) -> None:
    if not isinstance(versions, Mapping):
        return
    scored_on = versions.get("device", device)
    if scored_on != device:
        log.warning(
            "This config was scored on %s, and now runs on %s. The two devices round numbers and draw random numbers "
            "differently, so the score will change as it would with another seed. To get the same score, give "
            "`--device %s`.",
            scored_on,
            device,
            scored_on,
        )


def _sections(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a config's sections in today's format, under their usual names."""
    sections = {canonical(key): value for key, value in stored.items()}
    missing = [key for key in ("format", "method", "data") if sections.get(key) is None]
    if missing:
        raise InputError(f"The key '{missing[0]}' is missing. A config is a file that `czsl export` wrote.")
    check_format(sections["format"], "This config")
    sections["params"] = as_mapping(sections.get("params") or {}, "params")
    return {choose("key", key, _KEYS): value for key, value in upgrade.config(sections).items()}


def _recipe(sections: Mapping[str, Any], reopen: Callable[[Method], Method]) -> Recipe:
    data = as_mapping(sections.get("data") or {}, "data")
    protocol = as_mapping(sections.get("protocol") or {}, "protocol")
    params = sections["params"]
    if not str(sections.get("revision") or 1).isdecimal():
        raise InputError(f"revision must be a whole number, not {sections['revision']!r}.")
    files = {key: str(entry) for key, entry in as_mapping(sections.get("code_files") or {}, "code_files").items()}
    stored = Method.from_dict({**sections, "method": method_name(str(sections["method"])), "code_files": files})
    if stored.name.rpartition(":")[0].endswith(".py"):
        stored = replace(Method.named(stored.name), files=files)
    method = reopen(stored)
    run = {key: sections[key] for key in RUN_FIELDS if key in sections}
    if "scale" not in map(canonical, protocol):  # a config leaves out `scale: none`, which the data must not override
        protocol = {**protocol, "scale": "none"}
    recipe = Recipe.new(method, Source.from_dict(data), protocol, params, **run)
    # A field that was added after the config was written stays absent. `Recipe.config` gives it its earlier behaviour.
    written = {canonical(name) for name in params}
    added_later = set(method.load().config_class.added_fields) - written
    recipe = replace(recipe, params={name: value for name, value in recipe.params.items() if name not in added_later})
    recipe = replace(recipe, pooled_tasks=fields.parse(Recipe, "pooled_tasks", sections["pooled_tasks"]))
    return _with_calibration(recipe, sections.get("calibration"))


def _with_calibration(recipe: Recipe, section: object) -> Recipe:
    if not section:
        return recipe
    stored = {canonical(key): value for key, value in as_mapping(section, "calibration").items()}
    try:
        recipe = recipe.with_calibration({**stored, "rule": choose("rule", stored["rule"], RULES)})
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            "The section 'calibration' is damaged. Delete that section, and czsl will solve for the offset again."
        ) from error
    offset = recipe.known_offset("test")
    tasks = recipe.protocol.task_count - recipe.skip_last_task
    if isinstance(offset, tuple) and len(offset) != tasks:
        raise InputError(f"The section 'calibration' has {len(offset)} offsets for {tasks} tasks. Delete that section.")
    return recipe
