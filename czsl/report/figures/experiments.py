"""An experiment's figures: its differences with their intervals, and its curves."""

import textwrap
from collections.abc import Iterator, Sequence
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

MOST_DIFFERENCES, MOST_CURVES = 60, 20  # in one plot; the table has them all
Columns = dict[str, list[Cell]]


def experiment_pictures(experiment: Experiment) -> Iterator[Picture]:
    """A figure of one point is left out."""
    scored = {title: [cell for cell in cells if cell.metrics] for title, cells in experiment.columns.items()}
    scored = {title: cells for title, cells in scored.items() if cells}
    cells = [cell for own in scored.values() for cell in own]
    several_tasks = {
        title: kept for title, own in scored.items() if (kept := [x for x in own if len(x.harmonic[0]) > 1])
    }
    if len({cell.point[1] for cell in cells if cell.point and cell.metrics[experiment.objective]}) > 1:
        yield (_along_each_key if experiment.curve == EACH_VARIED else _along_field)(experiment, scored)
    elif several_tasks and experiment.curve in ("task", "running"):
        yield _harmonic_by_task(experiment, several_tasks)
    if several_tasks and len(_styles(experiment)) <= MOST_CURVES:
        with suppress(DamagedError):
            yield _by_task(experiment, several_tasks)
    if len(compared := [cell for cell in experiment.cells if cell.contrast]) > 1:
        yield _differences(experiment, compared[:MOST_DIFFERENCES])
    budgets = {(cell.column, cell.label): _best_so_far(experiment, cell) for cell in cells}
    if budgets := {place: curves for place, curves in budgets.items() if curves and len(curves[0]) > 1}:
        yield _by_budget(experiment, budgets)


def _picture(experiment: Experiment, kind: str, caption: str, figure: Any, lines: dict[str, Any]) -> Picture:
    if any(lines):
        legend_below(figure, [*lines.values()], [*lines], min(int(figure.get_figwidth() / 1.6), len(lines)))
    subject = protocol_of(experiment, "val" if kind == "budget" else None)
    return Picture(f"{kind}-{file_stem(experiment)}", caption, figure, subject)


def _styles(experiment: Experiment) -> dict[str, dict[str, Any]]:
    methods = {cell.label: str(cell.method) for cell in experiment.cells if cell.metrics}
    return dict(zip(methods, line_styles([*methods.values()]), strict=True))


def _by_task(experiment: Experiment, columns: Columns) -> Picture:
    (figure, plots), styles, lines = panels(len(CURVES) * len(columns)), _styles(experiment), {}
    for number, (title, cells) in enumerate(columns.items()):
        results = {cell.label: experiment.results(cell) for cell in cells}
        for axes, (curve, name) in zip(plots[len(CURVES) * number :], CURVES.items(), strict=False):
            for label, runs in results.items():
                lines[label] = mean_curve(axes, [run.curves[curve] for run in runs], label, styles[label])
            axes.set(title=f"{title}: {name.lower()}", xlabel="After task", ylabel="Accuracy (%)")
    return _picture(experiment, "accuracy", f"Accuracy by task. {_band(experiment)}", figure, lines)


def _best_so_far(experiment: Experiment, cell: Cell) -> list[np.ndarray]:
    """Each search's best score after each trial. A search that ended early keeps its last."""
    searches = [
        [trial.outcome.metrics[experiment.objective] if trial.state == "complete" else np.nan for trial in trials]
        for trials in experiment.searches(cell)
    ]
    longest = max(map(len, searches), default=0)
    return [np.fmax.accumulate([*scores, *[np.nan] * (longest - len(scores))]) for scores in searches]


def _by_budget(experiment: Experiment, budgets: dict[tuple[str, str], list[np.ndarray]]) -> Picture:
    titles, styles, lines = [*dict.fromkeys(title for title, _ in budgets)], _styles(experiment), {}
    figure, plots = panels(len(titles))
    for (title, label), curves in budgets.items():
        lines[label] = mean_curve(axes := plots[titles.index(title)], curves, label, styles[label])
        axes.set(title=title, xlabel="Trials", ylabel=f"Best validation {experiment.objective} (%)")
    caption = (
        "Score against tuning budget: the best validation score so far, which noise biases upwards. A band is one "
        "standard deviation over the searches."
    )
    return _picture(experiment, "budget", caption, figure, lines)


