"""An experiment's figures: its differences with their intervals, and its curves."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from czsl.errors import DamagedError
from czsl.report.figures.drawing import (
    COLUMN,
    Picture,
    banded,
    legend_below,
    line_styles,
    mean_curve,
    name_panel,
    name_ticks,
    panels,
    plain_log_scale,
    wrapped,
)
from czsl.report.figures.runs import CURVES
from czsl.report.tables.terms import data_for_readers, dataset_title, file_stem
from czsl.storage.experiment import EACH_VARIED, Cell, Contrast, Experiment

# The limits for one plot. The tables show all rows.
MOST_DIFFERENCES = 60
MOST_CURVES = 20
_BAND = "A line is the mean over the runs, and its band is one standard deviation."

Columns = dict[str, list[Cell]]  # the cells of each column, by the column's title


def experiment_pictures(experiment: Experiment) -> Iterator[Picture]:
    """Yields an experiment's figures. A figure that would show only one point is left out."""
    scored = _cells_where(experiment.columns, lambda cell: bool(cell.metrics))
    several_tasks = _cells_where(scored, lambda cell: len(cell.harmonic[0]) > 1)
    scored_cells = [cell for cells in scored.values() for cell in cells]

    varied_values = {cell.point[1] for cell in scored_cells if cell.point and cell.metrics[experiment.objective]}
    if len(varied_values) > 1:
        if experiment.curve == EACH_VARIED:
            yield _along_each_key(experiment, scored)
        else:
            yield _along_field(experiment, scored)
    elif several_tasks and experiment.curve in ("task", "running"):
        yield _harmonic_by_task(experiment, several_tasks)

    if several_tasks and len(_styles(experiment)) <= MOST_CURVES:
        with suppress(DamagedError):
            yield _by_task(experiment, several_tasks)

    compared = [cell for cell in experiment.cells if cell.contrast]
    if len(compared) > 1:
        yield _differences(experiment, compared[:MOST_DIFFERENCES])

    search_curves = {(cell.column, cell.label): _best_so_far(experiment, cell) for cell in scored_cells}
    several_trials = {place: curves for place, curves in search_curves.items() if curves and len(curves[0]) > 1}
    if several_trials:
        yield _by_budget(experiment, several_trials)


def _cells_where(columns: Columns, is_kept: Callable[[Cell], bool]) -> Columns:
    """Keeps the cells that pass `is_kept`, and drops the columns that become empty."""
    kept = {title: list(filter(is_kept, cells)) for title, cells in columns.items()}
    return {title: cells for title, cells in kept.items() if cells}


def _picture(experiment: Experiment, kind: str, caption: str, figure: Any, lines: dict[str, Any]) -> Picture:
    """Finishes a figure. `lines` holds the lines for the legend, by their labels."""
    if any(lines):
        legend_below(figure, list(lines.values()), list(lines))
    stage = "val" if kind == "budget" else experiment.stage
    subject = f"Scored {data_for_readers(experiment, stage)}"
    return Picture(f"{kind}-{file_stem(experiment)}", caption, figure, subject)


def _panel_title(experiment: Experiment, column: str) -> str:
    """Names a panel's dataset, unless there is only one dataset, which the top of the figure names."""
    return dataset_title(column) if len(experiment.columns) > 1 else ""


def _objective_label(experiment: Experiment) -> str:
    return f"{experiment.objective} (%)"


def _styles(experiment: Experiment) -> dict[str, dict[str, Any]]:
    """Returns the line style of each row that has scores, by the row's label."""
    methods = {cell.label: str(cell.method) for cell in experiment.cells if cell.metrics}
    styles = line_styles(list(methods.values()))
    return dict(zip(methods, styles, strict=True))


