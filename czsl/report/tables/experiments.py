"""An experiment's tables: its scores, its differences from the baseline, and what tuning selected."""

import re
from collections.abc import Sequence
from dataclasses import astuple

from czsl.labels import MISSING, assignments, counted, duration, shown
from czsl.protocol.gain import LEVEL, POWER, Statistic
from czsl.protocol.metrics import METRICS
from czsl.report.tables.formats import RANKED
from czsl.report.tables.table import Place, Table
from czsl.report.tables.terms import coverage, protocol_of
from czsl.storage.experiment import Cell, Contrast, Experiment, Repeat

MOST_SELECTED_PRINTED = 30  # a longer table of selected hyperparameters appears only in the report


def experiment_tables(experiment: Experiment, metrics: Sequence[str] | None = None) -> list[Table]:
    tables = [
        _scores(experiment, metrics or experiment.metrics),
        _differences(experiment),
        _own_differences(experiment),
        _overall(experiment),
        _selected(experiment),
        _compute(experiment),
    ]
    return [table for table in tables if table.rows]


def file_stem(experiment: Experiment) -> str:
    """Returns a file name that is plain enough for LaTeX's \\input."""
    words = re.findall(r"[A-Za-z0-9_]+", experiment.name)
    return "-".join(words) or "experiment"


def cell_text(metric: str, found: Statistic | None) -> str:
    """Formats a metric's mean and deviation in the way that suits the metric's unit."""
    if not found:
        return "not declared" if metric == "memory" else MISSING
    if metric == "seconds":
        return duration(found.mean)
    if metric in ("memory", "parameters"):
        return f"{found.mean:,.0f}"
    if metric in METRICS:
        return str(found)
    # A user's own metric can have any unit.
    if found.std:
        return f"{shown(found.mean)} ± {shown(found.std)}"
    return shown(found.mean)


def long_form(experiments: Sequence[Experiment]) -> list[list[object]]:
    """Returns a header, and a row of unrounded numbers for each cell and metric, for further analysis."""
    header = "experiment data row method selection scored_on marks metric mean sd n published difference low high"
    rows: list[list[object]] = [list(header.split())]
    for experiment in experiments:
        for cell in experiment.cells:
            description = [
                experiment.folder.name,
                cell.column,
                cell.label,
                cell.method,
                cell.selection,
                experiment.stage,
                ", ".join(cell.marks),
            ]
            for metric, score in cell.metrics.items():
                if not score:
                    continue
                contrast = cell.contrast if metric == experiment.objective else cell.own_contrasts.get(metric)
                difference = [contrast.mean, contrast.low, contrast.high] if contrast else [None] * 3
                rows.append([*description, metric, *astuple(score), cell.published.get(metric), *difference])
    return rows


def score_rows(experiments: Sequence[Experiment]) -> list[list[object]]:
    """Returns a row for each cell and metric, in the columns of `scores.csv` and without a header."""
    rows: list[list[object]] = []
    for experiment in experiments:
        for cell in experiment.cells:
            for metric, score in cell.metrics.items():
                if not score:
                    continue
                setting = cell.repeats[0].recipe.protocol.setting
                description = [setting, cell.column, cell.label, cell.selection, experiment.stage]
                rows.append([*description, ", ".join(cell.marks), metric, *astuple(score)])
    return rows


def _scores(experiment: Experiment, metrics: Sequence[str]) -> Table:
    """Returns the main table. Each column of the experiment becomes a group of table columns, one for each metric."""
    columns = experiment.columns
    cells_by_row: dict[str, dict[str, Cell]] = {}
    for cell in experiment.cells:
        cells_by_row.setdefault(cell.label, {})[cell.column] = cell
    score_columns = [(column, metric) for column in columns for metric in metrics]
    ranks = {(column, metric): _ranks(experiment, column, metric) for column, metric in score_columns}

    rows = []
    bold: set[Place] = set()
    underlined: set[Place] = set()
    signs: dict[Place, str] = {}
    for row_number, (label, cells) in enumerate(cells_by_row.items()):
        selection = " / ".join(dict.fromkeys(cell.selection for cell in cells.values() if cell.metrics))
        marks = dict.fromkeys(mark for cell in cells.values() for mark in cell.marks if mark != "synthetic")
        scores = [_score(cells.get(column), metric) for column, metric in score_columns]
        rows.append([label, *scores, ", ".join(marks), selection or MISSING])
        for column_number, (column, metric) in enumerate(score_columns, start=1):
            place = (row_number, column_number)
            rank = ranks[column, metric].get(label)
            if rank == 0:
                bold.add(place)
            elif rank == 1:
                underlined.add(place)
            contrast = cells[column].contrast if column in cells else None
            if metric == experiment.objective and contrast and contrast.distinguishable:
                signs[place] = "†" if contrast.verdict(metric) == "better" else "‡"

    groups = [("", 1)]
    groups += [(column, len(metrics)) for column in columns]
    groups.append(("", 2))
    metric_names = [metric for _, metric in score_columns]
    findings = [experiment.finding(column) for column in columns]
    notes = [finding for finding in findings if finding]
    notes += experiment.notes
    notes += _missing_score_notes(experiment)
    notes.append(coverage(experiment, "The deviation", images=False))
    return Table(
        name=file_stem(experiment),
        title=experiment.title,
        caption=_scores_caption(experiment, metrics, has_ranks=bool(bold), has_signs=bool(signs)),
        header=["Row", *metric_names, "Marks", "Selection"],
        rows=rows,
        groups=groups,
        bold=bold,
        underlined=underlined,
        signs=signs,
        notes=notes,
        foldable=["Marks", "Selection"],
    )


