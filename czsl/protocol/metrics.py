"""The metrics of `docs/protocol.md`, in percent, over the tasks done so far."""

from collections.abc import Callable, Sequence

import numpy as np

from czsl.protocol.calibration import harmonic_mean, seen_unseen_curve
from czsl.protocol.evaluation import Evaluation, Offset


def class_accuracies(evaluation: Evaluation, offset: Offset) -> np.ndarray:
    """Tasks × classes. NaN where a class has not been announced yet, or has no image."""
    schedule, labels = evaluation.schedule, evaluation.labels
    matrix = np.full((evaluation.tasks_done, schedule.unseen[-1, 1]), np.nan)
    for task, row in enumerate(matrix):
        totals = np.bincount(labels, evaluation.weights * evaluation.hits(task, offset), len(row))
        for classes in (schedule.seen_classes(task), schedule.unseen_classes(task)):
            row[classes] = 100 * totals[classes]
    matrix[:, np.bincount(labels, minlength=matrix.shape[1]) == 0] = np.nan
    return matrix


def curves(evaluation: Evaluation, offset: Offset) -> dict[str, list[float]]:
    """S_t for every task; U_t and H_t for those that are scored."""
    matrix, schedule = class_accuracies(evaluation, offset), evaluation.schedule
    if not evaluation.scores_seen:
        return {"seen": [], "unseen": [], "harmonic": []}
    seen = np.array([np.nanmean(row[schedule.seen_classes(task)]) for task, row in enumerate(matrix)])
    unseen = np.array([np.nanmean(matrix[task, schedule.unseen_classes(task)]) for task in evaluation.scored_tasks])
    harmonic = harmonic_mean(seen[: len(unseen)], unseen)
    return {"seen": seen.tolist(), "unseen": unseen.tolist(), "harmonic": harmonic.tolist()}


def backward_transfers(evaluation: Evaluation, offset: float) -> list[float]:
    matrix, schedule = class_accuracies(evaluation, offset), evaluation.schedule
    return [np.nanmean((matrix[-1] - row)[schedule.seen_classes(task)]) for task, row in enumerate(matrix[:-1])]


def forgettings(evaluation: Evaluation, offset: float) -> list[float]:
    matrix, tasks = class_accuracies(evaluation, offset), range(evaluation.tasks_done)
    drops = np.zeros((len(tasks), len(tasks)))
    for j in tasks[:-1]:
        history = np.nanmean(matrix[j:, evaluation.schedule.new_classes(j)], axis=1)
        drops[j + 1 :, j] = np.maximum.accumulate(history)[:-1] - history[1:]
    return [drops[task, :task].mean() for task in tasks[1:]]


def unseen_only_accuracies(evaluation: Evaluation) -> list[float]:
    unseen = evaluation.schedule.unseen_classes
    return [100 * evaluation.shares(unseen(task))[evaluation.leads[task]].sum() for task in evaluation.scored_tasks]


def areas(evaluation: Evaluation) -> list[float]:
    return [100 * seen_unseen_curve(evaluation, task).area for task in evaluation.scored_tasks]


# Each metric is the mean of a value for each task.
METRICS: dict[str, Callable[[Evaluation, Offset], Sequence[float]]] = {
    "mSA": lambda evaluation, offset: curves(evaluation, offset)["seen"],
    "mUA": lambda evaluation, offset: curves(evaluation, offset)["unseen"],
    "mHA": lambda evaluation, offset: curves(evaluation, offset)["harmonic"],
    # No class is unseen after the last static task. An offset would lower every accuracy but the final ones, and
    # pass for backward transfer, so these two are taken at offset 0.
    "BWT": lambda evaluation, _: backward_transfers(evaluation, 0),
    "forgetting": lambda evaluation, _: forgettings(evaluation, 0),
    "top1": lambda evaluation, _: unseen_only_accuracies(evaluation),
    "mAUC": lambda evaluation, _: areas(evaluation),
    "lastH": lambda evaluation, offset: curves(evaluation, offset)["harmonic"][-1:],
    # With no unseen class as a rival, these two measure only what becomes of the seen classes.
    "BWT_seen": lambda evaluation, _: backward_transfers(evaluation, -np.inf),
    "forgetting_seen": lambda evaluation, _: forgettings(evaluation, -np.inf),
}
TRANSFER_METRICS = ("BWT", "forgetting")
NEED_THE_LAST_TASK = ("mSA", *TRANSFER_METRICS, "BWT_seen", "forgetting_seen")
CHANGED_BY_OFFSET = ("mSA", "mUA", "mHA", "lastH")
LOWER_IS_BETTER = ("forgetting", "forgetting_seen")
SHOWN = ("mSA", "mUA", "mHA", "BWT_seen", "forgetting_seen", "top1", "mAUC")


def metric(name: str, evaluation: Evaluation, offset: Offset) -> float | None:
    values = METRICS[name](evaluation, offset) if evaluation.scores_seen or name == "top1" else []
    return float(np.mean(values)) if len(values) else None


def metrics(evaluation: Evaluation, offset: Offset) -> dict[str, float | None]:
    return {name: metric(name, evaluation, offset) for name in METRICS}
