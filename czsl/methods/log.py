"""The numbers that a learner logs while it trains.

A learner may log at every step, but a run keeps only about a hundred means for each name. During a task, the values of
a name are summed over stretches of equal length. When there are too many stretches, neighbouring stretches are merged
in pairs. When the task ends, the mean of each stretch becomes one point of the log.
"""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

POINTS_PER_RUN = 100
MAX_NAMES = 32
WATCH_SECONDS = 30
# A point holds the task, the number of values logged under the name so far, and their mean since the previous point.
Point = tuple[int, int, float | None]


@dataclass
class _Sums:
    """The sums of one name's values over equal stretches of a task."""

    totals: list[Any] = field(default_factory=list)
    width: int = 1  # the number of values in a full stretch
    count: int = 0

    def add(self, value: Any, most: int) -> None:
        if self.count == most * self.width:
            pairs = zip(self.totals[::2], self.totals[1::2], strict=True)
            self.totals = [earlier + later for earlier, later in pairs]
            self.width *= 2
        if self.count % self.width:
            self.totals[-1] = self.totals[-1] + value
        else:
            self.totals.append(0.0 + value)  # a copy, since the caller may change a tensor in place
        self.count += 1

    def means(self) -> list[tuple[int, float]]:
        """For each stretch, the number of values logged up to its end, and the mean of its values."""
        means = []
        starts = range(0, self.count, self.width)
        for start, total in zip(starts, self.totals, strict=True):
            end = min(start + self.width, self.count)
            means.append((end, float(total) / (end - start)))
        return means


class Log:
    """A run's log. A logged tensor is read back from its device only when a task ends, or for the `watcher`."""

    def __init__(self, tasks: int = 1) -> None:
        self.points: dict[str, list[Point]] = {}
        self.warnings: set[str] = set()  # each warning is shown to the user once
        self.watcher: Callable[[dict[str, float]], None] | None = None
        self._most = 2 * max(1, POINTS_PER_RUN // tasks // 2)  # stretches in a task; even, so that they merge in pairs
        self._sums: dict[str, _Sums] = {}
        self._watched_at = time.monotonic()

    def add(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, torch.Tensor):
                if value.numel() != 1:
                    raise ValueError(f"self.log takes single numbers, and {name} has shape {tuple(value.shape)}")
                if value.is_cuda and torch.cuda.is_current_stream_capturing():
                    continue
                value = value.detach().float()
            else:
                value = float(value)
            if name not in self._sums:
                self._start_sums(name)
            self._sums[name].add(value, self._most)
        if self.watcher and time.monotonic() - self._watched_at > WATCH_SECONDS:
            self._watched_at = time.monotonic()
            latest_means = {}
            for name, sums in self._sums.items():
                _, latest_means[name] = sums.means()[-1]
            self.watcher(latest_means)

    def end_task(self, task: int) -> None:
        for name, sums in self._sums.items():
            points = self.points[name]
            logged_before = points[-1][1] if points else 0
            for end, mean in sums.means():
                finite_mean = mean if math.isfinite(mean) else None
                points.append((task, logged_before + end, finite_mean))
        self.forget_task()

    def forget_task(self) -> None:
        self._sums = {}
        self._watched_at = time.monotonic()

    def _start_sums(self, name: str) -> None:
        if name not in self.points and len(self.points) == MAX_NAMES:
            raise ValueError(f"self.log takes up to {MAX_NAMES} names, and {name} is one more")
        if not re.fullmatch(r"\w[\w ./-]{0,99}", name):
            raise ValueError(f"self.log takes names of up to 100 letters, digits and _ . / -, not {name!r}")
        self.points.setdefault(name, [])
        self._sums[name] = _Sums()
