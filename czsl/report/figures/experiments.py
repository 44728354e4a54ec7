"""An experiment's figures: its differences with their intervals, and its curves."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from czsl.errors import DamagedError
from czsl.report.figures.drawing import (
    PANEL,
    Picture,
    banded,
    legend_below,
    line_styles,
    mean_curve,
    panels,
    plain_log_scale,
)
from czsl.report.figures.runs import CURVES
from czsl.report.tables.experiments import file_stem
from czsl.report.tables.terms import coverage, protocol_of
from czsl.storage.experiment import EACH_VARIED, Cell, Experiment

# The limits for one plot. The tables show all rows.
MOST_DIFFERENCES = 60
MOST_CURVES = 20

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
        columns_that_fit = int(figure.get_figwidth() / 1.6)
        legend_below(figure, list(lines.values()), list(lines), columns=min(columns_that_fit, len(lines)))
    subject = protocol_of(experiment, "val" if kind == "budget" else None)
    return Picture(f"{kind}-{file_stem(experiment)}", caption, figure, subject)


def _styles(experiment: Experiment) -> dict[str, dict[str, Any]]:
    """Returns the line style of each row that has scores, by the row's label."""
    methods = {cell.label: str(cell.method) for cell in experiment.cells if cell.metrics}
    styles = line_styles(list(methods.values()))
    return dict(zip(methods, styles, strict=True))


def _by_task(experiment: Experiment, columns: Columns) -> Picture:
    figure, plots = panels(len(CURVES) * len(columns))
    styles = _styles(experiment)
    lines = {}
    unused_plots = iter(plots)
    for title, cells in columns.items():
        results = {cell.label: experiment.results(cell) for cell in cells}
        for curve, name in CURVES.items():
            axes = next(unused_plots)
            for label, runs in results.items():
                lines[label] = mean_curve(axes, [run.curves[curve] for run in runs], label, styles[label])
            axes.set(title=f"{title}: {name.lower()}", xlabel="After task", ylabel="Accuracy (%)")
    return _picture(experiment, "accuracy", f"Accuracy by task. {_band(experiment)}", figure, lines)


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
        axes.set(title=title, xlabel="Trials", ylabel=f"Best validation {experiment.objective} (%)")
    caption = (
        "Score against tuning budget: the best validation score so far, which noise biases upwards. A band is one "
        "standard deviation over the searches."
    )
    return _picture(experiment, "budget", caption, figure, lines)


def _differences(experiment: Experiment, cells: Sequence[Cell]) -> Picture:
    figure, (axes,) = panels(1)
    styles = _styles(experiment)
    figure.set_size_inches(2 * PANEL[0], 0.9 + 0.26 * len(cells))
    baselines = set()
    for place, cell in enumerate(cells):
        contrast = cell.contrast
        assert contrast
        baselines.add(contrast.baseline)
        colour = styles[cell.label]["color"]
        if contrast.low is not None:
            axes.plot([contrast.low, contrast.high], [place, place], color=colour, label="interval")
        inside = colour if contrast.distinguishable else "white"
        axes.plot(contrast.mean, place, "o", color=colour, markerfacecolor=inside, label="difference")
    several_columns = len({cell.column for cell in cells}) > 1
    labels = [f"{cell.column}: {cell.label}" if several_columns else cell.label for cell in cells]
    axes.set_yticks(range(len(cells)), [textwrap.shorten(label, 60, placeholder="…") for label in labels])
    axes.axvline(0, color="grey", linewidth=0.8, zorder=0)
    against = textwrap.shorten(baselines.pop(), 40, placeholder="…") if len(baselines) == 1 else "the baseline"
    axes.set(
        xlabel=f"{experiment.stage.title()} {experiment.objective} minus that of {against}",
        ylim=(len(cells) - 0.5, -0.5),
    )
    caption = f"Paired differences and their intervals. An open dot is not significant. {coverage(experiment)}"
    return _picture(experiment, "differences", caption, figure, lines={})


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
        axes.set(title=title, xlabel=experiment.curve, ylabel=f"{experiment.stage.title()} {experiment.objective} (%)")
    return _picture(experiment, "curve", f"{experiment.title}. {_band(experiment)}", figure, lines)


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
        axes.set(title=title, xlabel=key, ylabel=f"{experiment.stage.title()} {experiment.objective} (%)")
    return _picture(experiment, "curve", f"{experiment.title}. {_band(experiment)}", figure, lines)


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
        axes.set(title=title, xlabel="After task", ylabel=measure)
    return _picture(experiment, "curve", f"{experiment.title}. {_band(experiment)}", figure, lines)


def _band(experiment: Experiment) -> str:
    return f"A band is one standard deviation over the runs. {coverage(experiment, 'A band', images=False)}"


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
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
