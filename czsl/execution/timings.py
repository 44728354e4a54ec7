"""How long runs take: the time that is left, and the runs that take far longer than their like."""

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from czsl.execution.jobs import Job
from czsl.labels import duration

log = logging.getLogger(__name__)

TIMES_LONGER, LEAST_SECONDS = 5, 20
SECONDS_WITHOUT_PRECEDENT = 1800


@dataclass
class _Mean:
    total: float = 0
    count: int = 0


class Timings:
    """A group is one method on one dataset. A kind is `trial`, which may be pruned, or a whole run's stage."""

    def __init__(self) -> None:
        self._expected: dict[tuple[str, str], int] = {}  # by label and kind
        self._left: Counter[tuple[str, str]] = Counter()  # by group and kind
        self._means: dict[tuple[str, bool], _Mean] = defaultdict(_Mean)  # by group, and whether of trials
        self._longest: dict[str, float] = {}
        self._running: dict[str, tuple[Job, float]] = {}
        self.deadline = math.inf  # after which no trial starts

    def expect(self, label: str, kind: str, count: int) -> None:
        self._left[group_of(label), kind] += count - self._expected.get((label, kind), 0)
        self._expected[label, kind] = count

    def note(self, group: str, seconds: float, trial: bool, whole: bool) -> None:
        for mean in (self._means[group, kind] for kind, applies in ((True, trial), (False, whole)) if applies):
            mean.total, mean.count = mean.total + seconds, mean.count + 1
        if whole:
            self._longest[group] = max(seconds, self._longest.get(group, 0))

    def knows(self, group: str) -> bool:
        return group in self._longest

    def seconds_left(self, slots: int) -> float | None:
        """None until a run has ended. A group that has had none is taken to be like the others."""
        if not (known := {key: mean.total / mean.count for key, mean in self._means.items()}):
            return None
        usual, seconds = sum(known.values()) / len(known), {True: 0.0, False: 0.0}
        for (group, kind), count in self._left.items():
            seconds[kind == "trial"] += count * known.get((group, kind == "trial"), usual)
        at_once = max(1, min(slots, self._left.total()))
        return min(seconds[True] / at_once, max(0, self.deadline - time.monotonic())) + seconds[False] / at_once

    def time_left(self, slots: int) -> str:
        seconds = self.seconds_left(slots)
        return f"; about {duration(seconds)} left" if seconds and seconds >= 1 else ""

    def began(self, run: str, job: Job) -> None:
        self._running[run] = job, time.monotonic()

    def ended(self, run: str) -> None:
        self._running.pop(run, None)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Names each slow run once, from a thread, since a hung run may hold this one."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.5):
                for run, (job, began) in self._running.copy().items():
                    if warning := self._too_long(job, time.monotonic() - began):
                        log.warning("%s If it hangs, stop this command, and repeat it with --trial-timeout.", warning)
                        self.ended(run)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self._running.clear()

    def _too_long(self, job: Job, seconds: float) -> str | None:
        if (longest := self._longest.get(job.group)) is None:
            unusual = seconds > SECONDS_WITHOUT_PRECEDENT and bool(job.group)
            others = "no run like it has ended yet"
        else:
            unusual, others = seconds > max(LEAST_SECONDS, TIMES_LONGER * longest), f"others took {duration(longest)}"
        return f"{job.label} has run for {duration(seconds)}, and {others}." if unusual else None


def group_of(label: str) -> str:
    """A label is its group's, followed by a comma and its repeat or its seed."""
    return label.rpartition(",")[0] or label
