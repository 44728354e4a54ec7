"""What a run's scores come down to: a few numbers an image and a task, from which every metric follows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from czsl.protocol.stream import Schedule

Offset = float | tuple[float, ...]  # subtracted from the seen scores: one for all tasks, or one for each

_STORED = "labels", "gaps", "leads", "best", "ids", "class_names"


@dataclass(frozen=True)
class Evaluation:
    schedule: Schedule
    labels: np.ndarray  # (images,)
    weights: np.ndarray  # (images,): 1 / the size of the image's class, so that a sum is a per-class accuracy
    gaps: np.ndarray  # (tasks done, images): the best seen score minus the best unseen score
    leads: np.ndarray  # (tasks done, images): whether the true class leads its own side, seen or unseen
    # Runs that release 0.2 stored lack these.
    best: np.ndarray | None = None  # (tasks done, images, 2): the best seen class, and the best unseen one or -1
    ids: np.ndarray | None = None  # (images,): their rows in the dataset
    class_names: np.ndarray | None = None

    @classmethod
    def empty(
        cls, schedule: Schedule, labels: np.ndarray, ids: np.ndarray | None = None, class_names: Sequence[str] = ()
    ) -> "Evaluation":
        shape, weights = (0, len(labels)), 1 / np.bincount(labels)[labels]
        outcomes = np.empty(shape), np.empty(shape, bool), np.empty((*shape, 2), np.int32)
        return cls(schedule, labels, weights, *outcomes, ids, np.array(class_names, str))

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
        gaps, best, start = np.full(len(self.labels), np.inf), np.full((len(self.labels), 2), -1, np.int32), 0
        for scores in blocks:
            rows = slice(start, start := start + len(scores))
            best[rows, 0] = _best_class(scores[:, :seen], 0)
            if unseen.stop > unseen.start:
                best[rows, 1] = _best_class(scores[:, seen:], unseen.start)
                gaps[rows] = scores[:, :seen].max(axis=1).astype(float) - scores[:, seen:].max(axis=1)
        return replace(
            self,
            gaps=np.vstack([self.gaps, gaps]),
            leads=np.vstack([self.leads, (best == self.labels[:, None]).any(axis=1)]),
            best=None if self.best is None else np.concatenate([self.best, best[None]]),
        )

    @property
    def scores_seen(self) -> bool:
        """False in plain zero-shot learning, where no image of a seen class is scored."""
        return bool(self.labels.min() < self.schedule.seen[-1])

    def after(self, tasks: int) -> "Evaluation":
        best = None if self.best is None else self.best[:tasks]
        return replace(self, gaps=self.gaps[:tasks], leads=self.leads[:tasks], best=best)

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
        return {**schedule, **{name: x for name in _STORED if (x := getattr(self, name)) is not None}}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Evaluation":
        schedule = Schedule(arrays["seen"], arrays["unseen"], int(arrays["scored"]))
        stored: dict[str, Any] = {name: arrays.get(name) for name in _STORED}
        return replace(cls.empty(schedule, arrays["labels"]), **stored)


def _best_class(scores: np.ndarray, first: int) -> np.ndarray:
    """Returns each image's best class, counted from `first`, or -1 where the method gave -inf to all these classes."""
    return np.where(np.isneginf(scores.max(axis=1)), -1, first + scores.argmax(axis=1))
