"""The metrics of `docs/protocol.md`, in percent, over the tasks done so far."""

from collections.abc import Callable, Sequence

import numpy as np

from czsl.protocol.calibration import harmonic_mean, seen_unseen_curve
from czsl.protocol.evaluation import Evaluation, Offset


def class_accuracies(evaluation: Evaluation, offset: Offset) -> np.ndarray:
    """Returns the accuracy of each class after each task, as a matrix with one row for each task.

    An entry is NaN if the class is not a candidate after that task, or if the class has no image.
    """
    schedule = evaluation.schedule
    labels = evaluation.labels
    class_count = schedule.unseen[-1, 1]
    matrix = np.full((evaluation.tasks_done, class_count), np.nan)
    for task in range(evaluation.tasks_done):
        weighted_hits = evaluation.weights * evaluation.hits(task, offset)
        accuracies = np.bincount(labels, weights=weighted_hits, minlength=class_count)
        for classes in (schedule.seen_classes(task), schedule.unseen_classes(task)):
            matrix[task, classes] = 100 * accuracies[classes]
    has_no_image = np.bincount(labels, minlength=class_count) == 0
    matrix[:, has_no_image] = np.nan
    return matrix


def curves(evaluation: Evaluation, offset: Offset) -> dict[str, list[float]]:
    """Returns the seen accuracy after every task, and the unseen accuracy and harmonic mean after each scored task."""
    matrix = class_accuracies(evaluation, offset)
    schedule = evaluation.schedule
    if not evaluation.scores_seen:
        return {"seen": [], "unseen": [], "harmonic": []}
    seen = np.array([np.nanmean(row[schedule.seen_classes(task)]) for task, row in enumerate(matrix)])
    unseen = np.array([np.nanmean(matrix[task, schedule.unseen_classes(task)]) for task in evaluation.scored_tasks])
    harmonic = harmonic_mean(seen[: len(unseen)], unseen)
    return {"seen": seen.tolist(), "unseen": unseen.tolist(), "harmonic": harmonic.tolist()}


def backward_transfers(evaluation: Evaluation, offset: float) -> list[float]:
    """Returns, for each task before the latest, how much the accuracy on the classes seen by then has changed since."""
    matrix = class_accuracies(evaluation, offset)
    transfers = []
    for task, row in enumerate(matrix[:-1]):
        change = matrix[-1] - row
        transfers.append(np.nanmean(change[evaluation.schedule.seen_classes(task)]))
    return transfers


def forgettings(evaluation: Evaluation, offset: float) -> list[float]:
    """Returns, for each task from the second, how far the earlier tasks lie below their best accuracy, on average."""
    matrix = class_accuracies(evaluation, offset)
    tasks = range(evaluation.tasks_done)
    drops = np.zeros((len(tasks), len(tasks)))  # drops[task, earlier] is the drop of `earlier` after learning `task`
    for earlier in tasks[:-1]:
        history = np.nanmean(matrix[earlier:, evaluation.schedule.new_classes(earlier)], axis=1)
        best_before = np.maximum.accumulate(history)[:-1]
        drops[earlier + 1 :, earlier] = best_before - history[1:]
    return [drops[task, :task].mean() for task in tasks[1:]]


def unseen_only_accuracies(evaluation: Evaluation) -> list[float]:
    """Returns the unseen accuracy after each scored task, with only the unseen classes as candidates."""
    accuracies = []
    for task in evaluation.scored_tasks:
        shares = evaluation.shares(evaluation.schedule.unseen_classes(task))
        accuracies.append(100 * shares[evaluation.leads[task]].sum())
    return accuracies


def areas(evaluation: Evaluation) -> list[float]:
    return [100 * seen_unseen_curve(evaluation, task).area for task in evaluation.scored_tasks]


# Each function returns a list of values, at most one for each task. The metric is the mean of that list.
METRICS: dict[str, Callable[[Evaluation, Offset], Sequence[float]]] = {
    "mSA": lambda evaluation, offset: curves(evaluation, offset)["seen"],
    "mUA": lambda evaluation, offset: curves(evaluation, offset)["unseen"],
    "mHA": lambda evaluation, offset: curves(evaluation, offset)["harmonic"],
    # No class is unseen after the last static task. An offset would lower every accuracy except the final accuracies,
    # which would look like backward transfer. So the next two metrics are taken at offset 0.
    "BWT": lambda evaluation, _: backward_transfers(evaluation, 0),
    "forgetting": lambda evaluation, _: forgettings(evaluation, 0),
    "top1": lambda evaluation, _: unseen_only_accuracies(evaluation),
    "mAUC": lambda evaluation, _: areas(evaluation),
    "lastH": lambda evaluation, offset: curves(evaluation, offset)["harmonic"][-1:],
    # At an offset of -inf, no unseen class can win. So the next two metrics measure only the seen classes.
    "BWT_seen": lambda evaluation, _: backward_transfers(evaluation, -np.inf),
    "forgetting_seen": lambda evaluation, _: forgettings(evaluation, -np.inf),
}
TRANSFER_METRICS = ("BWT", "forgetting")
NEED_THE_LAST_TASK = ("mSA", *TRANSFER_METRICS, "BWT_seen", "forgetting_seen")
CHANGED_BY_OFFSET = ("mSA", "mUA", "mHA", "lastH")
LOWER_IS_BETTER = ("forgetting", "forgetting_seen")
SHOWN = ("mSA", "mUA", "mHA", "BWT_seen", "forgetting_seen", "top1", "mAUC")


def metric(name: str, evaluation: Evaluation, offset: Offset) -> float | None:
    """Returns the metric `name`, or None if it is undefined. Plain zero-shot learning defines only `top1`."""
    if not evaluation.scores_seen and name != "top1":
        return None
    values = METRICS[name](evaluation, offset)
    return float(np.mean(values)) if len(values) else None


def metrics(evaluation: Evaluation, offset: Offset) -> dict[str, float | None]:
    return {name: metric(name, evaluation, offset) for name in METRICS}
