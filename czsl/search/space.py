"""Search spaces: which fields vary, and over what."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from czsl import fields
from czsl.errors import InputError, canonical, choose
from czsl.files import as_mapping, read_yaml
from czsl.labels import shown

GRID_POINTS = 3
EDGE = 0.02  # of a range's length
_PACKAGE = Path(__file__).parents[1]
SPACES = _PACKAGE / "search_spaces" if (_PACKAGE / "search_spaces").is_dir() else _PACKAGE.parent / "search_spaces"


@dataclass(frozen=True)
class Range:
    """Both ends are included. With whole-number ends, it holds whole numbers."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __str__(self) -> str:
        return f"{shown(self.low)} to {shown(self.high)}" + " (log)" * self.log

    def nearest(self, value: Any) -> Any:
        inside = self.low if isinstance(value, str) else min(max(value, self.low), self.high)
        if self.step and not math.isclose(steps := (inside - self.low) / self.step, round(steps)):
            return self.grid()[round(steps)]
        return inside

    def position(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        low, at, high = (math.log(x) if self.log else x for x in (self.low, value, self.high))
        return (at - low) / (high - low)

    def at_edge(self, value: Any) -> bool:
        return not EDGE < self.position(value) < 1 - EDGE

    def grid(self) -> list[Any]:
        count = round((self.high - self.low) / self.step) + 1 if self.step else GRID_POINTS
        points = (np.geomspace if self.log else np.linspace)(self.low, self.high, count).tolist()
        tidy = (round(x) if isinstance(self.low, int) else float(f"{x:.12g}") for x in points[1:-1])
        return list(dict.fromkeys([self.low, *tidy, self.high]))


@dataclass(frozen=True)
class Choices:
    choices: tuple[Any, ...]

    def __str__(self) -> str:
        return ", ".join(map(shown, self.choices))

    def nearest(self, value: Any) -> Any:
        def distance(choice: Any) -> float:
            return (0 if choice == value else math.inf) if str in (type(choice), type(value)) else abs(choice - value)

        return min(self.choices, key=distance)

    def at_edge(self, value: Any) -> bool:
        ordered = len(self.choices) > 2 and all(type(choice) in (int, float) for choice in self.choices)
        return ordered and value in (min(self.choices), max(self.choices))

    def grid(self) -> list[Any]:
        return list(self.choices)


Dimension = Range | Choices
Space = dict[str, Dimension]
MAX_STEPS = 100_000


def space_to_dict(space: Space) -> dict[str, Any]:
    return {name: asdict(dimension) for name, dimension in space.items()}


def space_from_dict(stored: Mapping[str, Any]) -> Space:
    return {name: Choices(tuple(d["choices"])) if "choices" in d else Range(**d) for name, d in stored.items()}


def space_path(typed: str | None, method: str) -> Path:
    """A file, the name of a bundled space, or the name of a variant of the method's own, such as `wide`."""
    if typed is None and ":" in method:
        raise InputError(f"{method} has no bundled search space. Write one, and give it with --space FILE.")
    if typed and (path := Path(typed).expanduser()).is_file():
        return path
    if typed and len(path.parts) > 1 and path.parent.name != SPACES.name:
        raise InputError(f"There is no search space file {path}.")
    bundled = {file.stem: file for file in sorted(SPACES.glob("*.yaml"))}
    name = Path(typed or method).name.removesuffix(".yaml")
    return bundled.get(f"{method}-{name}") or bundled[choose("search space", name, bundled)]


def read_space(path: Path, config_class: type, dataset: str, datasets: list[str]) -> tuple[Space, dict[str, Any]]:
    """What the file searches on the dataset, and what it fixes. `datasets` are names that it might have misspelt."""
    document = read_yaml(path)
    try:
        overrides = next((document.pop(key) for key in list(document) if canonical(key) == "datasets"), None)
        entries = _parse_entries(config_class, document)
        for name, section in as_mapping(overrides or {}, "datasets").items():
            parsed = _parse_entries(config_class, as_mapping(section or {}, f"datasets: {name}"))
            if canonical(choose("dataset", name, dict.fromkeys([*datasets, dataset]))) == canonical(dataset):
                entries.update(parsed)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    space = {name: entry for name, entry in entries.items() if isinstance(entry, Dimension)}
    return space, {name: entry for name, entry in entries.items() if name not in space}


def _parse_entries(config_class: type, entries: Mapping[str, Any]) -> dict[str, Any]:
    names = {typed: fields.field_name(config_class, typed) for typed in entries}
    return {name: _parse_entry(config_class, name, entries[typed]) for typed, name in names.items()}


def _parse_entry(config_class: type, name: str, entry: Any) -> Any:
    if isinstance(entry, list):
        choices = _parse_choices(config_class, name, entry)
        if len(entry) == 2 and all(type(choice) in (int, float) for choice in choices.choices):
            raise InputError(
                f"{name}: {entry} could be a range or two choices. "
                f"Write {{low: {entry[0]}, high: {entry[1]}}} or {{choices: {entry}}}."
            )
        return choices
    if not isinstance(entry, dict):
        return fields.parse(config_class, name, entry)
    if numbers := [key for key, value in entry.items() if value is None and type(key) in (int, float)]:
        raise InputError(f"{name} has a stray '{numbers[0]}'. Write numbers with a decimal point and no commas.")
    valid = ("low", "high", "log", "step", "choices")
    keys = {choose(f"key of {name}", key, valid): value for key, value in as_mapping(entry, name).items()}
    if set(keys) == {"choices"}:
        return _parse_choices(config_class, name, keys["choices"])
    if "choices" in keys or not {"low", "high"} <= set(keys):
        raise InputError(f"{name} needs either low and high, or choices.")
    return _parse_range(config_class, name, keys)


def _parse_choices(config_class: type, name: str, listed: object) -> Choices:
    if not isinstance(listed, list) or not listed:
        raise InputError(f"The choices of {name} must be a list, such as [a, b].")
    return Choices(tuple(dict.fromkeys(fields.parse(config_class, name, choice) for choice in listed)))


def _parse_range(config_class: type, name: str, keys: Mapping[str, Any]) -> Range:
    low, high = (fields.parse(config_class, name, keys[end]) for end in ("low", "high"))
    if not {type(low), type(high)} <= {int, float}:
        raise InputError(f"{name} cannot range from {low} to {high}. List its values as {{choices: [...]}}.")
    if low >= high:
        raise InputError(f"The range of {name} must have low below high, not {low} and {high}.")
    options = fields.parse_all(Range, {key: keys[key] for key in ("log", "step") if key in keys})
    log, step = options.get("log", False), options.get("step")
    if log and (low <= 0 or step is not None):
        raise InputError(f"The log range of {name} must start above 0, and cannot have a step.")
    if step is not None:
        steps = (high - low) / step if step > 0 and step == type(low)(step) else 0
        if not (1 <= round(steps) <= MAX_STEPS and math.isclose(steps, round(steps))):
            raise InputError(f"The step of {name} must lead from {low} to {high} in up to {MAX_STEPS:,} equal steps.")
    return Range(low, high, log, step and type(low)(step))
