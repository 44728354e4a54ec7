"""The best configuration of each dataset and method, behind the alias `best` in MLflow's registry."""

import contextlib
import functools
import json
import logging
import re
from collections.abc import Collection
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from ruamel.yaml import YAML

from czsl.data.names import few
from czsl.errors import InputError
from czsl.hashing import digest
from czsl.labels import assignments
from czsl.storage.study import StoredBest, StoredStudy
from czsl.tracking.ranking import Rank, reason_to_supersede
from czsl.tracking.records import as_text
from czsl.training.config_file import config_text
from czsl.training.recipe import Recipe

log = logging.getLogger(__name__)

ALIAS = "best"


def ensure_model(client: MlflowClient, name: str, recipe: Recipe) -> None:
    """Makes and describes a registered model, unless it has a description of the user's."""
    description = (
        f"{as_text(recipe.method.label)} on {as_text(recipe.data.label)}. The alias `best` is a configuration, and no "
        f"model. `czsl train --config models:/{name}@best --register` trains it, and `models:/{name}@trained` is then "
        "a model that MLflow can load and serve."
    )
    with contextlib.suppress(MlflowException):  # it exists, or else the next call fails
        client.create_registered_model(name, description=description)
    if "tag 'config' is a file" in (client.get_registered_model(name).description or ""):  # as format 2 advised
        client.update_registered_model(name, description)


def registered_config(client: MlflowClient, uri: str) -> dict[str, Any]:
    if not (parts := re.fullmatch(r"models:/([^/@]+)([/@])([^/@]+)", uri)):
        raise InputError(f"Write {uri} as models:/NAME@best, or with a version's number as models:/NAME/3.")
    name, separator, which = parts.groups()
    try:
        version = (client.get_model_version_by_alias if separator == "@" else client.get_model_version)(name, which)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        known = [f"{each.name}@{ALIAS}" for each in client.search_registered_models() if ALIAS in each.aliases]
        raise InputError(f"MLflow has no {uri}. It has: {few(known) or 'nothing'}. Check --out.") from error
    if "config" not in version.tags:
        raise InputError(f"{uri} is not a configuration that a search found. Give models:/{name}@{ALIAS}.")
    return YAML(typ="safe").load(version.tags["config"])


def register(client: MlflowClient, run: str, best: StoredBest, study: StoredStudy) -> None:
    """Registers a study's best config under the alias `study-ID`. Earlier ones stay, as earlier versions."""
    spec, name = best.spec, best.spec.family
    ensure_model(client, name, spec.default)
    own_alias = f"study-{study.id}"
    if (taken := _aliased(client, name, own_alias)) and not _is_of(taken, study.token, [run]):
        own_alias += f"-{study.token[:6]}"  # a colleague has run the same search
    own, holder = _aliased(client, name, own_alias), _aliased(client, name, ALIAS)
    if not own or own.tags.get("content") != digest([run, best.config]):
        client.set_registered_model_alias(name, own_alias, _new_version(client, run, best, study, own_alias).version)
    own = client.get_model_version_by_alias(name, own_alias)
    client.set_model_version_tag(name, own.version, "used", repr(study.used))
    own = client.get_model_version(name, own.version)
    if not holder or _is_of(holder, study.token, [run]):
        _elect(client, name, own)  # its standing may have fallen
    elif reason := _reason(own, holder):
        client.set_registered_model_alias(name, ALIAS, own.version)
        if not study.repeat or not holder.tags.get("repeat"):
            log.info("In MLflow, %s@%s moves from %s to %s, %s.", name, ALIAS, holder.tags["study"], best.study, reason)


def unregister(client: MlflowClient, name: str, token: str, runs: Collection[str]) -> None:
    """Deletes the versions of that study in this folder, whose parent runs are `runs`."""
    versions = client.search_model_versions(f"name = '{name}'")
    doomed = [version for version in versions if _is_of(version, token, runs)]
    if doomed and len(doomed) == len(versions):
        client.delete_registered_model(name)
    elif doomed:
        for version in doomed:
            client.delete_model_version(name, version.version)
        if not _aliased(client, name, ALIAS):
            _elect(client, name)


def _new_version(client: MlflowClient, run: str, best: StoredBest, study: StoredStudy, alias: str) -> ModelVersion:
    text = config_text(best.config)
    tags = {
        "content": digest([run, best.config]),
        "study": best.study,
        "search": study.token,
        "marks": ", ".join(best.result.marks),
        "outcome": best.outcome,
        "validation": repr(best.value),
        "config": json.dumps(best.config),  # which is YAML too, and survives being shown on one line
        **({"repeat": "true"} if study.repeat else {}),
    }
    folder = f"versions/{tags['content']}"  # a version's files must not change when the study's best does
    client.log_text(run, text, f"{folder}/config.yaml")
    info, name = client.get_run(run).info, best.spec.family
    link = f"#/experiments/{info.experiment_id}/runs/{run}/artifacts/{folder}/config.yaml"
    lines = [
        as_text(f"{best.verdict}\n\n{assignments(best.params)}, for {best.spec.describe()}.")[:3000],
        f"This is [a configuration]({link}), and no model. To get one: "
        f"`czsl train --config models:/{name}@{alias} --register`",
    ]
    return client.create_model_version(name, f"{info.artifact_uri}/{folder}", run, tags, description="\n\n".join(lines))


def _elect(client: MlflowClient, name: str, *first: ModelVersion) -> None:
    """Gives the alias to the best of the studies' own versions. The earlier of two that cannot be compared keeps it."""
    aliases = client.get_registered_model(name).aliases
    numbers = sorted(int(number) for alias, number in aliases.items() if alias.startswith("study-"))
    if versions := [*first, *(client.get_model_version(name, str(number)) for number in numbers)]:
        winner = functools.reduce(lambda old, new: new if _reason(new, old) else old, versions)
        client.set_registered_model_alias(name, ALIAS, winner.version)


def _reason(new: ModelVersion, old: ModelVersion) -> str | None:
    """Says why the alias should move. It never leaves a version that czsl did not make."""
    ours, theirs = Rank.of(new.tags), Rank.of(old.tags)
    return reason_to_supersede(ours, theirs) if ours and theirs else None


def _aliased(client: MlflowClient, name: str, alias: str) -> ModelVersion | None:
    number = client.get_registered_model(name).aliases.get(alias)
    return None if number is None else client.get_model_version(name, str(number))


def _is_of(version: ModelVersion, token: str, runs: Collection[str]) -> bool:
    return "content" in version.tags and (version.tags.get("search") == token or version.run_id in runs)
