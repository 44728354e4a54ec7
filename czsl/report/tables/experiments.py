"""An experiment's tables: its scores, its differences from the baseline, and what tuning selected."""

import re
from collections.abc import Sequence
from dataclasses import astuple, replace

from czsl.labels import MISSING, assignments, counted, duration, shown
from czsl.protocol.gain import LEVEL, POWER, Statistic
from czsl.protocol.metrics import METRICS
from czsl.report.tables.formats import RANKED
from czsl.report.tables.table import Place, Table
from czsl.report.tables.terms import coverage, protocol_of
from czsl.storage.experiment import Cell, Contrast, Experiment, Repeat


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
    return "-".join(re.findall(r"[A-Za-z0-9_]+", experiment.name)) or "experiment"


def cell_text(metric: str, found: Statistic | None) -> str:
    if metric == "memory" and not found:
        return "not declared"
    if found and metric in ("seconds", "memory", "parameters"):
        return duration(found.mean) if metric == "seconds" else f"{found.mean:,.0f}"
    if found and metric not in METRICS:  # a user's own, in any unit
        return shown(found.mean) + ("" if not found.std else f" ± {shown(found.std)}")
    return str(found or MISSING)


def long_form(experiments: Sequence[Experiment]) -> list[list[object]]:
    """Every metric as numbers, for further analysis."""
    header = "experiment data row method selection scored_on marks metric mean sd n published difference low high"
    rows: list[list[object]] = [[*header.split()]]
    for experiment in experiments:
        for cell in experiment.cells:
            start = [experiment.folder.name, cell.column, cell.label, cell.method, cell.selection, experiment.stage]
            for metric, found in cell.metrics.items():
                contrast = cell.contrast if metric == experiment.objective else cell.own_contrasts.get(metric)
                difference = [contrast.mean, contrast.low, contrast.high] if contrast else [None] * 3
                if found:
                    numbers = [*astuple(found), cell.published.get(metric), *difference]
                    rows.append([*start, ", ".join(cell.marks), metric, *numbers])
    return rows


def score_rows(experiments: Sequence[Experiment]) -> list[list[object]]:
    """The same, in the columns of `scores.csv`."""
    return [
        [
            cell.repeats[0].recipe.protocol.setting,
            cell.column,
            cell.label,
            cell.selection,
            experiment.stage,
            ", ".join(cell.marks),
            metric,
            *astuple(found),
        ]
        for experiment in experiments
        for cell in experiment.cells
        for metric, found in cell.metrics.items()
        if found
    ]


def _scores(experiment: Experiment, metrics: Sequence[str]) -> Table:
    columns, by_row = experiment.columns, dict[str, dict[str, Cell]]()
    for cell in experiment.cells:
        by_row.setdefault(cell.label, {})[cell.column] = cell
    places = [(column, metric) for column in columns for metric in metrics]
    podiums = {place: _podium(experiment, *place) for place in places}
    rows, ranks, signs = [], dict[Place, int | None](), dict[Place, str]()
    for number, (label, cells) in enumerate(by_row.items()):
        selection = " / ".join(dict.fromkeys(cell.selection for cell in cells.values() if cell.metrics))
        marks = dict.fromkeys(mark for cell in cells.values() for mark in cell.marks if mark != "synthetic")
        scores = [_score(cells.get(column), metric) for column, metric in places]
        rows.append([label, *scores, ", ".join(marks), selection or MISSING])
        for index, (column, metric) in enumerate(places, start=1):
            ranks[number, index] = podiums[column, metric].get(label)
            contrast = cells[column].contrast if column in cells and metric == experiment.objective else None
            if contrast and contrast.distinguishable:
                signs[number, index] = "†" if contrast.verdict(metric) == "better" else "‡"
    bold, underlined = ({place for place, rank in ranks.items() if rank == wanted} for wanted in (0, 1))

    repeats = counted(experiment.seeds, "repeat" if experiment.independent_repeats else "seed")
    if experiment.orders > 1:
        repeats += f" in each of {experiment.orders} class orders"
    caption = (
        f"{experiment.title}. {protocol_of(experiment)} In percent: mean ± sample standard deviation over {repeats}."
    )
    if bold:
        caption += f" {RANKED}"
    if baselines := {cell.contrast.baseline for cell in experiment.cells if cell.contrast and signs}:
        baseline = min(baselines) if len(baselines) == 1 else "its baseline"
        caption += f" † is significantly better than {baseline}, and ‡ worse."
    if "memory" in metrics:
        caption += " Memory is in feature vectors' worth."
    if any(cell.published for cell in experiment.cells):
        caption += " Published figures are in brackets."
    groups = [("", 1), *((column, len(metrics)) for column in columns), ("", 2)]
    header = ["Row", *(metric for _, metric in places), "Marks", "Selection"]
    notes = [*filter(None, map(experiment.finding, columns)), *experiment.notes, *_gaps(experiment)]
    notes.append(coverage(experiment, "The deviation", images=False))
    table = Table(file_stem(experiment), caption, header, rows, groups, bold, notes, experiment.title)
    return replace(table, underlined=underlined, signs=signs, foldable=["Marks", "Selection"])