def _scores_caption(experiment: Experiment, metrics: Sequence[str], *, has_ranks: bool, has_signs: bool) -> str:
    repeats = counted(experiment.seeds, "repeat" if experiment.independent_repeats else "seed")
    if experiment.orders > 1:
        repeats += f" in each of {experiment.orders} class orders"
    caption = (
        f"{experiment.title}. {protocol_of(experiment)} In percent: mean ± sample standard deviation over {repeats}."
    )
    if has_ranks:
        caption += f" {RANKED}"
    if has_signs:
        baselines = {cell.contrast.baseline for cell in experiment.cells if cell.contrast}
        baseline = baselines.pop() if len(baselines) == 1 else "its baseline"
        caption += f" † is significantly better than {baseline}, and ‡ worse."
    if "memory" in metrics:
        caption += " Memory is in feature vectors' worth."
    if any(cell.published for cell in experiment.cells):
        caption += " Published figures are in brackets."
    return caption


def _ranks(experiment: Experiment, column: str, metric: str) -> dict[str, int]:
    """Returns each row's rank by its label, where 0 is the best.

    Rows whose rounded means are equal share a rank. If all rows are equal, no row gets a rank.
    """
    rounded_means = {cell.label: str(cell.metrics[metric]).split()[0] for cell in experiment.ranking(column, metric)}
    distinct_means = list(dict.fromkeys(rounded_means.values()))
    if len(distinct_means) < 2:
        return {}
    return {label: distinct_means.index(mean) for label, mean in rounded_means.items()}


def _score(cell: Cell | None, metric: str) -> str:
    """Returns the measured score, with the published score in brackets if there is one."""
    if cell is None:
        return ""
    if cell.error:
        measured = "failed"
    elif cell.lacks:
        measured = "not run"
    else:
        measured = cell_text(metric, cell.metrics.get(metric))
    if metric not in cell.published:
        return measured
    published = f"[{cell.published[metric]}]"
    return published if cell.lacks else f"{measured} {published}"


def _missing_score_notes(experiment: Experiment) -> list[str]:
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


def _differences(experiment: Experiment) -> Table:
    rows = []
    contrasts = []
    for cell in experiment.cells:
        if cell.contrast:
            rows.append([cell.column, cell.label, *_judgement(cell.contrast, experiment)])
            contrasts.append(cell.contrast)
    header = ["Data", "Row", *_judgement_header(experiment)]
    notes = []
    undecided = [contrast.verdict(experiment.objective) == "not significant" for contrast in contrasts]
    if any(undecided) and experiment.independent_repeats:
        unit = "seeds" if experiment.orders == 1 else "orders"
        header += ["Could see", f"More {unit} help"]
        notes.append(
            f"Could see: the true difference that this experiment would find {POWER:.0%} of the time. More {unit} "
            "help: whether up to 100 would show a difference of the size found, if it is real."
        )
        for row, contrast, is_undecided in zip(rows, contrasts, undecided, strict=True):
            if is_undecided:
                helps = f"about {contrast.repeats_needed} would" if contrast.repeats_needed else "no"
                row += [f"{contrast.detectable:.1f}", helps]
            else:
                row += ["", ""]
    intervals = _describe_intervals(contrasts, experiment)
    caption = (
        f"Paired differences in {experiment.stage} {experiment.objective}, {intervals}. {protocol_of(experiment)} "
        f"{coverage(experiment)}"
    )
    name = f"{file_stem(experiment)}-differences"
    return Table(name, caption, header, rows, notes=notes, title="Differences", foldable=["Data", "Against"])


