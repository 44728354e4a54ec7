"""An experiment's tables: its differences from the baseline, what tuning selected, and its cost.

The main table, which holds the scores, is built in `scores.py`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple

from czsl.errors import InputError
from czsl.labels import MISSING, shown
from czsl.protocol.gain import LEVEL, POWER
from czsl.report.tables.numbers import (
    Numbers,
    cell_text,
    duration_cell,
    exact,
    interval_cell,
    numbers,
    published_values,
)
from czsl.report.tables.scores import scores_table
from czsl.report.tables.table import Table
from czsl.report.tables.terms import coverage, data_for_readers, file_stem
from czsl.storage.experiment import Cell, Contrast, Experiment
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params


def experiment_tables(experiment: Experiment, metrics: Sequence[str] | None = None) -> list[Table]:
    tables = [
        scores_table(experiment, metrics or experiment.metrics),
        _differences(experiment),
        _own_differences(experiment),
        _overall(experiment),
        _selected(experiment),
        _compute(experiment),
    ]
    return [table for table in tables if table.rows]


def long_form(experiments: Sequence[Experiment]) -> list[list[object]]:
    """Returns a header, and a row of unrounded numbers for each cell and metric, for further analysis."""
    header = (
        "experiment data row method selection scored_on marks metric mean sd n published difference low high "
        "published_sd"
    )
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
                published, published_sd = published_values(cell.published.get(metric)).values()
                rows.append([*description, metric, *astuple(exact(score)), published, *difference, published_sd])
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
                rows.append([*description, ", ".join(cell.marks), metric, *astuple(exact(score))])
    return rows


def _place_header(experiment: Experiment) -> list[str]:
    return ["Method", "Dataset"] if len(experiment.columns) > 1 else ["Method"]


def _place(experiment: Experiment, cell: Cell) -> list[str]:
    return [cell.label, cell.column] if len(experiment.columns) > 1 else [cell.label]


def _differences(experiment: Experiment) -> Table:
    rows = []
    contrasts = []
    for cell in experiment.cells:
        if cell.contrast:
            rows.append([*_place(experiment, cell), *_judgement(cell.contrast, experiment)])
            contrasts.append(cell.contrast)
    header = [*_place_header(experiment), *_judgement_header(experiment)]
    caption = (
        f"Paired differences from the baseline in {experiment.objective}, {data_for_readers(experiment)}, "
        f"{_describe_intervals(contrasts, experiment)}."
    )
    undecided = [contrast.verdict(experiment.objective) == "not significant" for contrast in contrasts]
    if any(undecided) and experiment.independent_repeats:
        unit = "runs" if experiment.orders == 1 else "class orders"
        header += ["Detectable", f"{unit.capitalize()} needed"]
        caption += (
            f" A true difference of the detectable size would be found {POWER:.0%} of the time. The last column "
            f"estimates how many {unit} would make the measured difference significant, with a dash if 100 would not."
        )
        for row, contrast, is_undecided in zip(rows, contrasts, undecided, strict=True):
            if is_undecided:
                row.append(numbers(f"{contrast.detectable:.1f}", {"": contrast.detectable}))
                row.append(str(contrast.repeats_needed or MISSING))
            else:
                row += ["", ""]
    name = f"{file_stem(experiment)}-differences"
    return Table(name, caption, header, rows, notes=[coverage(experiment)], title="Differences")


def _own_differences(experiment: Experiment) -> Table:
    rows = []
    for cell in experiment.cells:
        for metric, contrast in cell.own_contrasts.items():
            difference = numbers(f"{contrast.mean:+.3g}", {"": contrast.mean})
            interval = interval_cell(contrast.low, contrast.high, ".3g")
            judgement = [contrast.baseline, difference, interval, contrast.verdict(metric)]
            rows.append([*_place(experiment, cell), metric, *judgement])
    caption = (
        f"Paired differences from the baseline, {data_for_readers(experiment)}, with {LEVEL:.0%} confidence intervals "
        "and Holm's correction within each metric."
    )
    header = [*_place_header(experiment), "Metric", "Baseline", "Difference", "Interval", "Verdict"]
    name = f"{file_stem(experiment)}-own"
    return Table(name, caption, header, rows, title="Differences in your own metrics")


def _overall(experiment: Experiment) -> Table:
    rows = []
    for overall in experiment.overall:
        tested = [
            cell.contrast.verdict(experiment.objective)
            for cell in experiment.cells
            if cell.label == overall.label and cell.column in overall.columns and cell.contrast
            if cell.contrast.low is not None
        ]
        counts = [len(tested), tested.count("better"), tested.count("worse")]
        rows.append([overall.label, *_judgement(overall.contrast, experiment), *map(str, counts)])
    intervals = _describe_intervals([overall.contrast for overall in experiment.overall], experiment)
    caption = (
        f"Differences from the baseline in {experiment.objective}, averaged over the datasets, "
        f"{data_for_readers(experiment)}, {intervals}. The last three columns count datasets."
    )
    header = ["Method", *_judgement_header(experiment), "Tested", "Better", "Worse"]
    notes = ["These intervals hold for these datasets, and say nothing about other datasets."]
    return Table(f"{file_stem(experiment)}-overall", caption, header, rows, notes=notes, title="Over the datasets")


def _judgement_header(experiment: Experiment) -> list[str]:
    header = ["Baseline", "Difference", "Interval", "Verdict"]
    if experiment.margin:
        header.append(f"No worse by more than {experiment.margin:g}")
    return header


def _judgement(contrast: Contrast, experiment: Experiment) -> list[str]:
    is_tested = contrast.low is not None
    verdict = contrast.verdict(experiment.objective) if is_tested else "not tested"
    difference = numbers(f"{contrast.mean:+.1f}", {"": contrast.mean})
    cells = [contrast.baseline, difference, interval_cell(contrast.low, contrast.high), verdict]
    if experiment.margin and not is_tested:
        cells.append("not tested")
    elif experiment.margin:
        cells.append("yes" if contrast.no_worse_than(experiment.margin, experiment.objective) else "not shown")
    return cells


def _describe_intervals(contrasts: Sequence[Contrast], experiment: Experiment) -> str:
    description = f"with {LEVEL:.0%} confidence intervals"
    # A part of an experiment may show one difference, whose interval was widened for the differences left out.
    levels = [contrast.level or LEVEL for contrast in contrasts if contrast.low is not None]
    if len(levels) > 1 or any(round(level, 9) > LEVEL for level in levels):
        correction = "Bonferroni" if experiment.margin else "Holm"
        description += f" and {correction}'s correction for multiple comparisons"
    return description


def _selected(experiment: Experiment) -> Table:
    rows = {}  # repeats of a cell that share a search get one row
    for cell in experiment.cells:
        for repeat in cell.repeats:
            if repeat.study:
                study_id = repeat.study.rpartition("-")[2]
                picked = _picked(repeat.picked, _defaults(experiment, repeat.study))
                offsets = offsets_cell(repeat.recipe.applied_offset)
                rows[cell.column, cell.label, study_id] = [*_place(experiment, cell), study_id, picked, offsets]
    return Table(
        name=f"{file_stem(experiment)}-picks",
        caption="The hyperparameters that each search selected on validation images, and the seen offset of each task.",
        header=[*_place_header(experiment), "Search", "Selected", "Seen offset"],
        rows=list(rows.values()),
        title="Selected hyperparameters",
    )


def _defaults(experiment: Experiment, study: str) -> Params | None:
    """Returns the defaults of the hyperparameters that a study searched, or None if the study was removed."""
    with suppress(OSError, InputError):
        return StoredStudy(experiment.out / "studies" / study).spec.defaults
    return None


def _picked(picked: Params, defaults: Params | None) -> Numbers:
    """Lists the selected values, and marks each value that is just the default."""
    unchanged = [name for name, value in picked.items() if defaults and defaults.get(name) == value]
    only_defaults = len(unchanged) == len(picked)
    words = []
    for name, value in picked.items():
        mark = " (default)" if name in unchanged and not only_defaults else ""
        words.append(f"{name}={shown(value)}{mark}")
    text = ", ".join(words)
    if only_defaults:
        text += " (all defaults)"
    return numbers(text, {"all defaults": None if defaults is None else int(only_defaults), **picked})


def offsets_cell(applied: float | tuple[float, ...]) -> Numbers:
    """Lists the seen offset of each task, or the one offset that all tasks share."""
    if not isinstance(applied, tuple):
        return numbers(shown(applied), {"": applied})
    by_task = {f"task {task}": offset for task, offset in enumerate(applied, start=1)}
    return numbers(", ".join(shown(offset) for offset in applied), by_task)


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
            search_costs = [str(complete), str(pruned), duration_cell(seconds)]
        else:
            search_costs = [MISSING] * 3
        run_time = cell.metrics.get("seconds")
        sizes = [cell_text(name, cell.metrics.get(name)) for name in ("parameters", "memory")]
        run_costs = [duration_cell(run_time.mean) if run_time else MISSING, *sizes]
        rows.append([*_place(experiment, cell), *search_costs, *run_costs])
    caption = "The cost of each method. Memory is what a method stores between tasks, counted in feature vectors."
    if any_searched:
        caption += " The trials and the tuning time are summed over all of a method's searches."
    of_searches = ["Trials finished", "Trials pruned", "Tuning time"]
    header = [*_place_header(experiment), *of_searches, "Time of a run", "Parameters", "Memory"]
    name = f"{file_stem(experiment)}-compute"
    foldable = [] if any_searched else of_searches
    return Table(name, caption, header, rows, title="Compute", foldable=foldable)
