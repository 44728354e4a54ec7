"""The metrics of `docs/protocol.md`, in percent, over the tasks done so far.

Each metric has one `Metric` record, at the end of this file. Runs, tables and MLflow take their metrics from these
records. A result that was stored before a metric was added reads as None in that metric. `czsl/options.py` repeats the
names as the choices of `--objective`, since that file must not import NumPy. A test holds the two lists equal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from czsl.protocol.calibration import harmonic_mean, seen_unseen_curve
from czsl.protocol.evaluation import Evaluation, Offset


@dataclass(frozen=True, kw_only=True)
class Metric:
    """All that czsl knows about one metric."""

    name: str  # the key in stored results, so it must never change
    meaning: str
    # Returns at most one value for each task. The metric is the mean of the values, and None if there is no value.
    values: Callable[[Evaluation, Offset], Sequence[float]]
    higher_is_better: bool
    needs_last_task: bool  # if so, the metric is None under `--skip-last-task`
    changed_by_offset: bool  # whether the seen offset changes the metric
    needs_seen_images: bool = True  # if so, the metric is None in plain zero-shot learning
    shown: bool = False  # whether a run and a confirmation print the metric without being asked
    searchable: bool = False  # whether a search may maximise the metric
    other_names: tuple[str, ...] = ()  # other spellings that `--metrics` accepts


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


def chance(evaluation: Evaluation) -> dict[str, float]:
    """Returns the accuracies of a guess that picks each candidate class equally often.

    Such a guess is as accurate on seen classes as on unseen classes, so the harmonic mean has the same value.
    """
    schedule = evaluation.schedule
    unseen_counts = schedule.unseen[:, 1] - schedule.unseen[:, 0]
    among_all = 100 / (schedule.seen + unseen_counts)
    scored = evaluation.scored_tasks
    return {
        "mSA": float(among_all[: evaluation.tasks_done].mean()),
        "mUA": float(among_all[scored].mean()),
        "mHA": float(among_all[scored].mean()),
        "lastH": float(among_all[scored[-1]]),
        "top1": float(np.mean(100 / unseen_counts[scored])),
    }


def areas(evaluation: Evaluation) -> list[float]:
    return [100 * seen_unseen_curve(evaluation, task).area for task in evaluation.scored_tasks]


_RECORDS = (
    Metric(
        name="mSA",
        meaning="The accuracy on the seen classes, averaged over the tasks.",
        values=lambda evaluation, offset: curves(evaluation, offset)["seen"],
        higher_is_better=True,
        needs_last_task=True,
        changed_by_offset=True,
        shown=True,
        searchable=True,
    ),
    Metric(
        name="mUA",
        meaning="The accuracy on the unseen classes, averaged over the tasks.",
        values=lambda evaluation, offset: curves(evaluation, offset)["unseen"],
        higher_is_better=True,
        needs_last_task=False,
        changed_by_offset=True,
        shown=True,
        searchable=True,
    ),
    Metric(
        name="mHA",
        meaning="The harmonic mean of the seen and the unseen accuracy, averaged over the tasks.",
        values=lambda evaluation, offset: curves(evaluation, offset)["harmonic"],
        higher_is_better=True,
        needs_last_task=False,
        changed_by_offset=True,
        shown=True,
        searchable=True,
        other_names=("mH",),
    ),
    # No class is unseen after the last static task. An offset would lower every accuracy except the final accuracies,
    # which would look like backward transfer. So the next two metrics are taken at offset 0.
    Metric(
        name="BWT",
        meaning="Backward transfer: how much the accuracy on earlier classes has risen by the last task.",
        values=lambda evaluation, _: backward_transfers(evaluation, 0),
        higher_is_better=True,
        needs_last_task=True,
        changed_by_offset=False,
    ),
    Metric(
        name="forgetting",
        meaning="How far the accuracy on earlier tasks lies below its best value.",
        values=lambda evaluation, _: forgettings(evaluation, 0),
        higher_is_better=False,
        needs_last_task=True,
        changed_by_offset=False,
    ),
    # At an offset of -inf, no unseen class can win. So the next two metrics measure only the seen classes.
    Metric(
        name="BWT_seen",
        meaning="Backward transfer, with only the seen classes as candidates.",
        values=lambda evaluation, _: backward_transfers(evaluation, -np.inf),
        higher_is_better=True,
        needs_last_task=True,
        changed_by_offset=False,
        shown=True,
    ),
    Metric(
        name="forgetting_seen",
        meaning="Forgetting, with only the seen classes as candidates.",
        values=lambda evaluation, _: forgettings(evaluation, -np.inf),
        higher_is_better=False,
        needs_last_task=True,
        changed_by_offset=False,
        shown=True,
    ),
    Metric(
        name="top1",
        meaning="The accuracy on the unseen classes with only those classes as candidates, averaged over the tasks.",
        values=lambda evaluation, _: unseen_only_accuracies(evaluation),
        higher_is_better=True,
        needs_last_task=False,
        changed_by_offset=False,
        needs_seen_images=False,
        shown=True,
        searchable=True,
        other_names=("top-1",),
    ),
    Metric(
        name="mAUC",
        meaning="The area under the curve of seen against unseen accuracy, averaged over the tasks.",
        values=lambda evaluation, _: areas(evaluation),
        higher_is_better=True,
        needs_last_task=False,
        changed_by_offset=False,
        shown=True,
        searchable=True,
        other_names=("AUC",),
    ),
    Metric(
        name="lastH",
        meaning="The harmonic mean after the last task that has unseen classes.",
        values=lambda evaluation, offset: curves(evaluation, offset)["harmonic"][-1:],
        higher_is_better=True,
        needs_last_task=False,
        changed_by_offset=True,
        searchable=True,
    ),
)
METRICS = {record.name: record for record in _RECORDS}
NEED_THE_LAST_TASK = tuple(record.name for record in _RECORDS if record.needs_last_task)
CHANGED_BY_OFFSET = tuple(record.name for record in _RECORDS if record.changed_by_offset)
SHOWN = tuple(record.name for record in _RECORDS if record.shown)


def metric(name: str, evaluation: Evaluation, offset: Offset) -> float | None:
    """Returns the metric `name`, or None if the metric is undefined for this run."""
    record = METRICS[name]
    if record.needs_seen_images and not evaluation.scores_seen:
        return None
    values = record.values(evaluation, offset)
    return float(np.mean(values)) if len(values) else None


def metrics(evaluation: Evaluation, offset: Offset) -> dict[str, float | None]:
    return {name: metric(name, evaluation, offset) for name in METRICS}