def _own_differences(experiment: Experiment) -> Table:
    rows = []
    for cell in experiment.cells:
        for metric, contrast in cell.own_contrasts.items():
            difference = f"{contrast.mean:+.3g}"
            interval = MISSING if contrast.low is None else f"{contrast.low:+.3g} to {contrast.high:+.3g}"
            verdict = contrast.verdict(metric)
            rows.append([cell.column, cell.label, metric, contrast.baseline, difference, interval, verdict])
    caption = (
        f"Paired differences in your own metrics, with {LEVEL:.0%} intervals and Holm's correction within each metric. "
        f"Searches selected by {experiment.objective}. {protocol_of(experiment)} {coverage(experiment)}"
    )
    header = ["Data", "Row", "Metric", "Against", "Difference", "Interval", "Verdict"]
    return Table(f"{file_stem(experiment)}-own", caption, header, rows, title="Differences in your own metrics")


def _overall(experiment: Experiment) -> Table:
    rows = []
    for overall in experiment.overall:
        verdicts = [
            cell.contrast.verdict(experiment.objective)
            for cell in experiment.cells
            if cell.label == overall.label and cell.column in overall.columns and cell.contrast
        ]
        tally = f"{verdicts.count('better')} and {verdicts.count('worse')} of {len(verdicts)}"
        rows.append([overall.label, *_judgement(overall.contrast, experiment), tally])
    intervals = _describe_intervals([overall.contrast for overall in experiment.overall], experiment)
    caption = (
        f"Mean differences over the datasets, {intervals}. {protocol_of(experiment)} {coverage(experiment)} It says "
        "nothing of other data."
    )
    header = ["Row", *_judgement_header(experiment), "Datasets better and worse"]
    name = f"{file_stem(experiment)}-overall"
    return Table(name, caption, header, rows, title="Over the datasets", foldable=["Against"])


def _judgement_header(experiment: Experiment) -> list[str]:
    header = ["Against", "Difference", "Interval", "Verdict"]
    if experiment.margin:
        header.append(f"No worse by more than {experiment.margin:g}")
    return header


def _judgement(contrast: Contrast, experiment: Experiment) -> list[str]:
    interval = MISSING if contrast.low is None else f"{contrast.low:+.1f} to {contrast.high:+.1f}"
    cells = [contrast.baseline, f"{contrast.mean:+.1f}", interval, contrast.verdict(experiment.objective)]
    if experiment.margin:
        cells.append("yes" if contrast.no_worse_than(experiment.margin, experiment.objective) else "not shown")
    return cells


def _describe_intervals(contrasts: Sequence[Contrast], experiment: Experiment) -> str:
    description = f"with {LEVEL:.0%} intervals"
    tested = sum(contrast.low is not None for contrast in contrasts)
    if tested > 1:
        correction = "Bonferroni" if experiment.margin else "Holm"
        description += f", widened by {correction}'s correction over these {tested}"
    return description


def _selected(experiment: Experiment) -> Table:
    rows = {}  # repeats of a cell that share a search get one row
    for cell in experiment.cells:
        for repeat in cell.repeats:
            if repeat.study:
                study_id = repeat.study.rpartition("-")[2]
                key = (cell.column, cell.label, study_id)
                rows[key] = [*key, assignments(repeat.picked), _offsets(repeat)]
    header = ["Data", "Row", "Study", "Selected", "Seen offset"]
    caption = f"What each search selected, and its offset by task. {protocol_of(experiment, 'val')}"
    name = f"{file_stem(experiment)}-picks"
    return Table(
        name,
        caption,
        header,
        list(rows.values()),
        title="Selected hyperparameters",
        foldable=["Data"],
        report_only=len(rows) > MOST_SELECTED_PRINTED,
    )


def _offsets(repeat: Repeat) -> str:
    applied = repeat.recipe.applied_offset
    offsets = applied if isinstance(applied, tuple) else (applied,)
    return ", ".join(shown(offset) for offset in offsets)


def _compute(experiment: Experiment) -> Table:
    rows = []
    any_searched = False
    for cell in experiment.cells:
        if not cell.repeats:
            continue
        trials = [trial for search in experiment.searches(cell) for trial in search if trial.result]
        if trials:
            any_searched = True
            complete = sum(trial.state == "complete" for trial in trials)
            pruned = sum(trial.state == "pruned" for trial in trials)
            seconds = sum(trial.outcome.seconds for trial in trials)
            search_costs = [str(complete), str(pruned), duration(seconds)]
        else:
            search_costs = [MISSING] * 3
        run_costs = [cell_text(name, cell.metrics.get(name)) for name in ("seconds", "parameters", "memory")]
        rows.append([cell.label, cell.column, *search_costs, *run_costs])
    caption = (
        "Compute. Trials and their time are summed over a row's searches, and the rest is a scored run's mean. Memory "
        f"is in feature vectors' worth. {protocol_of(experiment)}"
    )
    header = ["Row", "Data", "Whole trials", "Pruned", "Searching", "A run", "Parameters", "Memory"]
    foldable = ["Data"] if any_searched else ["Data", "Whole trials", "Pruned", "Searching"]
    name = f"{file_stem(experiment)}-compute"
    return Table(name, caption, header, rows, title="Compute", foldable=foldable, report_only=True)
