"""An experiment's main table as a paper prints it. The report's page shows the same table.

The caption has three sentences: what was measured, how the runs were made, and what the emphasis means. A reader of
the paper does not know czsl, so the caption uses only the words of the field. Everything else goes into the notes,
which the page shows below the table, and LaTeX keeps in comments.
"""

from collections.abc import Sequence

from czsl.labels import counted
from czsl.protocol.calibration import RULES
from czsl.protocol.gain import LEVEL
from czsl.report.tables.numbers import Numbers, cell_text, no_score, numbers, published_values
from czsl.report.tables.table import Place, Table
from czsl.report.tables.terms import (
    coverage,
    data_for_readers,
    dataset_title,
    file_stem,
    joined,
    protocol_of,
    tuning_of,
)
from czsl.spelling import as_flags
from czsl.storage.experiment import COSTS, Cell, Experiment

_ACCURACIES = {"mSA": "seen-class accuracy", "mUA": "unseen-class accuracy", "mHA": "their harmonic mean"}
# The heading and the description of each other metric and cost.
_OTHER_MEASURES = {
    "BWT": ("BWT", "backward transfer (BWT)"),
    "BWT_seen": ("BWT (seen)", "backward transfer (BWT) among seen classes"),
    "forgetting": ("Forgetting", "forgetting"),
    "forgetting_seen": ("Forgetting (seen)", "forgetting among seen classes"),
    "top1": ("Top-1", "top-1 accuracy among unseen classes"),
    "mAUC": ("mAUC", "area under the seen-unseen curve (mAUC)"),
    "lastH": ("Last H", "final harmonic mean of seen and unseen accuracy (last H)"),
    "memory": ("Memory", "memory in feature vectors"),
    "parameters": ("Parameters", "number of parameters"),
    "seconds": ("Time", "time of one run"),
}
# The words for each mark that a reader of a paper must know of. The other marks are only in the notes.
_MARKS = {
    "transductive": "transductive",
    "quick": "reduced training budget",
    "last task skipped": "last task skipped",
    "calibrated on future classes": "calibrated on classes of later tasks",
    "backbone has met these classes": "backbone pretrained on these classes",
    "fine-tuned features": "fine-tuned features",
    "since corrected": "earlier implementation",
}
_TUNED = "tuned"
_CALIBRATED = "calibrated"
_ADVICE = (
    as_flags('To change a method\'s name, repeat the comparison with a label, as in `--method "METHOD label=NAME"`.'),
    "The table needs \\usepackage{booktabs}.",
)


def scores_table(experiment: Experiment, metrics: Sequence[str]) -> Table:
    """Each dataset becomes a group of columns, one for each metric. A last column says how the rows differ."""
    labels = list(dict.fromkeys(cell.label for cell in experiment.cells))
    cell_at = {(cell.label, cell.column): cell for cell in experiment.cells}
    score_columns = [(column, metric) for column in experiment.columns for metric in metrics]
    header = ["Method", *(_heading(metric) for _, metric in score_columns)]
    csv_header = ["Method", *(f"{column}: {metric}" for column, metric in score_columns)]
    groups = [("", 1), *((dataset_title(column), len(metrics)) for column in experiment.columns)]
    rows = [[label] for label in labels]
    ranks: dict[Place, int | None] = {}
    signs: dict[Place, str] = {}
    for column_number, (column, metric) in enumerate(score_columns, start=1):
        rank_of = _ranks(experiment, column, metric)
        for row_number, label in enumerate(labels):
            cell = cell_at.get((label, column))
            rows[row_number].append(score_cell(cell, metric))
            ranks[row_number, column_number] = rank_of.get(label)
            contrast = cell.contrast if cell and metric == experiment.objective else None
            if contrast and contrast.distinguishable:
                signs[row_number, column_number] = "†" if contrast.verdict(metric) == "better" else "‡"
    bold = {place for place, rank in ranks.items() if rank == 0}

    traits = _traits_by_row(experiment)
    all_traits = dict.fromkeys(trait for of_row in traits.values() for trait in of_row)
    shared = [trait for trait in all_traits if all(trait in of_row for of_row in traits.values())]
    if len(shared) < len(all_traits):
        header.append("Notes")
        csv_header.append("Notes")
        groups.append(("", 1))
        for label, row in zip(labels, rows, strict=True):
            row.append(", ".join(trait for trait in traits.get(label, ()) if trait not in shared))

    sentences = [
        f"{_measures(experiment, metrics)} {data_for_readers(experiment)}.",
        _runs_sentence(experiment, shared, any_tuned=_TUNED in all_traits),
        _emphasis_sentence(experiment, metrics, set(signs.values()), has_ranks=bool(bold)),
    ]
    return Table(
        name=file_stem(experiment),
        title="Scores",
        caption=" ".join(sentence for sentence in sentences if sentence),
        header=header,
        rows=rows,
        groups=groups,
        bold=bold,
        underlined={place for place, rank in ranks.items() if rank == 1},
        signs=signs,
        notes=_notes(experiment),
        advice=_ADVICE,
        csv_header=csv_header,
    )


