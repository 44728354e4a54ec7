"""The top of the report's page, for a reader who has never seen czsl and wants to know which method won."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from czsl.labels import counted
from czsl.protocol.gain import LEVEL
from czsl.protocol.metrics import METRICS
from czsl.report.choosing import Reported
from czsl.report.entries import Entry
from czsl.report.tables.scores import missing_score_notes
from czsl.report.tables.terms import data_for_readers, is_quick, joined
from czsl.spelling import as_flags
from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy
from czsl.workflows.experiment.verdicts import verdict_sentences

_QUICK = as_flags("with `--quick`, which cuts the training short. Such scores are not fit for a paper.")
_COSTS = {
    "memory": "How much a method stores between tasks, counted in feature vectors.",
    "parameters": "The number of the model's parameters.",
    "seconds": "The time of one run.",
}
_TERMS = {
    "static": "The setting in which the classes of later tasks are the unseen classes.",
    "dynamic": "The setting in which each task brings seen classes, and further classes that stay unseen.",
    "offline": "The setting with only one task.",
    "calibrated": "A number, the seen offset, is subtracted from the scores of the seen classes. It is chosen on "
    "validation images, and keeps a method from always predicting a seen class.",
    "transductive": "The method trains with the descriptions of the unseen classes. An inductive method does not.",
}


@dataclass(frozen=True)
class Summary:
    warnings: Sequence[str]
    introduction: str
    verdicts: Sequence[str]
    remarks: Sequence[str] = ()


def metric_definitions(metrics: Collection[str]) -> dict[str, str]:
    meanings = {name: record.meaning for name, record in METRICS.items() if name in metrics}
    for name in meanings:
        if not METRICS[name].higher_is_better:
            meanings[name] += " Lower is better."
    if "mHA" in meanings:
        meanings["mHA"] += " It is high only if both accuracies are high."
    for name in metrics:
        if name not in METRICS:
            meanings[name] = _COSTS.get(name, "A metric that the author of the comparison defined.")
    return meanings


def term_definitions(used: Collection[str]) -> dict[str, str]:
    """Defines the word "significant", and those settings and marks that are among the `used` words."""
    meanings = {"Significant": f"The {LEVEL:.0%} confidence interval of a difference does not include zero."}
    return meanings | {term.capitalize(): meaning for term, meaning in _TERMS.items() if term in used}


def experiment_summary(shown: Reported) -> Summary:
    experiment = shown.experiment
    warnings = []
    if is_quick(experiment):
        warnings.append(f"This comparison was run {_QUICK}")
    if not shown.is_whole:
        warnings.append("This report shows only a part of the comparison.")

    runs = counted(experiment.seeds * experiment.orders, "time")
    introduction = f"Each method was run {runs}, and scored {data_for_readers(experiment)}."
    baselines = list(dict.fromkeys(cell.contrast.baseline for cell in experiment.cells if cell.contrast))
    if len(baselines) == 1:
        introduction += f" The baseline is {baselines[0]}."
    elif baselines:
        introduction += f" The baselines are {joined(baselines)}."

    verdicts = [*verdict_sentences(experiment), *missing_score_notes(experiment), *_rows_without_baseline(shown)]
    remarks = _leads_among_rivals(experiment)
    if shown.superseded:
        remarks.append(
            f"This comparison replaces {counted(len(shown.superseded), 'earlier version')}, which the report leaves "
            f"out. To see the latest of those, run: czsl report --study {shown.superseded[0]} --to earlier"
        )
    return Summary(warnings, introduction, verdicts, remarks)


def _leads_among_rivals(experiment: Experiment) -> list[str]:
    """Compares the two best rows of each dataset, unless a verdict already does so."""
    findings = []
    for column in experiment.columns:
        best_two = experiment.ranking(column, experiment.objective)[:2]
        labels = [cell.label for cell in best_two]
        has_verdict = any(cell.contrast and cell.contrast.baseline in labels for cell in best_two)
        finding = experiment.finding(column)
        if finding and not has_verdict:
            findings.append(finding)
    return findings


def _rows_without_baseline(shown: Reported) -> list[str]:
    labels = _unjudged_labels(shown.experiment)
    if not labels:
        return []
    reason = (
        "no baseline with a score was named" if shown.is_whole else "this part of the comparison lacks the baseline"
    )
    return [f"There is no verdict on {joined(labels)}, because {reason}."]


def _unjudged_labels(experiment: Experiment) -> list[str]:
    """Returns the rows that have a score on some dataset, but are neither judged nor a baseline there."""
    baselines = {(cell.column, cell.contrast.baseline) for cell in experiment.cells if cell.contrast}
    labels = [
        cell.label
        for cell in experiment.cells
        if cell.metrics and not cell.contrast and (cell.column, cell.label) not in baselines
    ]
    return list(dict.fromkeys(labels))


def searches_summary(entries: Sequence[Entry], studies: Sequence[StoredStudy]) -> Summary:
    quick = list(dict.fromkeys(entry.label for entry in entries if "quick" in entry.marks))
    warnings = [f"Some results of {joined(quick)} were made {_QUICK}"] if quick else []
    verdicts = []
    for study in studies:
        if best := study.best():
            verdicts.append(f"{study.spec.label} on {study.spec.source.label}: {best.verdict}")
    introduction = "These are single runs, which are not compared with a baseline."
    if verdicts:
        introduction = (
            "A search looks for the best hyperparameters of one method. Its baseline is the same method with its "
            "default hyperparameters."
        )
    return Summary(warnings, introduction, verdicts)
