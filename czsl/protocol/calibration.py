"""The exact trade-off between seen and unseen accuracy, and the offsets that are solved for from it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from czsl.protocol.evaluation import Evaluation

Rule = Literal["past", "auto"]  # how an offset is solved for
RULES = get_args(Rule)


class Curve(NamedTuple):
    """Seen and unseen accuracy at every offset.

    Entry i of each accuracy holds for offsets between gaps[i - 1] and gaps[i].
    """

    gaps: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.seen, self.unseen))


def harmonic_mean(seen: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return 2 * seen * unseen / np.maximum(seen + unseen, np.finfo(float).tiny)


def seen_unseen_curve(evaluation: Evaluation, task: int, unseen: slice | None = None) -> Curve:
    """Returns the curve over the images of the seen classes and of `unseen`, by default every unseen class.

    An offset that passes an image's gap loses that image if its class is seen, and wins it if not.
    """
    groups = evaluation.schedule.seen_classes(task), unseen or evaluation.schedule.unseen_classes(task)
    leads = evaluation.leads[task] & (evaluation.members(groups[0]) | evaluation.members(groups[1]))
    gaps, positions = np.unique(evaluation.gaps[task][leads], return_inverse=True)
    lost, won = (
        np.append(0, np.bincount(positions, evaluation.shares(classes)[leads], len(gaps)).cumsum())
        for classes in groups
    )
    return Curve(gaps, lost[-1] - lost, won)


def best_offset(evaluation: Evaluation) -> float:
    """The one offset for all tasks that maximises mHA. In the static setting it rests on images of future classes."""
    return _best_over([seen_unseen_curve(evaluation, task) for task in evaluation.scored_tasks])


def past_offsets(evaluation: Evaluation, first: float) -> tuple[float, ...]:
    """An offset for each static task that is done, from the classes that had arrived by then.

    The first task has no past, so its offset is given.
    """
    return first, *(offset_in_hindsight(evaluation, task) for task in range(1, evaluation.tasks_done))


def offset_in_hindsight(evaluation: Evaluation, task: int) -> float:
    """The offset that would have maximised H just before `task`, on the images of the tasks up to and including it."""
    return _best_over([seen_unseen_curve(evaluation, task - 1, evaluation.schedule.new_classes(task))])


def _best_over(curves: Sequence[Curve]) -> float:
    """The middle of the interval between two gaps in which the sum of their harmonic means is highest."""
    gaps, positions = np.unique(np.concatenate([curve.gaps for curve in curves]), return_inverse=True)
    changes = np.concatenate([np.diff(harmonic_mean(curve.seen, curve.unseen)) for curve in curves])
    totals = np.bincount(positions, changes, len(gaps)).cumsum()[:-1]
    if not len(totals) or totals.max() <= 0:
        return 0.0
    return float(gaps[totals.argmax() :][:2].mean())
