"""An experiment's figures: its differences with their intervals, and its curves."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from czsl.report.figures.drawing import PANEL, Picture, legend_below, line_style, panels, plain_log_scale, whole_numbers
from czsl.report.tables.experiments import coverage, file_stem
from czsl.storage.experiment import Cell, Experiment

MOST_DIFFERENCES = 60  # in one plot; the table has them all


def experiment_pictures(experiment: Experiment) -> Iterator[Picture]:
    scored = {title: [cell for cell in cells if cell.metrics] for title, cells in experiment.columns.items()}
    scored = {title: cells for title, cells in scored.items() if cells}
    where = f"{experiment.title}, on {', '.join(scored)}"
    if (
        experiment.curve in ("task", "running")
        and scored
        and all(x.harmonic[0] for own in scored.values() for x in own)
    ):
        yield _by_task(experiment, scored, where)
    elif any(cell.point and cell.metrics[experiment.objective] for cells in scored.values() for cell in cells):
        yield _along_field(experiment, scored, where)
    if compared := [cell for cell in experiment.cells if cell.contrast]:
        yield _differences(experiment, compared[:MOST_DIFFERENCES], where)


def _differences(experiment: Experiment, cells: Sequence[Cell], where: str) -> Picture:
    figure, (axes,) = panels(1)
    figure.set_size_inches(2 * PANEL[0], 0.9 + 0.26 * len(cells))
    several, baselines = len({cell.column for cell in cells}) > 1, dict[str, None]()
    for place, cell in enumerate(cells):
        assert cell.contrast
        contrast, baselines[cell.contrast.baseline] = cell.contrast, None
        if contrast.low is not None:
            axes.plot([contrast.low, contrast.high], [place, place], color="C0")
        axes.plot(contrast.mean, place, "o", color="C0", markerfacecolor="C0" if contrast.distinguishable else "white")
    labels = [f"{cell.column}: {cell.label}" if several else cell.label for cell in cells]
    axes.set_yticks(range(len(cells)), [textwrap.shorten(label, 60, placeholder="…") for label in labels])
    axes.axvline(0, color="grey", linewidth=0.8, zorder=0)
    against = textwrap.shorten(next(iter(baselines)), 40, placeholder="…") if len(baselines) == 1 else "the baseline"
    axes.set(
        xlabel=f"{experiment.stage.title()} {experiment.objective} minus that of {against}",
        ylim=(len(cells) - 0.5, -0.5),
    )
    caption = f"{where}: paired differences and their intervals. An open dot is not significant. {coverage(experiment)}"
    return Picture(f"differences-{file_stem(experiment)}", caption, figure)


def _along_field(experiment: Experiment, columns: dict[str, list[Cell]], where: str) -> Picture:
    figure, plots = panels(len(columns))
    lines: dict[str, Any] = {}
    for axes, (title, cells) in zip(plots, columns.items(), strict=True):
        curves: dict[str, list[tuple[float, float, float]]] = {}
        for cell in cells:
            if cell.point and (found := cell.metrics[experiment.objective]):
                curves.setdefault(cell.point[0], []).append((cell.point[1], found.mean, found.std or 0))
        for name, points in curves.items():
            places, means, deviations = np.array(sorted(points)).T
            lines[name] = _banded(axes, places, means, deviations, [*lines, name].index(name))
        _mark_values(axes, sorted({point[0] for points in curves.values() for point in points}))
        axes.set(title=title, xlabel=experiment.curve, ylabel=f"{experiment.stage.title()} {experiment.objective} (%)")
    if any(lines):
        legend_below(figure, [*lines.values()], [*lines], min(3, len(lines)))
    return Picture(f"curve-{file_stem(experiment)}", f"{where}. {_band(experiment)}", figure)


def _by_task(experiment: Experiment, columns: dict[str, list[Cell]], where: str) -> Picture:
    figure, plots = panels(len(columns))
    lines: dict[str, Any] = {}
    for axes, (title, cells) in zip(plots, columns.items(), strict=True):
        for cell in cells:
            values = np.array(cell.harmonic)
            tasks = np.arange(values.shape[1]) + 1
            if experiment.curve == "running":
                values = values.cumsum(axis=1) / tasks
            deviations = values.std(axis=0, ddof=1) if len(values) > 1 else np.zeros(len(tasks))
            lines[cell.label] = _banded(
                axes, tasks, values.mean(axis=0), deviations, [*lines, cell.label].index(cell.label)
            )
        measure = "Mean of H so far (%)" if experiment.curve == "running" else "Harmonic mean H (%)"
        axes.set(title=title, xlabel="After task", ylabel=measure)
        whole_numbers(axes)
    legend_below(figure, [*lines.values()], [*lines], min(3, len(lines)))
    return Picture(f"curve-{file_stem(experiment)}", f"{where}. {_band(experiment)}", figure)


def _band(experiment: Experiment) -> str:
    return f"A band is one standard deviation over the runs. {coverage(experiment, 'A band', images=False)}"


def _banded(axes: Any, places: np.ndarray, means: np.ndarray, deviations: np.ndarray, number: int) -> Any:
    (line,) = axes.plot(places, means, marker=".", **line_style(number))
    axes.fill_between(places, means - deviations, means + deviations, color=line.get_color(), alpha=0.15, lw=0)
    return line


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