def _by_task(experiment: Experiment, columns: Columns) -> Picture:
    figure, plots = panels(len(CURVES) * len(columns), columns=len(CURVES) if len(columns) > 1 else 1, sharey="row")
    styles = _styles(experiment)
    lines = {}
    unused_plots = iter(plots)
    for title, cells in columns.items():
        results = {cell.label: experiment.results(cell) for cell in cells}
        for curve, name in CURVES.items():
            axes = next(unused_plots)
            for label, runs in results.items():
                lines[label] = mean_curve(axes, [run.curves[curve] for run in runs], label, styles[label])
            heading = f"{dataset_title(title)}: {name.lower()}" if len(columns) > 1 else name
            is_leftmost = axes.get_subplotspec().is_first_col()
            name_panel(axes, title=heading, x="After task", y="Accuracy (%)" if is_leftmost else "")
    return _picture(experiment, "accuracy", f"The accuracy after each task. {_BAND}", figure, lines)


def _best_so_far(experiment: Experiment, cell: Cell) -> list[np.ndarray]:
    """Returns a curve for each of a cell's searches: the best score after each trial.

    All curves have the same length. A search that ended early repeats its last value.
    """
    searches = experiment.searches(cell)
    longest = max((len(trials) for trials in searches), default=0)
    curves = []
    for trials in searches:
        scores = [
            trial.outcome.metrics[experiment.objective] if trial.state == "complete" else np.nan for trial in trials
        ]
        padding = [np.nan] * (longest - len(scores))
        curves.append(np.fmax.accumulate([*scores, *padding]))  # `fmax` skips NaN
    return curves


def _by_budget(experiment: Experiment, search_curves: dict[tuple[str, str], list[np.ndarray]]) -> Picture:
    titles = list(dict.fromkeys(title for title, _ in search_curves))
    styles = _styles(experiment)
    figure, plots = panels(len(titles))
    lines = {}
    for (title, label), curves in search_curves.items():
        axes = plots[titles.index(title)]
        lines[label] = mean_curve(axes, curves, label, styles[label])
        name_panel(axes, title=_panel_title(experiment, title), x="Trials", y=f"Best {_objective_label(experiment)}")
    caption = (
        "The best validation score after each trial of a search. The best of several noisy scores is too optimistic. "
        "A band is one standard deviation over the searches."
    )
    return _picture(experiment, "budget", caption, figure, lines)


def _differences(experiment: Experiment, cells: Sequence[Cell]) -> Picture:
    several_columns = len({cell.column for cell in cells}) > 1
    labels = [f"{dataset_title(cell.column)}: {cell.label}" if several_columns else cell.label for cell in cells]
    labels = [wrapped(label, 0.4 * COLUMN) for label in labels]
    most_lines = max(len(label.splitlines()) for label in labels)
    figure, (axes,) = panels(1)
    figure.set_figheight(0.7 + (0.1 + 0.12 * most_lines) * len(cells))
    baselines = set()
    dots = {}
    for place, cell in enumerate(cells):
        contrast = cell.contrast
        assert contrast
        baselines.add(contrast.baseline)
        if contrast.low is not None:
            axes.plot([contrast.low, contrast.high], [place, place], color="black", label="interval")
        kind, style = _dot(contrast)
        (dots[kind],) = axes.plot(contrast.mean, place, linestyle="none", label=kind, **style)
    axes.set_yticks(range(len(cells)), labels)
    axes.axvline(0, color="grey", linewidth=0.8, zorder=0)
    against = baselines.pop() if len(baselines) == 1 else "the baseline"
    axes.set(
        xlabel=wrapped(f"Difference in {experiment.objective} from {against} (points)", 0.5 * COLUMN),
        ylim=(len(cells) - 0.5, -0.5),
    )
    caption = "Each method's difference from its baseline. A line is the confidence interval of a tested difference."
    return _picture(experiment, "differences", caption, figure, dots)


def _dot(contrast: Contrast) -> tuple[str, dict[str, Any]]:
    """Returns the legend's words for a difference, and the style of its dot."""
    if contrast.low is None:
        return "not tested", {"marker": "x", "color": "0.45"}
    if contrast.distinguishable:
        return "significant", {"marker": "o", "color": "black"}
    return "not significant", {"marker": "o", "color": "black", "markerfacecolor": "white"}


