"""Figures of final runs: those on the same images share one."""

from collections.abc import Iterator, Sequence
from typing import Any

from czsl.files import safe_name
from czsl.hashing import digest
from czsl.protocol.calibration import seen_unseen_curve
from czsl.report.entries import Entry, column_titles
from czsl.report.figures.drawing import Picture, legend_below, line_styles, mean_curve, panels

CURVES = {"seen": "Seen classes", "unseen": "Unseen classes", "harmonic": "Harmonic mean"}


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
        if len(first.runs[0].curves["seen"]) > 1:
            yield _by_task(f"accuracy-{name}", title, group)
        if any(entry.evaluation for entry in group):
            yield _seen_unseen(f"seen-unseen-{name}", title, group)


def _by_task(name: str, title: str, entries: Sequence[Entry]) -> Picture:
    figure, plots = panels(len(CURVES), sharey=True)
    for axes, (curve, heading) in zip(plots, CURVES.items(), strict=True):
        for entry, style in zip(entries, _styles(entries), strict=True):
            mean_curve(axes, [run.curves[curve] for run in entry.runs], _label(entry), style)
        axes.set(title=heading, xlabel="After task")
    plots[0].set(ylabel="Accuracy (%)", ylim=(0, 100))
    legend_below(figure, plots[0].lines, list(map(_label, entries)))
    band = " A band is one standard deviation over seeds." if any(len(entry.runs) > 1 for entry in entries) else ""
    return Picture(name, f"Accuracy by task.{band}", figure, title)


def _styles(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return line_styles([entry.runs[0].recipe.method.name for entry in entries])


def _seen_unseen(name: str, title: str, entries: Sequence[Entry]) -> Picture:
    figure, (axes,) = panels(1)
    handles, labels = [], []
    for entry, style in zip(entries, _styles(entries), strict=True):
        if entry.evaluation:
            task, curves = (entry.evaluation.schedule.scored - 1) // 2, entry.runs[0].curves
            curve = seen_unseen_curve(entry.evaluation, task)
            handles += axes.plot(100 * curve.unseen, 100 * curve.seen, label=_label(entry), **style)
            axes.scatter(curves["unseen"][task], curves["seen"][task], color=handles[-1].get_color(), zorder=3)
            labels.append(_label(entry))
    axes.set(xlabel="Unseen accuracy (%)", ylabel="Seen accuracy (%)", xlim=(0, None), ylim=(0, None))
    legend_below(figure, handles, labels)
    caption = f"The seen-unseen curve after task {task + 1}, first seed. A dot marks the offset in use."
    return Picture(name, caption, figure, f"{title}, after task {task + 1}")


def _label(entry: Entry) -> str:
    return f"{entry.label}: {entry.selection} ({', '.join(entry.marks)})"