def _podium(experiment: Experiment, column: str, metric: str) -> dict[str, int]:
    """Each row's rank, from 0. Rows that show one figure share one."""
    figures = {cell.label: str(cell.metrics[metric]).split()[0] for cell in experiment.ranking(column, metric)}
    distinct = [*dict.fromkeys(figures.values())]
    return {label: distinct.index(figure) for label, figure in figures.items()} if len(distinct) > 1 else {}


def _score(cell: Cell | None, metric: str) -> str:
    if cell is None:
        return ""
    own = "failed" if cell.error else "not run" if cell.lacks else cell_text(metric, cell.metrics.get(metric))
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
    judged = [(cell, cell.contrast) for cell in experiment.cells if cell.contrast]
    rows = [[cell.column, cell.label, *_judgement(contrast, experiment)] for cell, contrast in judged]
    header, notes = ["Data", "Row", *_judgement_header(experiment)], []
    undecided = [contrast.verdict(experiment.objective) == "not significant" for _, contrast in judged]
    if any(undecided) and experiment.independent_repeats:
        unit = "seeds" if experiment.orders == 1 else "orders"
        header += ["Could see", f"More {unit} help"]
        notes.append(
            f"Could see: the true difference that this experiment would find {POWER:.0%} of the time. More {unit} "
            "help: whether up to 100 would show a difference of the size found, if it is real."
        )
        for row, (_, contrast), open_question in zip(rows, judged, undecided, strict=True):
            helps = f"about {contrast.repeats_needed} would" if contrast.repeats_needed else "no"
            row += [f"{contrast.detectable:.1f}", helps] if open_question else ["", ""]
    caption = (
        f"Paired differences in {experiment.stage} {experiment.objective}, "
        f"{_intervals([contrast for _, contrast in judged], experiment)}. {protocol_of(experiment)} "
        f"{coverage(experiment)}"
    )
    name = f"{file_stem(experiment)}-differences"
    return Table(name, caption, header, rows, notes=notes, title="Differences", foldable=["Data", "Against"])


def _own_differences(experiment: Experiment) -> Table:
    rows = []
    for cell in experiment.cells:
        for name, each in cell.own_contrasts.items():
            interval = MISSING if each.low is None else f"{each.low:+.3g} to {each.high:+.3g}"
            rows.append(
                [cell.column, cell.label, name, each.baseline, f"{each.mean:+.3g}", interval, each.verdict(name)]
            )
    caption = (
        f"Paired differences in your own metrics, with {LEVEL:.0%} intervals and Holm's correction within each metric. "
        f"Searches selected by {experiment.objective}. {protocol_of(experiment)} {coverage(experiment)}"
    )
    header = ["Data", "Row", "Metric", "Against", "Difference", "Interval", "Verdict"]
    return Table(f"{file_stem(experiment)}-own", caption, header, rows, title="Differences in your own metrics")


