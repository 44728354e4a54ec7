"""Search spaces: which hyperparameters vary, over what, and when."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from czsl.errors import InputError
from czsl.labels import shown

GRID_POINTS = 3
EDGE = 0.02  # of a range's length

Condition = Mapping[str, tuple[Any, ...]]  # the values that other hyperparameters must have


@dataclass(frozen=True)
class Range:
    """A range of numbers. Both ends are included. With whole-number ends, it holds whole numbers."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    when: Condition = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{shown(self.low)} to {shown(self.high)}" + (" (log)" if self.log else "") + _spelt(self.when)

    def nearest(self, value: Any) -> Any:
        inside = self.low if isinstance(value, str) else min(max(value, self.low), self.high)
        if self.step and not math.isclose(steps := (inside - self.low) / self.step, round(steps)):
            return self.grid()[round(steps)]
        return inside

    def position(self, value: float) -> float:
        """Maps a value to 0 at the low end and 1 at the high end."""
        low, at, high = (math.log(x) if self.log else x for x in (self.low, value, self.high))
        return (at - low) / (high - low)

    def at_edge(self, value: Any) -> bool:
        return not isinstance(value, str) and not EDGE < self.position(value) < 1 - EDGE

    def grid(self) -> list[Any]:
        count = round((self.high - self.low) / self.step) + 1 if self.step else GRID_POINTS
        points = (np.geomspace if self.log else np.linspace)(self.low, self.high, count).tolist()
        tidy = (round(x) if isinstance(self.low, int) else float(f"{x:.12g}") for x in points[1:-1])
        return list(dict.fromkeys([self.low, *tidy, self.high]))

    def values(self) -> Sequence[Any]:
        """Every value. A continuous range has no end of them, so it gives its grid."""
        return range(self.low, int(self.high) + 1) if isinstance(self.low, int) and not self.step else self.grid()


@dataclass(frozen=True)
class Choices:
    choices: tuple[Any, ...]
    when: Condition = field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join(map(shown, self.choices)) + _spelt(self.when)

    def nearest(self, value: Any) -> Any:
        def distance(choice: Any) -> float:
            return (0 if choice == value else math.inf) if str in (type(choice), type(value)) else abs(choice - value)

        return min(self.choices, key=distance)

    def at_edge(self, value: Any) -> bool:
        ordered = len(self.choices) > 2 and all(type(choice) in (int, float) for choice in self.choices)
        return ordered and value in (min(self.choices), max(self.choices))

    def grid(self) -> list[Any]:
        return list(self.choices)

    values = grid


Dimension = Range | Choices
Space = dict[str, Dimension]


def applies(dimension: Dimension, params: Mapping[str, Any]) -> bool:
    return all(name in params and params[name] in values for name, values in dimension.when.items())


def active(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the searched hyperparameters whose conditions hold. A space lists a condition's subject first."""
    point: dict[str, Any] = {}
    for name, dimension in space.items():
        if applies(dimension, point) and name in params:
            point[name] = params[name]
    return point


def nearest(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    return active(space, {name: dimension.nearest(params[name]) for name, dimension in space.items()})


def resolved(space: Space, params: Mapping[str, Any]) -> Space:
    """Settles the conditions on hyperparameters that are not searched, and puts the others after their subjects."""
    kept: Space = {}

    def add(name: str, path: tuple[str, ...]) -> None:
        if name in path:
            raise InputError(f"The conditions of {' and '.join(path)} depend on each other. Remove one 'when'.")
        when = space[name].when
        for subject in filter(space.__contains__, when):
            if isinstance(space[subject], Range):
                raise InputError(f"{name} depends on {subject}, which is a range. List its values as choices.")
            add(subject, (*path, name))
        searched = {subject: values for subject, values in when.items() if subject in kept}
        if all(params.get(subject) in when[subject] for subject in when.keys() - searched.keys()):
            kept.setdefault(name, replace(space[name], when=searched))

    for name in space:
        add(name, ())
    for name, dimension in kept.items():
        for subject, values in dimension.when.items():
            if not {*values} & {*kept[subject].grid()}:
                raise InputError(f"{name} would never be searched: {subject} is {kept[subject]}. Change its 'when'.")
    return kept


def space_to_dict(space: Space) -> dict[str, Any]:
    """Leaves out an empty condition, so that a space without any keeps its id."""
    return {
        name: {key: value for key, value in asdict(dimension).items() if key != "when" or value}
        for name, dimension in space.items()
    }


def space_from_dict(stored: Mapping[str, Any]) -> Space:
    def dimension(entry: Mapping[str, Any]) -> Dimension:
        when = {name: tuple(values) for name, values in entry.get("when", {}).items()}
        return Choices(tuple(entry["choices"]), when) if "choices" in entry else Range(**{**entry, "when": when})

    return {name: dimension(entry) for name, entry in stored.items()}


def _spelt(when: Condition) -> str:
    return "".join(f", if {name} is {' or '.join(map(shown, values))}" for name, values in when.items())
