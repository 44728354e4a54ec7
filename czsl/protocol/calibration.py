"""The exact trade-off between seen and unseen accuracy, and the offsets that are solved for from it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from czsl.protocol.evaluation import Evaluation

Rule = Literal["past", "auto"]  # how an offset is solved for
RULES = get_args(Rule)
POOLED_TASKS = 3  # the earlier tasks from which `past` solves an offset. One alone is too noisy if it has few classes.
LEAST_UNSEEN_ACCURACY = 0.1  # that `past` assumes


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
    lost, won = (evaluation.shares(classes)[leads] for classes in groups)
    return _curve(evaluation.gaps[task][leads], lost, won)


def _curve(gaps: np.ndarray, lost: np.ndarray, won: np.ndarray) -> Curve:
    """`lost` and `won` are the seen and the unseen accuracy that change when the offset passes each image's gap."""
    distinct, positions = np.unique(gaps, return_inverse=True)
    lost_so_far = np.append(0, np.bincount(positions, lost, len(distinct)).cumsum())
    won_so_far = np.append(0, np.bincount(positions, won, len(distinct)).cumsum())
    return Curve(distinct, lost_so_far[-1] - lost_so_far, won_so_far)


def best_offset(evaluation: Evaluation) -> float:
    """Returns the one offset for all tasks that maximises mHA. That offset depends on the images of every task."""
    return best_over([seen_unseen_curve(evaluation, task) for task in evaluation.scored_tasks])


def past_offsets(evaluation: Evaluation, first: float, pooled: int = POOLED_TASKS) -> tuple[float, ...]:
    """Returns an offset for each task that is done, from the classes that had arrived by then.

    When task t arrives, its images show which offset would have been best just before, while its classes were still
    unseen. The offset of task t is the best one over the last `pooled` arrivals. The first task has no earlier task,
    so its offset is given as `first`.
    """
    curve_of = smoothed_curve_before if pooled > 1 else curve_before  # release 0.3 neither pooled nor smoothed
    curves = [curve_of(evaluation, task) for task in range(1, evaluation.tasks_done)]
    return first, *offsets_so_far(curves, pooled)


def curve_before(evaluation: Evaluation, task: int) -> Curve:
    """Returns the curve just before `task` was learnt, with only the classes of that task as unseen classes."""
    return seen_unseen_curve(evaluation, task - 1, evaluation.schedule.new_classes(task))


def smoothed_curve_before(evaluation: Evaluation, task: int) -> Curve:
    """Like `curve_before`, but each image of the task counts as right with the mean accuracy of all those images.

    A task may have only two classes, and a weak model may get neither right. H is then 0 at every offset. But the gaps
    of those images still show where the images of unseen classes lie.
    """
    seen, arriving = evaluation.schedule.seen_classes(task - 1), evaluation.schedule.new_classes(task)
    leads = evaluation.leads[task - 1]
    accuracy = max(evaluation.shares(arriving)[leads].sum(), LEAST_UNSEEN_ACCURACY)
    counted = evaluation.members(arriving) | evaluation.members(seen)
    lost = evaluation.shares(seen) * leads
    won = evaluation.shares(arriving) * accuracy
    return _curve(evaluation.gaps[task - 1][counted], lost[counted], won[counted])


def offsets_so_far(curves: Sequence[Curve], pooled: int) -> tuple[float, ...]:
    """Returns, for each curve, the best offset over the last `pooled` curves up to that one."""
    return tuple(best_over(curves[:count][-pooled:]) for count in range(1, len(curves) + 1))


def best_over(curves: Sequence[Curve]) -> float:
    """Returns the middle of the interval between two gaps in which the sum of the curves' harmonic means is highest."""
    gaps, positions = np.unique(np.concatenate([curve.gaps for curve in curves]), return_inverse=True)
    changes = np.concatenate([np.diff(harmonic_mean(curve.seen, curve.unseen)) for curve in curves])
    totals = np.bincount(positions, changes, len(gaps)).cumsum()[:-1]
    if not len(totals) or totals.max() <= 0:
        return 0.0
    below, above = gaps[totals.argmax() :][:2]
    if np.isfinite([below, above]).all():
        return float((below + above) / 2)
    return float(np.clip(0.0, np.nextafter(below, np.inf), above))  # a score of -inf leaves the interval without an end
