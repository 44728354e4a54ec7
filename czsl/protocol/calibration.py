"""The exact trade-off between seen and unseen accuracy, and the offsets that are solved for from that trade-off.

The offset is a number that is subtracted from the scores of the seen classes. An image's gap is its best seen score
minus its best unseen score. When the offset rises above the gap, the image's prediction moves from a seen class to an
unseen class. So the accuracies change only at the gaps. Sorting the gaps gives both accuracies at every offset, and
the best offset is found without a grid search. H is the harmonic mean of the two accuracies.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from czsl.protocol.evaluation import Evaluation

Rule = Literal["past", "auto"]  # how an offset is solved for
RULES = get_args(Rule)
# The rule `past` solves an offset from this many tasks. A single task is too noisy if it has few classes.
POOLED_TASKS = 3
LEAST_UNSEEN_ACCURACY = 0.1  # the rule `past` assumes at least this accuracy on unseen classes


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
    """Returns the curve after `task`, over the images of the seen classes and of the classes `unseen`.

    By default, `unseen` is every unseen class. When the offset rises above an image's gap, an image of a seen class
    becomes wrong, and an image of an unseen class becomes right. An image whose true class does not lead its own side
    is wrong at every offset, and so is left out.
    """
    seen = evaluation.schedule.seen_classes(task)
    unseen = unseen or evaluation.schedule.unseen_classes(task)
    counted = evaluation.leads[task] & (evaluation.members(seen) | evaluation.members(unseen))
    lost = evaluation.shares(seen)[counted]
    won = evaluation.shares(unseen)[counted]
    return _curve(evaluation.gaps[task][counted], lost, won)


def _curve(gaps: np.ndarray, lost: np.ndarray, won: np.ndarray) -> Curve:
    """Builds a curve from one entry for each image.

    When the offset rises above `gaps[i]`, seen accuracy falls by `lost[i]`, and unseen accuracy rises by `won[i]`.
    """
    distinct_gaps, positions = np.unique(gaps, return_inverse=True)
    lost_at_gap = np.bincount(positions, weights=lost, minlength=len(distinct_gaps))
    won_at_gap = np.bincount(positions, weights=won, minlength=len(distinct_gaps))
    lost_so_far = np.append(0, lost_at_gap.cumsum())
    won_so_far = np.append(0, won_at_gap.cumsum())
    return Curve(distinct_gaps, seen=lost_so_far[-1] - lost_so_far, unseen=won_so_far)


def best_offset(evaluation: Evaluation) -> float:
    """Returns the one offset for all tasks that maximises mHA. That offset depends on the images of every task."""
    return best_over([seen_unseen_curve(evaluation, task) for task in evaluation.scored_tasks])


def past_offsets(evaluation: Evaluation, first: float, pooled: int = POOLED_TASKS) -> tuple[float, ...]:
    """Returns an offset for each task that is done, from the classes that had arrived by then.

    When task t arrives, its images show which offset would have been best just before, while its classes were still
    unseen. The offset of task t is the best one over the last `pooled` arrivals. The first task has no earlier task,
    so its offset is given as `first`.
    """
    # Offsets without pooling are those of release 0.3, which does not smooth its curves either.
    curve_of = smoothed_curve_before if pooled > 1 else curve_before
    curves = [curve_of(evaluation, task) for task in range(1, evaluation.tasks_done)]
    return first, *offsets_so_far(curves, pooled)


def curve_before(evaluation: Evaluation, task: int) -> Curve:
    """Returns the curve just before `task` was learnt, with only the classes of that task as unseen classes."""
    return seen_unseen_curve(evaluation, task - 1, evaluation.schedule.new_classes(task))


def smoothed_curve_before(evaluation: Evaluation, task: int) -> Curve:
    """Like `curve_before`, but each image of the task counts as right with the mean accuracy of the task's images.

    A task may have only two classes, and a weak model may get neither class right. H is then 0 at every offset. But
    the gaps of the task's images still show where the images of unseen classes lie.
    """
    seen = evaluation.schedule.seen_classes(task - 1)
    arriving = evaluation.schedule.new_classes(task)
    leads = evaluation.leads[task - 1]
    accuracy = max(evaluation.shares(arriving)[leads].sum(), LEAST_UNSEEN_ACCURACY)
    counted = evaluation.members(arriving) | evaluation.members(seen)
    lost = evaluation.shares(seen) * leads
    won = evaluation.shares(arriving) * accuracy
    return _curve(evaluation.gaps[task - 1][counted], lost[counted], won[counted])


def offsets_so_far(curves: Sequence[Curve], pooled: int) -> tuple[float, ...]:
    """Returns, for each curve, the best offset over the `pooled` curves that end with that curve."""
    return tuple(best_over(curves[:count][-pooled:]) for count in range(1, len(curves) + 1))


def best_over(curves: Sequence[Curve]) -> float:
    """Returns the offset that maximises the sum of H over the curves, or 0 if no offset gives a positive sum.

    The sum is constant between two neighbouring gaps, so the result is the middle of the best such interval.
    """
    all_gaps = np.concatenate([curve.gaps for curve in curves])
    gaps, positions = np.unique(all_gaps, return_inverse=True)
    changes = np.concatenate([np.diff(harmonic_mean(curve.seen, curve.unseen)) for curve in curves])
    change_at_gap = np.bincount(positions, weights=changes, minlength=len(gaps))
    totals = change_at_gap.cumsum()[:-1]  # entry i holds between gaps[i] and gaps[i + 1]
    if not len(totals) or totals.max() <= 0:
        return 0.0
    best = totals.argmax()
    below = gaps[best]
    above = gaps[best + 1]
    if np.isfinite([below, above]).all():
        return float((below + above) / 2)
    # A score of -inf makes a gap infinite. The interval then has no middle, so take its point that is nearest to 0.
    return float(np.clip(0.0, np.nextafter(below, np.inf), above))