def _along_field(experiment: Experiment, columns: Columns) -> Picture:
    """Draws the objective against the varied field, with a panel for each column."""
    figure, plots = panels(len(columns))
    lines = {}
    methods = {cell.point[0]: str(cell.method) for cells in columns.values() for cell in cells if cell.point}
    styles = dict(zip(methods, line_styles(list(methods.values())), strict=True))
    for axes, (title, cells) in zip(plots, columns.items(), strict=True):
        curves: dict[str, list[tuple[float, float, float]]] = {}
        for cell in cells:
            if not cell.point:
                continue
            name, value = cell.point
            if score := cell.metrics[experiment.objective]:
                curves.setdefault(name, []).append((value, score.mean, score.std or 0))
        for name, points in curves.items():
            places, means, deviations = np.array(sorted(points)).T
            lines[name] = banded(axes, places, means, deviations, name, styles[name])
        values = {value for points in curves.values() for value, _, _ in points}
        _set_x_scale_and_ticks(axes, sorted(values))
        name_panel(axes, title=_panel_title(experiment, title), x=str(experiment.curve), y=_objective_label(experiment))
    return _picture(experiment, "curve", f"{experiment.title}. {_BAND}", figure, lines)


def _along_each_key(experiment: Experiment, columns: Columns) -> Picture:
    """Draws a panel for each key that was varied alone. The panels share their vertical axis."""
    curves: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for title, cells in columns.items():
        for cell in cells:
            if not cell.point:
                continue
            key, value = cell.point
            if score := cell.metrics[experiment.objective]:
                curves.setdefault((title, key), []).append((value, score.mean, score.std or 0))
    figure, plots = panels(len(curves), sharey=True)
    lines = {}
    for axes, ((title, key), points) in zip(plots, curves.items(), strict=True):
        first = columns[title][0]
        places, means, deviations = np.array(sorted(points)).T
        (style,) = line_styles([str(first.method)])
        banded(axes, places, means, deviations, key, style)
        # If the first row varies no key, its score is drawn as a reference line.
        unvaried = None if first.point else first.metrics[experiment.objective]
        if unvaried:
            lines[first.label] = axes.axhline(unvaried.mean, color="grey", linestyle="--", linewidth=0.8)
        _set_x_scale_and_ticks(axes, places.tolist())
        name_panel(axes, title=_panel_title(experiment, title), x=key, y=_objective_label(experiment))
    return _picture(experiment, "curve", f"{experiment.title}. {_BAND}", figure, lines)


def _harmonic_by_task(experiment: Experiment, columns: Columns) -> Picture:
    figure, plots = panels(len(columns))
    styles = _styles(experiment)
    lines = {}
    for axes, (title, cells) in zip(plots, columns.items(), strict=True):
        for cell in cells:
            values = np.array(cell.harmonic)
            if experiment.curve == "running":
                tasks_so_far = np.arange(values.shape[1]) + 1
                values = values.cumsum(axis=1) / tasks_so_far
            lines[cell.label] = mean_curve(axes, values, cell.label, styles[cell.label])
        measure = "Mean of H so far (%)" if experiment.curve == "running" else "Harmonic mean H (%)"
        name_panel(axes, title=_panel_title(experiment, title), x="After task", y=measure)
    return _picture(experiment, "curve", f"{experiment.title}. {_BAND}", figure, lines)


def _set_x_scale_and_ticks(axes: Any, values: Sequence[float]) -> None:
    """Makes the x axis logarithmic if the sorted `values` span a wide range. If they are few, each gets a tick."""
    positive = [value for value in values if value > 0]
    spans_wide_range = bool(positive) and positive[-1] >= 30 * positive[0]
    if spans_wide_range and values[0] >= 0 and len(values) > 2:
        plain_log_scale(axes, positive[-1] / positive[0])
        if values[0] == 0:  # a logarithmic axis has no zero, so the axis is linear up to the next value
            axes.set_xscale("symlog", linthresh=positive[0])
            axes.set_xlim(-0.2 * positive[0], 1.5 * positive[-1])
    if len(values) <= 8:
        name_ticks(axes, values, [f"{value:g}" for value in values])
        axes.minorticks_off()
