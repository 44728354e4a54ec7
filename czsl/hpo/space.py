"""Search spaces: which fields vary, and over what."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from czsl.labels import shown

GRID_POINTS = 3
EDGE = 0.02  # of a range's length


@dataclass(frozen=True)
class Range:
    """A range of numbers. Both ends are included. With whole-number ends, it holds whole numbers."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __str__(self) -> str:
        return f"{shown(self.low)} to {shown(self.high)}" + (" (log)" if self.log else "")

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


def space_to_dict(space: Space) -> dict[str, Any]:
    return {name: asdict(dimension) for name, dimension in space.items()}


def space_from_dict(stored: Mapping[str, Any]) -> Space:
    return {name: Choices(tuple(d["choices"])) if "choices" in d else Range(**d) for name, d in stored.items()}
