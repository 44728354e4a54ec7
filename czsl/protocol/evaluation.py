"""What a run's scores come down to: two numbers an image and a task, from which every metric follows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from czsl.protocol.stream import Schedule

Offset = float | tuple[float, ...]  # subtracted from the seen scores: one for all tasks, or one for each


@dataclass(frozen=True)
class Evaluation:
    schedule: Schedule
    labels: np.ndarray  # (images,)
    weights: np.ndarray  # (images,): 1 / the size of the image's class, so that a sum is a per-class accuracy
    gaps: np.ndarray  # (tasks done, images): the best seen score minus the best unseen score
    leads: np.ndarray  # (tasks done, images): whether the true class leads its own side, seen or unseen

    @classmethod
    def empty(cls, schedule: Schedule, labels: np.ndarray) -> "Evaluation":
        shape = (0, len(labels))
        return cls(schedule, labels, 1 / np.bincount(labels)[labels], np.empty(shape), np.empty(shape, bool))

    @property
    def tasks_done(self) -> int:
        return len(self.gaps)

    @property
    def scored_tasks(self) -> range:
        return range(min(self.tasks_done, self.schedule.scored))

    def extended(self, blocks: Iterable[np.ndarray]) -> "Evaluation":
        """Adds the next task's scores. They come in blocks of rows, with the seen classes' columns first."""
        seen = self.schedule.seen[self.tasks_done]
        unseen = self.schedule.unseen_classes(self.tasks_done)
        gaps, leads, start = np.full(len(self.labels), np.inf), np.empty(len(self.labels), bool), 0
        for scores in blocks:
            rows = slice(start, start := start + len(scores))
            leads[rows] = scores[:, :seen].argmax(axis=1) == self.labels[rows]
            if unseen.stop > unseen.start:
                leads[rows] |= scores[:, seen:].argmax(axis=1) + unseen.start == self.labels[rows]
                gaps[rows] = scores[:, :seen].max(axis=1).astype(float) - scores[:, seen:].max(axis=1)
        return replace(self, gaps=np.vstack([self.gaps, gaps]), leads=np.vstack([self.leads, leads]))

    def after(self, tasks: int) -> "Evaluation":
        return replace(self, gaps=self.gaps[:tasks], leads=self.leads[:tasks])

    def members(self, classes: slice) -> np.ndarray:
        return (classes.start <= self.labels) & (self.labels < classes.stop)

    def shares(self, classes: slice) -> np.ndarray:
        """Each image's share of the mean per-class accuracy over `classes`. A class with no image drops out."""
        members = self.members(classes)
        return self.weights * members / max(1, np.count_nonzero(np.bincount(self.labels[members])))

    def hits(self, task: int, offset: Offset) -> np.ndarray:
        """Whether each image is classified correctly once `offset` is subtracted from the seen scores."""
        subtracted = offset[task] if isinstance(offset, tuple) else offset
        return self.leads[task] & ((self.gaps[task] >= subtracted) == (self.labels < self.schedule.seen[task]))

    def arrays(self) -> dict[str, np.ndarray]:
        schedule = {name: np.asarray(value) for name, value in vars(self.schedule).items()}
        return {**schedule, "labels": self.labels, "gaps": self.gaps, "leads": self.leads}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Evaluation":
        schedule = Schedule(arrays["seen"], arrays["unseen"], int(arrays["scored"]))
        return replace(cls.empty(schedule, arrays["labels"]), gaps=arrays["gaps"], leads=arrays["leads"])
