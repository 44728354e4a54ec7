"""Figures of final runs: those on the same images share one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from czsl.files import safe_name
from czsl.hashing import digest
from czsl.protocol.calibration import seen_unseen_curve
from czsl.report.entries import Entry, column_titles
from czsl.report.figures.drawing import Picture, legend_below, line_style, panels, whole_numbers


def run_pictures(entries: Sequence[Entry]) -> Iterator[Picture]:
    titles, groups = column_titles(entries), dict[Any, list[Entry]]()
    for entry in (
        entry for entry in entries if entry.runs[0].curves["seen"]
    ):  # validation on a prefix has tasks of its own
        groups.setdefault(
            (entry.comparability_key, entry.stage, entry.stage == "val" and entry.protocol.select_on), []
        ).append(entry)
    for key, group in sorted(groups.items(), key=lambda item: titles[item[1][0].comparability_key]):
        first = group[0]
        images = "validation" if first.stage == "val" else "test"
        title = f"{titles[first.comparability_key]}, {first.protocol.setting}, on {images} images"
        name = safe_name(f"{first.source.dataset}-{first.protocol.setting}-{first.stage}") + f"-{digest(str(key))[:6]}"
        if first.protocol.task_count > 1:
            yield _by_task(f"accuracy-{name}", title, group)
        if any(entry.evaluation for entry in group):
            yield _seen_unseen(f"seen-unseen-{name}", title, group)


def _by_task(name: str, title: str, entries: Sequence[Entry]) -> Picture:
    figure, plots = panels(3, sharey=True)
    for axes, curve in zip(plots, ("seen", "unseen", "harmonic"), strict=True):
        for number, entry in enumerate(entries):
            values = np.array([run.curves[curve] for run in entry.runs])
            tasks, mean = np.arange(values.shape[1]) + 1, values.mean(axis=0)
            (line,) = axes.plot(tasks, mean, marker=".", **line_style(number))
            if len(values) > 1:
                deviation = values.std(axis=0, ddof=1)
                axes.fill_between(tasks, mean - deviation, mean + deviation, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(title={"harmonic": "Harmonic mean"}.get(curve, f"{curve.title()} classes"), xlabel="After task")
        whole_numbers(axes)
    plots[0].set(ylabel="Accuracy (%)", ylim=(0, 100))
    legend_below(figure, plots[0].lines, list(map(_label, entries)))
    band = " A band is one standard deviation over seeds." if any(len(entry.runs) > 1 for entry in entries) else ""
    return Picture(name, f"Accuracy by task: {title}.{band}", figure)


def _seen_unseen(name: str, title: str, entries: Sequence[Entry]) -> Picture:
    figure, (axes,) = panels(1)
    handles, labels = [], []
    for number, entry in enumerate(entries):
        if entry.evaluation:
            task, curves = (entry.evaluation.schedule.scored - 1) // 2, entry.runs[0].curves
            curve = seen_unseen_curve(entry.evaluation, task)
            handles += axes.plot(100 * curve.unseen, 100 * curve.seen, **line_style(number))
            axes.scatter(curves["unseen"][task], curves["seen"][task], color=handles[-1].get_color(), zorder=3)
            labels.append(_label(entry))
    axes.set(xlabel="Unseen accuracy (%)", ylabel="Seen accuracy (%)", xlim=(0, None), ylim=(0, None))
    legend_below(figure, handles, labels)
    caption = f"The seen-unseen curve: {title}, after task {task + 1}, first seed. A dot marks the offset in use."
    return Picture(name, caption, figure)


def _label(entry: Entry) -> str:
    return f"{entry.label}: {entry.selection} ({', '.join(entry.marks)})"
