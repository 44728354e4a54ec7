"""What a learner logs as it trains. However often it does, a run keeps about a hundred means of each name."""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

POINTS_PER_RUN, MAX_NAMES = 100, 32
WATCH_SECONDS = 30
Point = tuple[int, int, float | None]  # the task, how often the name had been logged, and the mean since the last point


@dataclass
class _Sums:
    """Sums of a logged value over equal stretches of a task. When there are too many, neighbours are merged."""

    totals: list[Any] = field(default_factory=list)
    width: int = 1
    count: int = 0

    def add(self, value: Any, most: int) -> None:
        if self.count == most * self.width:
            self.totals = [a + b for a, b in zip(self.totals[::2], self.totals[1::2], strict=True)]
            self.width *= 2
        if self.count % self.width:
            self.totals[-1] = self.totals[-1] + value
        else:
            self.totals.append(0.0 + value)  # a copy, since the caller may change a tensor in place
        self.count += 1

    def means(self) -> list[tuple[int, float]]:
        starts = range(0, self.count, self.width)
        ends = [min(start + self.width, self.count) for start in starts]
        return [
            (end, float(total) / (end - start)) for start, end, total in zip(starts, ends, self.totals, strict=True)
        ]


class Log:
    """A tensor is read back from its device only when a task ends, or someone is watching."""

    def __init__(self, tasks: int = 1) -> None:
        self.points: dict[str, list[Point]] = {}
        self.warnings: set[str] = set()  # for the user, once each
        self.watcher: Callable[[dict[str, float]], None] | None = None
        self._most = 2 * max(1, POINTS_PER_RUN // tasks // 2)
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
                self._begin(name)
            self._sums[name].add(value, self._most)
        if self.watcher and time.monotonic() - self._watched_at > WATCH_SECONDS:
            self._watched_at = time.monotonic()
            self.watcher({name: sums.means()[-1][1] for name, sums in self._sums.items()})

    def end_task(self, task: int) -> None:
        for name, sums in self._sums.items():
            before = self.points[name][-1][1] if self.points[name] else 0
            self.points[name] += [(task, before + end, x if math.isfinite(x) else None) for end, x in sums.means()]
        self.forget_task()

    def forget_task(self) -> None:
        self._sums, self._watched_at = {}, time.monotonic()

    def _begin(self, name: str) -> None:
        if name not in self.points and len(self.points) == MAX_NAMES:
            raise ValueError(f"self.log takes up to {MAX_NAMES} names, and {name} is one more")
        if not re.fullmatch(r"\w[\w ./-]{0,99}", name):
            raise ValueError(f"self.log takes names of up to 100 letters, digits and _ . / -, not {name!r}")
        self.points.setdefault(name, [])
        self._sums[name] = _Sums()