def _overall(experiment: Experiment) -> Table:
    rows = []
    for each in experiment.overall:
        verdicts = [
            cell.contrast.verdict(experiment.objective)
            for cell in experiment.cells
            if cell.label == each.label and cell.column in each.columns and cell.contrast
        ]
        tally = f"{verdicts.count('better')} and {verdicts.count('worse')} of {len(verdicts)}"
        rows.append([each.label, *_judgement(each.contrast, experiment), tally])
    intervals = _intervals([each.contrast for each in experiment.overall], experiment)
    caption = (
        f"Mean differences over the datasets, {intervals}. {protocol_of(experiment)} {coverage(experiment)} It says "
        "nothing of other data."
    )
    header = ["Row", *_judgement_header(experiment), "Datasets better and worse"]
    return Table(
        f"{file_stem(experiment)}-overall", caption, header, rows, title="Over the datasets", foldable=["Against"]
    )


def _judgement_header(experiment: Experiment) -> list[str]:
    margin = [f"No worse by more than {experiment.margin:g}"] if experiment.margin else []
    return ["Against", "Difference", "Interval", "Verdict", *margin]


def _judgement(contrast: Contrast, experiment: Experiment) -> list[str]:
    interval = MISSING if contrast.low is None else f"{contrast.low:+.1f} to {contrast.high:+.1f}"
    cells = [contrast.baseline, f"{contrast.mean:+.1f}", interval, contrast.verdict(experiment.objective)]
    if experiment.margin:
        cells.append("yes" if contrast.no_worse_than(experiment.margin, experiment.objective) else "not shown")
    return cells


def _intervals(contrasts: Sequence[Contrast], experiment: Experiment) -> str:
    tested = sum(contrast.low is not None for contrast in contrasts)
    correction = f"{'Bonferroni' if experiment.margin else 'Holm'}'s correction over these {tested}"
    return f"with {LEVEL:.0%} intervals" + (f", widened by {correction}" if tested > 1 else "")


def _selected(experiment: Experiment) -> Table:
    selected = {
        (cell.column, cell.label, repeat.study.rpartition("-")[2]): (assignments(repeat.picked), _offsets(repeat))
        for cell in experiment.cells
        for repeat in cell.repeats
        if repeat.study
    }
    rows = [[*place, *values] for place, values in selected.items()]
    header = ["Data", "Row", "Study", "Selected", "Seen offset"]
    caption = f"What each search selected, and its offset by task. {protocol_of(experiment, 'val')}"
    return Table(
        f"{file_stem(experiment)}-picks", caption, header, rows, title="Selected hyperparameters", foldable=["Data"]
    )


def _offsets(repeat: Repeat) -> str:
    offset = repeat.recipe.applied_offset
    return ", ".join(map(shown, offset if isinstance(offset, tuple) else [offset]))


def _compute(experiment: Experiment) -> Table:
    rows = []
    for cell in (cell for cell in experiment.cells if cell.repeats):
        trials = [trial for own in experiment.searches(cell) for trial in own if trial.result]
        searching = sum(trial.outcome.seconds for trial in trials)
        counts = [sum(trial.state == state for trial in trials) for state in ("complete", "pruned")]
        spent = [*map(str, counts), duration(searching)] if trials else [MISSING] * 3
        sizes = [cell_text(name, cell.metrics.get(name)) for name in ("seconds", "parameters", "memory")]
        rows.append([cell.label, cell.column, *spent, *sizes])
    caption = (
        "Compute. Trials and their time are summed over a row's searches, and the rest is a scored run's mean. Memory "
        f"is in feature vectors' worth. {protocol_of(experiment)}"
    )
    header = ["Row", "Data", "Whole trials", "Pruned", "Searching", "A run", "Parameters", "Memory"]
    foldable = ["Data", "Whole trials", "Pruned", "Searching"] if all(row[2] == MISSING for row in rows) else ["Data"]
    return Table(f"{file_stem(experiment)}-compute", caption, header, rows, title="Compute", foldable=foldable)
