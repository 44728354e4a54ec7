"""The exact trade-off between seen and unseen accuracy as an offset is subtracted from the seen scores."""

from typing import NamedTuple

import numpy as np

from czsl.protocol.evaluation import Evaluation


class Curve(NamedTuple):
    """Entry i of each accuracy holds for offsets between gaps[i - 1] and gaps[i]."""

    gaps: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.seen, self.unseen))


def harmonic_mean(seen: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    return 2 * seen * unseen / np.maximum(seen + unseen, np.finfo(float).tiny)


def seen_unseen_curve(evaluation: Evaluation, task: int) -> Curve:
    """An offset that passes an image's gap loses that image if its class is seen, and wins it if not."""
    schedule, leads = evaluation.schedule, evaluation.leads[task]
    gaps, positions = np.unique(evaluation.gaps[task][leads], return_inverse=True)
    lost, won = (
        np.append(0, np.bincount(positions, evaluation.shares(classes)[leads], len(gaps)).cumsum())
        for classes in (schedule.seen_classes(task), schedule.unseen_classes(task))
    )
    return Curve(gaps, lost[-1] - lost, won)


def best_offset(evaluation: Evaluation) -> float:
    """The one offset for all tasks that maximises mHA: the middle of the best interval between two gaps."""
    curves = [seen_unseen_curve(evaluation, task) for task in evaluation.scored_tasks]
    gaps, positions = np.unique(np.concatenate([curve.gaps for curve in curves]), return_inverse=True)
    changes = np.concatenate([np.diff(harmonic_mean(curve.seen, curve.unseen)) for curve in curves])
    totals = np.bincount(positions, changes, len(gaps)).cumsum()[:-1]
    if not len(totals) or totals.max() <= 0:
        return 0.0
    return float(gaps[totals.argmax() :][:2].mean())
