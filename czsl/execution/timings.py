"""Estimates the time that is left, and warns about a run that takes far longer than similar runs.

A group is one method on one dataset, so the runs of a group take about equally long. Each queue says how many runs it
still expects, and reports the seconds of each run that ends. The time left is the number of expected runs times their
group's mean. A trial may be pruned, so each group has one mean for trials and another for runs through all tasks.
"""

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

# A run is slow if it has taken TIMES_LONGER times as long as the longest of its group, and over LEAST_SECONDS.
TIMES_LONGER = 5
LEAST_SECONDS = 20
SECONDS_WITHOUT_PRECEDENT = 1800  # the limit while no run of the group has ended


@dataclass
class _Mean:
    total: float = 0
    count: int = 0

    def add(self, value: float) -> None:
        self.total += value
        self.count += 1


class Timings:
    def __init__(self) -> None:
        self._expected: dict[tuple[str, str], int] = {}  # by label and kind
        self._left: Counter[tuple[str, str]] = Counter()  # by group and kind
        self._means: dict[tuple[str, bool], _Mean] = defaultdict(_Mean)  # by group, and by whether the runs are trials
        self._longest: dict[str, float] = {}  # by group
        self._running: dict[str, tuple[Job, float]] = {}  # each run's job, and the time when the run began
        self.deadline = math.inf  # no trial starts after this time

    def expect(self, label: str, kind: str, count: int) -> None:
        """Sets how many runs of a kind the labelled queue has left. The kind is `trial`, or a whole run's stage."""
        previous_count = self._expected.get((label, kind), 0)
        self._left[group_of(label), kind] += count - previous_count
        self._expected[label, kind] = count

    def note(self, group: str, seconds: float, trial: bool, whole: bool) -> None:
        """Records a run that has ended. `trial` says that it was a trial, and `whole` that it learnt all tasks."""
        if trial:
            self._means[group, True].add(seconds)
        if whole:
            self._means[group, False].add(seconds)
            self._longest[group] = max(seconds, self._longest.get(group, 0))

    def knows(self, group: str) -> bool:
        """Returns whether a run of the group has learnt all tasks."""
        return group in self._longest

    def seconds_left(self, slots: int) -> float | None:
        """Returns the estimate, or None until a run has ended. A group without a mean gets the mean of the others."""
        means = {key: mean.total / mean.count for key, mean in self._means.items()}
        if not means:
            return None
        overall_mean = sum(means.values()) / len(means)
        trial_seconds = 0.0
        other_seconds = 0.0
        for (group, kind), count in self._left.items():
            is_trial = kind == "trial"
            seconds = count * means.get((group, is_trial), overall_mean)
            if is_trial:
                trial_seconds += seconds
            else:
                other_seconds += seconds
        at_once = max(1, min(slots, self._left.total()))
        until_deadline = max(0, self.deadline - time.monotonic())
        return min(trial_seconds / at_once, until_deadline) + other_seconds / at_once

    def time_left(self, slots: int) -> str:
        """Returns the words to add to a line of progress, which are empty if there is no estimate."""
        seconds = self.seconds_left(slots)
        if seconds is None or seconds < 1:
            return ""
        return f"; about {duration(seconds)} left"

    def began(self, run: str, job: Job) -> None:
        self._running[run] = (job, time.monotonic())

    def ended(self, run: str) -> None:
        self._running.pop(run, None)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Warns once about each slow run. Another thread does this, because a hung run may block the caller's."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.5):
                for run, (job, began) in self._running.copy().items():
                    warning = self._too_long(job, time.monotonic() - began)
                    if warning:
                        log.warning("%s If it hangs, stop this command, and repeat it with `--trial-timeout`.", warning)
                        self.ended(run)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self._running.clear()

    def _too_long(self, job: Job, seconds: float) -> str | None:
        """Returns a warning if these seconds are unusually many for the job."""
        longest = self._longest.get(job.group)
        if longest is None:
            is_slow = bool(job.group) and seconds > SECONDS_WITHOUT_PRECEDENT
            comparison = "no similar run has ended yet"
        else:
            is_slow = seconds > max(LEAST_SECONDS, TIMES_LONGER * longest)
            comparison = f"similar runs took at most {duration(longest)}"
        if not is_slow:
            return None
        return f"{job.label} has run for {duration(seconds)}, and {comparison}."


def group_of(label: str) -> str:
    """Returns the group that a label names. For example, `eszsl, repeat 2` is in the group `eszsl`."""
    return label.rpartition(",")[0] or label