def _ranks(experiment: Experiment, column: str, metric: str) -> dict[str, int]:
    """Returns each row's rank by its label, where 0 is the best.

    Rows whose rounded means are equal share a rank. If all rows are equal, no row gets a rank.
    """
    rounded_means = {cell.label: str(cell.metrics[metric]).split()[0] for cell in experiment.ranking(column, metric)}
    distinct_means = list(dict.fromkeys(rounded_means.values()))
    if len(distinct_means) < 2:
        return {}
    return {label: distinct_means.index(mean) for label, mean in rounded_means.items()}


def score_cell(cell: Cell | None, metric: str) -> Numbers:
    """Returns the measured score, with the published score in brackets if there is one."""
    if cell is None:
        return no_score("")
    if cell.error:
        measured = no_score("failed")
    elif cell.lacks:
        measured = no_score("not run")
    else:
        measured = cell_text(metric, cell.metrics.get(metric))
    if metric not in cell.published:
        return measured
    published = f"[{cell.published[metric]}]"
    text = published if cell.lacks else f"{measured} {published}"
    return numbers(text, {**measured.values, **published_values(cell.published[metric])})


def missing_score_notes(experiment: Experiment) -> list[str]:
    """Returns notes that say which cells were not run or failed, and why."""
    places_by_reason: dict[str, list[str]] = {}
    for column, cells in experiment.columns.items():
        for cell in cells:
            if not cell.lacks:
                continue
            if not cell.method:
                place = cell.label
            elif all(other.lacks for other in cells):
                place = column
            else:
                place = f"{cell.label} on {column}"
            places = places_by_reason.setdefault(cell.lacks, [])
            if place not in places:
                places.append(place)
    notes = [f"Not run, since {reason}: {', '.join(places)}." for reason, places in places_by_reason.items()]
    for cell in experiment.cells:
        if cell.error:
            first_line = str(cell.error).splitlines()[0]
            notes.append(f"{cell.label} failed on {cell.column}: {first_line}")
    return notes


def _heading(metric: str) -> str:
    return _OTHER_MEASURES[metric][0] if metric in _OTHER_MEASURES else metric.replace("_", " ")


def _traits_by_row(experiment: Experiment) -> dict[str, list[str]]:
    """Returns what a reader must know of how each row was run. Rows that were not run are left out."""
    traits: dict[str, list[str]] = {}
    for cell in experiment.cells:
        if not cell.repeats:
            continue
        found = traits.setdefault(cell.label, [])
        if cell.repeats[0].study:
            found.append(_TUNED)
        # A row that did better without the offset that it was offered has been calibrated like the other rows.
        if cell.chooses_offset or cell.repeats[0].recipe.seen_offset in RULES:
            found.append(_CALIBRATED)
        elif "calibrated" in cell.marks:
            found.append("seen-class scores shifted")
        found += [words for mark, words in _MARKS.items() if mark in cell.marks]
    return {label: list(dict.fromkeys(found)) for label, found in traits.items()}