def _differences(experiment: Experiment, cells: Sequence[Cell]) -> Picture:
    (figure, (axes,)), styles = panels(1), _styles(experiment)
    figure.set_size_inches(2 * PANEL[0], 0.9 + 0.26 * len(cells))
    several, baselines = len({cell.column for cell in cells}) > 1, dict[str, None]()
    for place, cell in enumerate(cells):
        assert cell.contrast
        contrast, baselines[cell.contrast.baseline] = cell.contrast, None
        colour = styles[cell.label]["color"]
        if contrast.low is not None:
            axes.plot([contrast.low, contrast.high], [place, place], color=colour, label="interval")
        inside = colour if contrast.distinguishable else "white"
        axes.plot(contrast.mean, place, "o", color=colour, markerfacecolor=inside, label="difference")
    labels = [f"{cell.column}: {cell.label}" if several else cell.label for cell in cells]
    axes.set_yticks(range(len(cells)), [textwrap.shorten(label, 60, placeholder="…") for label in labels])
    axes.axvline(0, color="grey", linewidth=0.8, zorder=0)
    against = textwrap.shorten(next(iter(baselines)), 40, placeholder="…") if len(baselines) == 1 else "the baseline"
    axes.set(
        xlabel=f"{experiment.stage.title()} {experiment.objective} minus that of {against}",
        ylim=(len(cells) - 0.5, -0.5),
    )
    caption = f"Paired differences and their intervals. An open dot is not significant. {coverage(experiment)}"
    return _picture(experiment, "differences", caption, figure, {})


def _along_field(experiment: Experiment, columns: Columns) -> Picture:
    (figure, plots), lines = panels(len(columns)), {}
    methods = {cell.point[0]: str(cell.method) for cells in columns.values() for cell in cells if cell.point}
    styles = dict(zip(methods, line_styles([*methods.values()]), strict=True))
    for axes, (title, cells) in zip(plots, columns.items(), strict=True):
        curves: dict[str, list[tuple[float, float, float]]] = {}
        for cell in cells:
            if cell.point and (found := cell.metrics[experiment.objective]):
                curves.setdefault(cell.point[0], []).append((cell.point[1], found.mean, found.std or 0))
        for name, points in curves.items():
            places, means, deviations = np.array(sorted(points)).T
            lines[name] = banded(axes, places, means, deviations, name, styles[name])
        _mark_values(axes, sorted({point[0] for points in curves.values() for point in points}))
        axes.set(title=title, xlabel=experiment.curve, ylabel=f"{experiment.stage.title()} {experiment.objective} (%)")
    return _picture(experiment, "curve", f"{experiment.title}. {_band(experiment)}", figure, lines)


def _along_each_key(experiment: Experiment, columns: Columns) -> Picture:
    """Draws a panel for each key that was varied alone. The panels share their vertical axis."""
    curves: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for title, cells in columns.items():
        for cell in cells:
            if cell.point and (found := cell.metrics[experiment.objective]):
                key, value = cell.point
                curves.setdefault((title, key), []).append((value, found.mean, found.std or 0))
    figure, plots = panels(len(curves), sharey=True)
    lines = {}
    for axes, ((title, key), points) in zip(plots, curves.items(), strict=True):
        first = columns[title][0]
        places, means, deviations = np.array(sorted(points)).T
        banded(axes, places, means, deviations, key, line_styles([str(first.method)])[0])
        if not first.point and (unchanged := first.metrics[experiment.objective]):
            lines[first.label] = axes.axhline(unchanged.mean, color="grey", linestyle="--", linewidth=0.8)
        _mark_values(axes, places.tolist())
        axes.set(title=title, xlabel=key, ylabel=f"{experiment.stage.title()} {experiment.objective} (%)")
    return _picture(experiment, "curve", f"{experiment.title}. {_band(experiment)}", figure, lines)


def _harmonic_by_task(experiment: Experiment, columns: Columns) -> Picture:
    (figure, plots), styles, lines = panels(len(columns)), _styles(experiment), {}
    for axes, (title, cells) in zip(plots, columns.items(), strict=True):
        for cell in cells:
            values = np.array(cell.harmonic)
            if experiment.curve == "running":
                values = values.cumsum(axis=1) / (np.arange(values.shape[1]) + 1)
            lines[cell.label] = mean_curve(axes, values, cell.label, styles[cell.label])
        measure = "Mean of H so far (%)" if experiment.curve == "running" else "Harmonic mean H (%)"
        axes.set(title=title, xlabel="After task", ylabel=measure)
    return _picture(experiment, "curve", f"{experiment.title}. {_band(experiment)}", figure, lines)


def _band(experiment: Experiment) -> str:
    return f"A band is one standard deviation over the runs. {coverage(experiment, 'A band', images=False)}"


def _mark_values(axes: Any, values: Sequence[float]) -> None:
    positive = [value for value in values if value > 0]
    if positive and values[0] >= 0 and positive[-1] >= 30 * positive[0] and len(values) > 2:
        plain_log_scale(axes, positive[-1] / positive[0])
        if values[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0])
            axes.set_xlim(-0.2 * positive[0], 1.5 * positive[-1])
    if len(values) <= 8:
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
