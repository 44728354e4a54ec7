"""What a comparison prints when it ends: its protocol, one table of scores, and a verdict on each row.

The report has the other tables: the differences, the selected hyperparameters and the compute.
"""

from collections.abc import Iterator, Sequence

from czsl.api.explaining import define_metrics, explain_marks, heading, remarkable
from czsl.labels import counted
from czsl.protocol.gain import LEVEL
from czsl.report.tables.scores import missing_score_notes, score_cell
from czsl.report.tables.table import Place, Table
from czsl.report.tables.terms import coverage, protocol_of, tuning_of
from czsl.storage.experiment import Cell, Experiment
from czsl.workflows.experiment.verdicts import verdict_sentences


def comparison_summary(experiment: Experiment) -> list[Table | str]:
    protocol = [experiment.title, protocol_of(experiment), *_tuning(experiment), *_marks(experiment)]
    verdicts = [*verdict_sentences(experiment), *missing_score_notes(experiment)]
    notes = [*experiment.notes, *_about_intervals(experiment)]
    parts: list[Table | str] = ["\n".join(protocol), _scores(experiment), "\n".join(verdicts), "\n".join(notes)]
    return [part for part in parts if part]


def _labels(cells: Sequence[Cell], among: Sequence[Cell]) -> str:
    """Names the rows of `cells`. A row's datasets are named too, unless all the row's cells in `among` are meant."""
    if len(cells) == len(among):
        return "every row"
    names = []
    for label in dict.fromkeys(cell.label for cell in cells):
        columns = [cell.column for cell in cells if cell.label == label]
        is_whole_row = len(columns) == sum(cell.label == label for cell in among)
        names.append(label if is_whole_row else f"{label} on {' and '.join(columns)}")
    return ", ".join(names)


def _tuning(experiment: Experiment) -> Iterator[str]:
    scored = [cell for cell in experiment.cells if cell.repeats]
    tuned = [cell for cell in scored if cell.repeats[0].study]
    untuned = [cell for cell in scored if not cell.repeats[0].study]
    if tuned:
        yield f"The hyperparameters of {_labels(tuned, scored)} were tuned {tuning_of(experiment)}."
    if untuned:
        yield f"No hyperparameter of {_labels(untuned, scored)} was tuned." if tuned else "No row was tuned."


def _marks(experiment: Experiment) -> Iterator[str]:
    scored = [cell for cell in experiment.cells if cell.repeats]
    marks_by_rows: dict[str, list[str]] = {}
    for mark in remarkable(dict.fromkeys(mark for cell in scored for mark in cell.marks)):
        marked = [cell for cell in scored if mark in cell.marks]
        marks_by_rows.setdefault(_labels(marked, scored), []).append(mark)
    for rows, marks in marks_by_rows.items():
        yield f"The scores of {rows} are marked as: {explain_marks(marks)}."


def _scores(experiment: Experiment) -> Table:
    columns = experiment.columns
    metrics = experiment.metrics
    labels = list(dict.fromkeys(cell.label for cell in experiment.cells))
    cell_at = {(cell.label, cell.column): cell for cell in experiment.cells}
    places = [(column, metric) for column in columns for metric in metrics]
    rows = []
    for label in labels:
        scores = [score_cell(cell_at.get((label, column)), metric) for column, metric in places]
        rows.append([label, *scores])

    best: set[Place] = set()
    for number, (column, metric) in enumerate(places, start=1):
        if metric == experiment.objective:
            best |= {(labels.index(label), number) for label in _best_rows(experiment, column)}

    repeats = counted(experiment.seeds, "repeat" if experiment.independent_repeats else "seed")
    if experiment.orders > 1:
        repeats += f" in each of {experiment.orders} class orders"
    spread = "mean ± standard deviation over" if experiment.seeds * experiment.orders > 1 else "from"
    notes = define_metrics(metrics)
    if best:
        notes.append(f"The best {experiment.objective} is marked.")
    if any(cell.published for cell in experiment.cells):
        notes.append("Published scores are in brackets.")
    groups = [("", 1), *((column, len(metrics)) for column in columns)]
    return Table(
        name="scores",
        caption=f"Accuracy in percent ({spread} {repeats}):",
        header=["Method", *(heading(metric) for _, metric in places)],
        rows=rows,
        groups=groups if len(columns) > 1 else None,
        bold=best,
        notes=notes,
    )


def _best_rows(experiment: Experiment, column: str) -> list[str]:
    """Returns the rows whose printed score is the best. If all rows print the same score, no row is the best."""
    ranking = experiment.ranking(column, experiment.objective)
    printed = {cell.label: round(score.mean, 1) for cell in ranking if (score := cell.metrics[experiment.objective])}
    best = [label for label, score in printed.items() if score == printed[ranking[0].label]]
    return best if len(best) < len(ranking) else []


def _about_intervals(experiment: Experiment) -> Iterator[str]:
    tested = sum(cell.contrast.low is not None for cell in experiment.cells if cell.contrast)
    if tested:
        widened = f" The intervals are widened, because {tested} differences are tested at once." if tested > 1 else ""
        yield f"A difference is significant if its {LEVEL:.0%} confidence interval excludes zero.{widened}"
    if tested or not experiment.independent_repeats:
        yield coverage(experiment)