def _measures(experiment: Experiment, metrics: Sequence[str]) -> str:
    """Names the metrics, as in "Seen-class accuracy (mSA) and forgetting"."""
    accuracies = {name: words for name, words in _ACCURACIES.items() if name in metrics}
    if "mHA" in accuracies and len(accuracies) < len(_ACCURACIES):
        accuracies["mHA"] = "harmonic mean of seen- and unseen-class accuracy"
    percentages = [f"{words} ({name})" for name, words in accuracies.items()]
    others = []
    for metric in metrics:
        if metric in COSTS:
            others.append(_OTHER_MEASURES[metric][1])
        elif metric in _OTHER_MEASURES:
            percentages.append(_OTHER_MEASURES[metric][1])
        elif metric not in _ACCURACIES:
            others.append(_heading(metric))

    parts = []
    if percentages:
        has_tasks = any(repeat.recipe.protocol.task_count > 1 for cell in experiment.cells for repeat in cell.repeats)
        averaged = ", averaged over tasks" if has_tasks and "lastH" not in metrics else ""
        parts.append(f"{joined(percentages)} in %{averaged},")
    if others:
        parts.append(joined(others))
    text = " and ".join(parts)
    return text[0].upper() + text[1:]


def _runs_sentence(experiment: Experiment, shared_traits: Sequence[str], *, any_tuned: bool) -> str:
    runs = counted(experiment.seeds, "run")
    if experiment.orders > 1:
        runs += f" in each of {experiment.orders} class orders"
    if experiment.seeds * experiment.orders > 1:
        sentence = f"Values are means ± standard deviations over {runs}"
    else:
        sentence = "Values are from a single run"
    if not any_tuned:
        sentence += " without hyperparameter tuning"
    steps = [trait for trait in shared_traits if trait in (_TUNED, _CALIBRATED)]
    if steps:
        sentence += f", with all methods {joined(steps)} on validation data"
    conditions = [trait for trait in shared_traits if trait not in steps]
    if conditions:
        sentence += f" ({', '.join(conditions)})"
    return f"{sentence}."


def _emphasis_sentence(experiment: Experiment, metrics: Sequence[str], signs: set[str], *, has_ranks: bool) -> str:
    clauses = []
    if has_ranks:
        clauses.append("the best mean is bold and the second best underlined")
    if experiment.objective in metrics:
        clauses += _significance_clauses(experiment, signs)
    if any(cell.published for cell in experiment.cells):
        clauses.append("brackets hold published values, which were measured in their authors' own setup")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}." if sentence else ""


def _significance_clauses(experiment: Experiment, signs: set[str]) -> list[str]:
    """Says what the daggers mean. A row without a dagger reads as not significant, so untested rows are named."""
    contrasts = [(cell.label, cell.contrast) for cell in experiment.cells if cell.contrast]
    if not contrasts:
        return []
    baselines = {contrast.baseline for _, contrast in contrasts}
    baseline = baselines.pop() if len(baselines) == 1 else "the row's baseline"
    objective = _heading(experiment.objective)
    untested = [label for label, contrast in contrasts if contrast.low is None]
    if len(untested) == len(contrasts):
        return ["differences were not tested for significance"]
    level = f"at the {1 - LEVEL:.0%} level"
    if signs == {"†", "‡"}:
        clauses = [f"† (‡) marks {objective} significantly better (worse) than that of {baseline} {level}"]
    elif signs:
        (sign,) = signs
        verdict = "better" if sign == "†" else "worse"
        clauses = [f"{sign} marks {objective} significantly {verdict} than that of {baseline} {level}"]
    else:
        clauses = [f"no difference from {baseline} in {objective} is significant {level}"]
    if untested:
        clauses.append(f"significance was not tested for {joined(list(dict.fromkeys(untested)))}")
    return clauses


def _notes(experiment: Experiment) -> list[str]:
    notes = [protocol_of(experiment)]
    if tuning := tuning_of(experiment):
        notes.append(f"Hyperparameters were tuned {tuning}.")
    labels_by_mark: dict[str, dict[str, None]] = {}
    for cell in experiment.cells:
        for mark in cell.marks:
            if mark not in (*_MARKS, "inductive", "calibrated", "synthetic"):
                labels_by_mark.setdefault(mark, {})[cell.label] = None
    notes += [f'The scores of {joined(list(labels))} are marked "{mark}".' for mark, labels in labels_by_mark.items()]
    notes += experiment.notes
    notes += missing_score_notes(experiment)
    notes.append(coverage(experiment, "The standard deviation", images=False))
    return notes
