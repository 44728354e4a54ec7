"""Everything that decides a run's score, and the YAML file that holds it."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from czsl import __version__, fields
from czsl.data.source import Source
from czsl.errors import InputError, choose
from czsl.fields import option
from czsl.files import FORMAT, as_mapping, check_format, read_yaml
from czsl.methods import Config, learner_class, method_name
from czsl.protocol.settings import MAX_SEED, Protocol

_SECTIONS = ("format", "method", "data", "protocol", "params", "seed", "threads", "quick", "result", "versions")


@dataclass(frozen=True)
class Recipe:
    method: str
    data: Source
    protocol: Protocol
    config: Config
    seed: int = option(0, "seeds the learner", low=0, high=MAX_SEED)
    threads: int | None = option(None, "CPU threads, which change rounding", low=1, high=1024)
    quick: bool = option(False, "whether the method's reduced budget was used")

    def __post_init__(self) -> None:
        if self.config.only_setting not in (None, self.protocol.setting):
            raise InputError(f"{self.method} does not learn task by task. Give --setting {self.config.only_setting}.")

    def with_params(self, params: Mapping[str, Any]) -> "Recipe":
        return replace(self, config=replace(self.config, **fields.parse_all(type(self.config), params)))

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "method": self.method,
            "data": self.data.to_dict(),
            "protocol": asdict(self.protocol),
            "params": asdict(self.config),
            "seed": self.seed,
            "threads": self.threads,
            "quick": self.quick,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Recipe":
        sections = {choose("key", key, _SECTIONS): value for key, value in stored.items()}
        if missing := [key for key in ("format", "method", "data") if sections.get(key) is None]:
            raise InputError(f"It has no '{missing[0]}'. A config is a file that `czsl export` wrote.")
        check_format(sections["format"], "It")
        data, protocol, params = (as_mapping(sections.get(key) or {}, key) for key in ("data", "protocol", "params"))
        source = Source.from_dict(data)
        run = fields.parse_all(cls, {key: sections[key] for key in ("seed", "threads", "quick") if key in sections})
        method = method_name(str(sections["method"]))
        config = resolve_config(method, source.dataset, params, run.get("quick", False))
        return cls(method, source, resolve_protocol(source, protocol), config, **run)


def resolve_config(method: str, dataset: str, chosen: Mapping[str, Any], quick: bool = False) -> Config:
    """The method's defaults for the dataset, under its quick budget, under what the user chose."""
    config_class = learner_class(method).config_class
    chosen = fields.parse_all(config_class, chosen)
    budget = {**config_class.quick_start, **config_class.quick} if quick else {}
    return fields.build(config_class, {**config_class.published(dataset, chosen), **budget, **chosen})


def resolve_protocol(source: Source, chosen: Mapping[str, Any]) -> Protocol:
    chosen = fields.parse_all(Protocol, chosen)
    return Protocol(**{"tasks": 1 if chosen.get("setting") == "offline" else source.default_tasks, **chosen})


def read_recipe(path: Path) -> Recipe:
    stored = read_yaml(path)
    try:
        return Recipe.from_dict(stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def versions() -> dict[str, str]:
    libraries = {"torch": str(torch.__version__), "numpy": np.__version__}
    return {"czsl": __version__, "python": platform.python_version(), **libraries}
