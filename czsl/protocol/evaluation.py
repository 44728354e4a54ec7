"""A compact record of a run's scores, from which every metric can be computed at any offset.

After each task, a method scores every held-out image against every candidate class. The classes form two sides, seen
and unseen. An offset lowers all seen scores equally, so it can change which side wins, but not which class is best
within a side. It is therefore enough to keep, for each image and task, the best class of each side and the gap
between the scores of these two classes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from czsl.protocol.stream import Schedule

# An offset is subtracted from the seen scores. It is one number for all tasks, or one number for each task.
Offset = float | tuple[float, ...]

_STORED_FIELDS = "labels", "gaps", "leads", "best", "ids", "class_names"


@dataclass(frozen=True)
class Evaluation:
    schedule: Schedule
    labels: np.ndarray  # (images,)
    weights: np.ndarray  # (images,): 1 / the size of the image's class, so that a sum is a per-class accuracy
    gaps: np.ndarray  # (tasks done, images): the best seen score minus the best unseen score
    leads: np.ndarray  # (tasks done, images): whether the true class is the best of its own side, seen or unseen
    # The next three fields are missing from runs that release 0.2 stored.
    best: np.ndarray | None = None  # (tasks done, images, 2): the best seen class, and the best unseen one or -1
    ids: np.ndarray | None = None  # (images,): each image's row in the dataset
    class_names: np.ndarray | None = None

    @classmethod
    def empty(
        cls, schedule: Schedule, labels: np.ndarray, ids: np.ndarray | None = None, class_names: Sequence[str] = ()
    ) -> "Evaluation":
        image_count = len(labels)
        return cls(
            schedule=schedule,
            labels=labels,
            weights=1 / np.bincount(labels)[labels],
            gaps=np.empty((0, image_count)),
            leads=np.empty((0, image_count), bool),
            best=np.empty((0, image_count, 2), np.int32),
            ids=ids,
            class_names=np.array(class_names, str),
        )

    @property
    def tasks_done(self) -> int:
        return len(self.gaps)

    @property
    def scored_tasks(self) -> range:
        return range(min(self.tasks_done, self.schedule.scored))

    def extended(self, blocks: Iterable[np.ndarray]) -> "Evaluation":
        """Returns a copy with the next task's scores added.

        The scores come in blocks of rows, with one row for each image. The columns of the seen classes come first.
        """
        seen_count = self.schedule.seen[self.tasks_done]
        unseen = self.schedule.unseen_classes(self.tasks_done)
        gaps = np.full(len(self.labels), np.inf)
        best = np.full((len(self.labels), 2), -1, np.int32)
        start = 0
        for scores in blocks:
            rows = slice(start, start + len(scores))
            start = rows.stop
            seen_scores = scores[:, :seen_count]
            best[rows, 0] = _best_class(seen_scores, first=0)
            if unseen.stop > unseen.start:
                unseen_scores = scores[:, seen_count:]
                best[rows, 1] = _best_class(unseen_scores, first=unseen.start)
                gaps[rows] = seen_scores.max(axis=1).astype(float) - unseen_scores.max(axis=1)
        leads = (best == self.labels[:, None]).any(axis=1)
        return replace(
            self,
            gaps=np.vstack([self.gaps, gaps]),
            leads=np.vstack([self.leads, leads]),
            best=None if self.best is None else np.concatenate([self.best, best[None]]),
        )

    @property
    def scores_seen(self) -> bool:
        """Whether any image of a seen class is scored. This is false in plain zero-shot learning."""
        return bool(self.labels.min() < self.schedule.seen[-1])

    def after(self, tasks: int) -> "Evaluation":
        """Returns the evaluation as it was after the first `tasks` tasks."""
        best = None if self.best is None else self.best[:tasks]
        return replace(self, gaps=self.gaps[:tasks], leads=self.leads[:tasks], best=best)

    def members(self, classes: slice) -> np.ndarray:
        """Returns a mask of the images that belong to `classes`."""
        return (classes.start <= self.labels) & (self.labels < classes.stop)

    def shares(self, classes: slice) -> np.ndarray:
        """Returns each image's share of the mean per-class accuracy over `classes`.

        A class without images does not count towards the mean.
        """
        members = self.members(classes)
        classes_with_images = np.count_nonzero(np.bincount(self.labels[members]))
        return self.weights * members / max(1, classes_with_images)

    def hits(self, task: int, offset: Offset) -> np.ndarray:
        """Returns whether each image is classified correctly once `offset` is subtracted from the seen scores."""
        subtracted = offset[task] if isinstance(offset, tuple) else offset
        predicted_as_seen = self.gaps[task] >= subtracted
        is_seen = self.labels < self.schedule.seen[task]
        return self.leads[task] & (predicted_as_seen == is_seen)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(value) for name, value in vars(self.schedule).items()}
        for name in _STORED_FIELDS:
            array = getattr(self, name)
            if array is not None:
                arrays[name] = array
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Evaluation":
        schedule = Schedule(arrays["seen"], arrays["unseen"], int(arrays["scored"]))
        stored: dict[str, Any] = {name: arrays.get(name) for name in _STORED_FIELDS}
        return replace(cls.empty(schedule, arrays["labels"]), **stored)


def _best_class(scores: np.ndarray, first: int) -> np.ndarray:
    """Returns each image's best class, or -1 where all its scores are -inf. Column 0 belongs to the class `first`."""
    all_ruled_out = np.isneginf(scores.max(axis=1))
    return np.where(all_ruled_out, -1, first + scores.argmax(axis=1))
