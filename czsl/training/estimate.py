"""Estimates how long a run will take.

A temporary learner takes two short tasks. The first task only gives the learner a past, so that the second task
replays and distils as most tasks of the run will. The second task is timed with one epoch and with three epochs. The
difference gives the time for one row, which is multiplied by the rows that the whole run trains on. The rest of the
second task's time, which includes scoring the held-out images, is counted once for each task.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from czsl.methods.learner import Task
from czsl.protocol.stream import Stream
from czsl.training.loop import TrainingLoop
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.scoring import Scorer

PROBE_ROWS = 256  # in each of the two short tasks
PAST_CLASSES = 2


def estimate_seconds(recipe: Recipe, stream: Stream, device: torch.device) -> float | None:
    """Estimates a run's time. Returns None for a method without epochs."""
    config = recipe.config
    schedule = stream.schedule
    if not hasattr(config, "epochs"):
        return None
    # Each of these arrays has one entry for each task.
    seen = schedule.seen[: schedule.scored] if recipe.skip_last_task else schedule.seen
    arrived = np.searchsorted(stream.train.labels, seen)
    images_before = np.append(0, arrived[:-1])
    classes_before = np.append(0, seen[:-1])
    pasts = zip(images_before.tolist(), classes_before.tolist(), strict=True)
    replayed = [config.replayed(images, classes) for images, classes in pasts]
    rows = (arrived - images_before + replayed) * config.epochs

    # A step's cost grows with the number of seen classes, so the probe has the mean number.
    probe = _Probe(recipe, stream, device, classes=round(np.average(seen, weights=rows)))
    probe.seconds_to_learn(epochs=1)  # a warm-up
    once = probe.seconds_to_learn(epochs=1)
    thrice = probe.seconds_to_learn(epochs=3)
    seconds_per_epoch = max((thrice - once) / 2, thrice / 15)  # the lower limit guards against noise in the timings
    speed_up = getattr(probe.run.learner, "later_speed_up", 1.0)  # the probe times only a run's first steps
    training = seconds_per_epoch / probe.rows * rows.sum() / speed_up
    rest_of_a_task = max(0.0, once - seconds_per_epoch) + probe.seconds_to_score()
    return float(training + rest_of_a_task * len(seen))


def rough_seconds(recipe: Recipe, stream: Stream, device: torch.device, threads: int) -> float | None:
    """Like `estimate_seconds`, but also covers bundled methods without epochs. Returns None if the method fails."""

    def first_task(**params: int) -> float:
        run = TrainingLoop(recipe.with_params({**params, "seen_offset": 0.0}), stream, device)
        run.step()
        return run.seconds

    recipe = replace(recipe, threads=threads)
    with suppress(Exception, SystemExit):  # the run itself will report what is wrong
        if hasattr(recipe.config, "epochs") or not recipe.method.bundled:
            return estimate_seconds(recipe, stream, device)
        steps = getattr(recipe.config, "steps", None)
        if not steps:
            return first_task() * stream.schedule.tasks
        first_task(steps=1)  # a warm-up
        one_step = first_task(steps=1)
        four_steps = first_task(steps=4)
        seconds_per_step = max((four_steps - one_step) / 3, four_steps / 50)  # the lower limit guards against noise
        return one_step + seconds_per_step * (steps - 1)
    return None


@dataclass
class _Probe:
    """Times a temporary learner on a short task, after which `classes` classes are seen."""

    recipe: Recipe
    stream: Stream
    device: torch.device
    classes: int
    run: TrainingLoop = field(init=False)  # holds the latest temporary learner

    @property
    def past_classes(self) -> int:
        """The number of classes in the task before the timed one. A run of a single task has no past."""
        has_a_past = self.stream.schedule.tasks > 1 and self.classes > PAST_CLASSES
        return PAST_CLASSES if has_a_past else 0

    @property
    def rows(self) -> int:
        """The rows in one epoch of the timed task, replayed rows included."""
        own_rows = len(self._images(self.past_classes, self.classes))
        if not self.past_classes:
            return own_rows
        return own_rows + self.recipe.config.replayed(PROBE_ROWS, self.past_classes)

    def seconds_to_learn(self, epochs: int) -> float:
        self.run = TrainingLoop(self.recipe.with_params({"epochs": epochs}), self.stream, self.device)
        with reproducibly(self.run.recipe, self.device, "estimate"):
            if self.past_classes:
                self.run.learner.learn(self._task(0, 0, self.past_classes))
            timed_task = self._task(1 if self.past_classes else 0, self.past_classes, self.classes)
            started = self._now()
            self.run.learner.learn(timed_task)
            return self._now() - started

    def seconds_to_score(self) -> float:
        """Times the latest learner as it scores the held-out images. Some methods fit a classifier to do so."""
        with reproducibly(self.run.recipe, self.device, "estimate"), torch.no_grad():
            started = self._now()
            for _ in Scorer(self.run.learner, self.stream.attributes).blocks(self.stream.held_out.features):
                pass
            return self._now() - started

    def _task(self, number: int, first_class: int, end_class: int) -> Task:
        images = self._images(first_class, end_class)
        return replace(
            self.run.task(number),
            features=torch.tensor(self.stream.train.features[images], device=self.device),
            labels=torch.tensor(self.stream.train.labels[images], device=self.device),
            attributes=torch.tensor(self.stream.attributes[:end_class], device=self.device),
        )

    def _images(self, first_class: int, end_class: int) -> np.ndarray:
        """Repeats the first image of each class, until there are at least `PROBE_ROWS` rows."""
        classes = end_class - first_class
        labels = first_class + np.arange(max(classes, PROBE_ROWS)) % classes
        return np.searchsorted(self.stream.train.labels, np.sort(labels))

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()
