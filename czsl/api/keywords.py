"""A call's keywords, which are the flags' names, sorted into the typed values that the layers below take."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from czsl import fields
from czsl.errors import InputError, canonical, choose

T = TypeVar("T")
PathLike = str | os.PathLike[str]


class Keywords:
    """None stands for one that was not given. Whatever nobody takes is refused."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = {name: value for name, value in given.items() if value is not None}
        self._known: list[str] = []

    def take(self, *names: str) -> dict[str, Any]:
        self._known += names
        return {name: self._given.pop(name) for name in names if name in self._given}

    def one(self, name: str, default: Any = None) -> Any:
        return self.take(name).get(name, default)

    def flag(self, name: str) -> bool:
        return fields.truth(name, self.one(name, False))

    def peek(self, name: str) -> Any:
        return self._given.get(name)

    def fields_of(self, cls: type) -> dict[str, Any]:
        return fields.parse_all(cls, self.take(*(field.name for field in dataclasses.fields(cls))))

    def build(self, cls: type[T]) -> T:
        return cls(**self.fields_of(cls))

    def path(self, name: str) -> Path | None:
        return None if (given := self.one(name)) is None else as_path(given, name)

    def fixed(self) -> dict[str, Any]:
        """The fields of `set`, for which `precision` is short."""
        if not isinstance(chosen := self.one("set", {}), Mapping):
            raise InputError(f'set takes a dict of fields, such as {{"epochs": 5}}, not {chosen!r}.')
        short = self.take("precision")
        if short and any(
            canonical(name) == "precision" and value != short["precision"] for name, value in chosen.items()
        ):
            raise InputError("--precision and --set precision disagree. Keep one.")
        return {**chosen, **short}

    def finish(self) -> None:
        for name in self._given:
            raise InputError(f"Write the keyword '{name}' as {choose('keyword', name, self._known)}.")


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {given!r}.")
    return Path(given).expanduser()


def as_list(given: Any) -> list[Any]:
    return [*given] if isinstance(given, list | tuple) else [given]
