"""Search spaces: which hyperparameters vary, over which values, and under which conditions.

A space maps the name of each searched hyperparameter to a dimension, which is a `Range` or a list of `Choices`. A
dimension may have a condition. For example, `when={"memory": ("ring",)}` means that the dimension is searched only in
trials whose `memory` is `ring`. Here `memory` is called the subject of the condition. `resolved` orders a space so
that each subject comes before the dimensions that depend on it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from czsl.errors import InputError
from czsl.labels import shown

GRID_POINTS = 3
EDGE = 0.02  # a value is at a range's edge if it lies within this share of the range's length from an end

Condition = Mapping[str, tuple[Any, ...]]  # the values that other hyperparameters must have


@dataclass(frozen=True)
class Range:
    """A range of numbers that includes both ends. If the ends are integers, the range holds only integers."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    when: Condition = field(default_factory=dict)

    def __str__(self) -> str:
        scale = " (log)" if self.log else ""
        return f"{shown(self.low)} to {shown(self.high)}{scale}{_condition_text(self.when)}"

    def nearest(self, value: Any) -> Any:
        """Returns the range's value that is nearest to `value`. For text or null, that is the low end."""
        if not _is_number(value):
            return self.low
        inside = min(max(value, self.low), self.high)
        if not self.step:
            return inside
        steps = (inside - self.low) / self.step
        if math.isclose(steps, round(steps)):
            return inside
        return self.grid()[round(steps)]

    def position(self, value: float) -> float:
        """Maps a value to 0 at the low end and 1 at the high end."""
        if self.log:
            return (math.log(value) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        return (value - self.low) / (self.high - self.low)

    def at_edge(self, value: Any) -> bool:
        return _is_number(value) and not EDGE < self.position(value) < 1 - EDGE

    def grid(self) -> list[Any]:
        """Returns the values that a grid search tries: every step, or a few evenly spaced values without a step."""
        count = round((self.high - self.low) / self.step) + 1 if self.step else GRID_POINTS
        spaced = np.geomspace if self.log else np.linspace
        inner = spaced(self.low, self.high, count).tolist()[1:-1]
        if isinstance(self.low, int):
            inner = [round(value) for value in inner]
        else:
            inner = [float(f"{value:.12g}") for value in inner]  # turns 0.30000000000000004 into 0.3
        return list(dict.fromkeys([self.low, *inner, self.high]))

    def values(self) -> Sequence[Any]:
        """Returns every value. A continuous range has infinitely many values, so it returns its grid."""
        if isinstance(self.low, int) and not self.step:
            return range(self.low, int(self.high) + 1)
        return self.grid()


@dataclass(frozen=True)
class Choices:
    choices: tuple[Any, ...]
    when: Condition = field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join(map(shown, self.choices)) + _condition_text(self.when)

    def nearest(self, value: Any) -> Any:
        """Returns the choice that is nearest to `value`. If no choice is near, that is the first choice."""

        def distance(choice: Any) -> float:
            if _is_number(choice) and _is_number(value):
                return abs(choice - value)
            return 0 if choice == value else math.inf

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
    """Returns whether `params` meet the dimension's condition. A dimension without a condition always applies."""
    return all(name in params and params[name] in values for name, values in dimension.when.items())


def active(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the searched hyperparameters of `params` whose conditions hold.

    One pass is enough, because a space lists the subject of a condition before the dimensions that depend on it.
    """
    point: dict[str, Any] = {}
    for name, dimension in space.items():
        if applies(dimension, point) and name in params:
            point[name] = params[name]
    return point


def nearest(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    return active(space, {name: dimension.nearest(params[name]) for name, dimension in space.items()})


def resolved(space: Space, params: Mapping[str, Any]) -> Space:
    """Returns the space with only conditions on searched subjects, and with each subject before its dependants.

    A subject that is not searched has its value in `params`. If that value meets the condition, the condition is
    removed. Otherwise the dimension is removed.
    """
    kept: Space = {}

    def add(name: str, path: tuple[str, ...]) -> None:
        """Adds the subjects of `name`, and then `name`. `path` holds the dimensions that are waiting for `name`."""
        if name in path:
            raise InputError(f"The conditions of {' and '.join(path)} depend on each other. Remove one 'when'.")
        when = space[name].when
        for subject in when:
            if subject not in space:
                continue
            if isinstance(space[subject], Range):
                raise InputError(f"{name} depends on {subject}, which is a range. List its values as choices.")
            add(subject, (*path, name))
        on_searched = {subject: values for subject, values in when.items() if subject in kept}
        on_fixed = {subject: values for subject, values in when.items() if subject not in kept}
        if all(params.get(subject) in values for subject, values in on_fixed.items()):
            kept.setdefault(name, replace(space[name], when=on_searched))

    for name in space:
        add(name, ())
    for name, dimension in kept.items():
        unmet = [subject for subject, values in dimension.when.items() if set(values).isdisjoint(kept[subject].grid())]
        if unmet:
            subject = unmet[0]
            raise InputError(f"{name} would never be searched: {subject} is {kept[subject]}. Change its 'when'.")
    return kept


def space_to_dict(space: Space) -> dict[str, Any]:
    """Returns the stored form. An empty condition is left out, so that a space without conditions keeps its id."""
    stored = {}
    for name, dimension in space.items():
        entry = asdict(dimension)
        if not entry["when"]:
            del entry["when"]
        stored[name] = entry
    return stored


def space_from_dict(stored: Mapping[str, Any]) -> Space:
    space: Space = {}
    for name, entry in stored.items():
        when = {subject: tuple(values) for subject, values in entry.get("when", {}).items()}
        if "choices" in entry:
            space[name] = Choices(tuple(entry["choices"]), when)
        else:
            arguments = {**entry, "when": when}
            space[name] = Range(**arguments)
    return space


def _is_number(value: object) -> bool:
    return isinstance(value, Real)


def _condition_text(when: Condition) -> str:
    text = ""
    for subject, values in when.items():
        alternatives = " or ".join(map(shown, values))
        text += f", if {subject} is {alternatives}"
    return text
