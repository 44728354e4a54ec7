"""An experiment's tables: its scores, its differences from the baseline, and what tuning picked."""

import re
from collections.abc import Sequence
from dataclasses import astuple

from czsl.labels import MISSING, assignments, counted, duration
from czsl.protocol.gain import LEVEL, POWER, Statistic
from czsl.report.table import Table
from czsl.studies.experiment import Cell, Experiment


def experiment_tables(experiment: Experiment, metrics: Sequence[str] | None = None) -> list[Table]:
    tables = [_scores(experiment, metrics or experiment.metrics), _differences(experiment), _picks(experiment)]
    return [table for table in tables if table.rows]


def file_stem(experiment: Experiment) -> str:
    """Plain enough for LaTeX's \\input."""
    return "-".join(re.findall(r"[A-Za-z0-9]+", experiment.folder.name))


def cell_text(metric: str, found: Statistic | None) -> str:
    if found and metric in ("seconds", "memory"):
        return duration(found.mean) if metric == "seconds" else f"{found.mean:,.0f}"
    return str(found or MISSING)


def long_form(experiments: Sequence[Experiment]) -> list[list[object]]:
    """Every metric as numbers, for further analysis."""
    header = "experiment data row method selection scored_on marks metric mean sd n published difference low high"
    rows: list[list[object]] = [[*header.split()]]
    for experiment in experiments:
        for cell in experiment.cells:
            start = [experiment.folder.name, cell.column, cell.label, cell.method, cell.selection, experiment.stage]
            for metric, found in cell.metrics.items():
                contrast = cell.contrast if metric == experiment.objective else None
                difference = [contrast.mean, contrast.low, contrast.high] if contrast else [None] * 3
                if found:
                    numbers = [*astuple(found), cell.published.get(metric), *difference]
                    rows.append([*start, ", ".join(cell.marks), metric, *numbers])
    return rows


def _scores(experiment: Experiment, metrics: Sequence[str]) -> Table:
    columns, by_row = experiment.columns, dict[str, dict[str, Cell]]()
    for cell in experiment.cells:
        by_row.setdefault(cell.label, {})[cell.column] = cell
    places = [(column, metric) for column in columns for metric in metrics]
    leaders = {place: set(experiment.leaders(*place)) for place in places}
    rows, bold = [], set()
    for number, (label, cells) in enumerate(by_row.items()):
        selection = " / ".join(dict.fromkeys(cell.selection for cell in cells.values() if cell.metrics))
        marks = dict.fromkeys(mark for cell in cells.values() for mark in cell.marks if mark != "synthetic")
        scores = [_score(cells.get(column), metric) for column, metric in places]
        rows.append([label, *scores, ", ".join(marks), selection or MISSING])
        bold |= {(number, 1 + index) for index, place in enumerate(places) if label in leaders[place]}

    repeats = counted(experiment.seeds, "seed")
    if experiment.orders > 1:
        repeats += f" in each of {experiment.orders} class orders"
    caption = (
        f"{experiment.title}. Scored on {experiment.stage} images, in percent: mean ± sample standard deviation over "
        f"{repeats}. Bold marks the best, and the runners-up that cannot be told from it."
    )
    if "memory" in metrics:
        caption += " Memory is in feature vectors' worth."
    if any(cell.published for cell in experiment.cells):
        caption += " Published figures are in brackets."
    groups = [("", 1), *((column, len(metrics)) for column in columns), ("", 2)]
    header = ["Row", *(metric for _, metric in places), "Marks", "Selection"]
    notes = [*experiment.notes, *_gaps(experiment)]
    return Table(file_stem(experiment), caption, header, rows, groups, bold, notes, experiment.title)


def _score(cell: Cell | None, metric: str) -> str:
    if cell is None:
        return ""
    own = "failed" if cell.error else "not run" if cell.lacks else cell_text(metric, cell.metrics[metric])
    if metric not in cell.published:
        return own
    return f"[{cell.published[metric]}]" if cell.lacks else f"{own} [{cell.published[metric]}]"


def _gaps(experiment: Experiment) -> list[str]:
    lacking: dict[str, dict[str, None]] = {}
    for column, cells in experiment.columns.items():
        for cell in cells:
            if cell.lacks:
                whole_column = cell.method and all(other.lacks for other in cells)
                where = column if whole_column else f"{cell.label} on {column}" if cell.method else cell.label
                lacking.setdefault(cell.lacks, {})[where] = None
    failed = [cell for cell in experiment.cells if cell.error]
    return [
        *(f"Not run, since {reason}: {', '.join(places)}." for reason, places in lacking.items()),
        *(f"{cell.label} failed on {cell.column}: {str(cell.error).splitlines()[0]}" for cell in failed),
    ]


def _differences(experiment: Experiment) -> Table:
    unit, rows = "seeds" if experiment.orders == 1 else "orders", []
    for cell in experiment.cells:
        if not (contrast := cell.contrast):
            continue
        row = [cell.column, cell.label, contrast.baseline, f"{contrast.mean:+.1f}"]
        if contrast.low is None:
            rows.append([*row, MISSING, "not tested", "", ""])
            continue
        row.append(f"{contrast.low:+.1f} to {contrast.high:+.1f}")
        if contrast.distinguishable:
            better = (contrast.mean > 0) != (experiment.objective == "forgetting")
            rows.append([*row, "better" if better else "worse", "", ""])
        elif contrast.low == contrast.high:
            rows.append([*row, "identical", "", ""])
        else:
            helps = f"about {contrast.repeats_needed} would" if contrast.repeats_needed else "no"
            rows.append([*row, "cannot be told from luck", f"{contrast.detectable:.1f}", helps])
    covered = "seeds and images" if experiment.orders == 1 else "class orders, seeds and images"
    caption = (
        f"Paired differences in {experiment.stage} {experiment.objective}. The {LEVEL:.0%} intervals cover {covered}"
    )
    caption += f", widened by Holm's correction over these {len(rows)}." if len(rows) > 1 else "."
    notes = [
        f"Could see: the true difference that this experiment would find {POWER:.0%} of the time. More {unit} help: "
        "whether up to 100 would show a difference of the size found, if it is real."
    ]
    header = ["Data", "Row", "Against", "Difference", "Interval", "Verdict", "Could see", f"More {unit} help"]
    if not any(row[-1] for row in rows):
        header, rows, notes = header[:-2], [row[:-2] for row in rows], []
    return Table(f"{file_stem(experiment)}-differences", caption, header, rows, notes=notes, title="Differences")


def _picks(experiment: Experiment) -> Table:
    rows = [
        [cell.column, cell.label, order.study.rpartition("-")[2], assignments(order.picked)]
        for cell in experiment.cells
        for order in cell.orders
        if order.study
    ]
    caption = "What each search picked on validation images."
    return Table(f"{file_stem(experiment)}-picks", caption, ["Data", "Row", "Study", "Pick"], rows, title="Picks")
