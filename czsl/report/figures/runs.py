"""Figures of final runs. Runs that were scored on the same images are drawn in the same figure."""

from collections.abc import Iterator, Sequence
from typing import Any

from czsl.files import safe_name
from czsl.hashing import digest
from czsl.protocol.calibration import seen_unseen_curve
from czsl.report.entries import Entry, column_titles
from czsl.report.figures.drawing import Picture, legend_below, line_styles, mean_curve, panels

CURVES = {"seen": "Seen classes", "unseen": "Unseen classes", "harmonic": "Harmonic mean"}


def run_pictures(entries: Sequence[Entry]) -> Iterator[Picture]:
    titles = column_titles(entries)
    groups: dict[Any, list[Entry]] = {}
    for entry in entries:
        if not entry.runs[0].curves["seen"]:
            continue
        # Validation on a prefix of the stream has its own tasks, so validation runs are also grouped by `select_on`.
        select_on = entry.protocol.select_on if entry.stage == "val" else False
        key = (entry.comparability_key, entry.stage, select_on)
        groups.setdefault(key, []).append(entry)

    for key in sorted(groups, key=lambda key: titles[key[0]]):
        group = groups[key]
        first = group[0]
        images = "validation" if first.stage == "val" else "test"
        title = f"{titles[first.comparability_key]}, {first.protocol.setting}, on {images} images"
        readable_name = safe_name(f"{first.source.dataset}-{first.protocol.setting}-{first.stage}")
        name = f"{readable_name}-{digest(str(key))[:6]}"
        if len(first.runs[0].curves["seen"]) > 1:
            yield _by_task(f"accuracy-{name}", title, group)
        if any(entry.evaluation for entry in group):
            yield _seen_unseen(f"seen-unseen-{name}", title, group)


def _by_task(name: str, title: str, entries: Sequence[Entry]) -> Picture:
    figure, plots = panels(len(CURVES), sharey=True)
    for axes, (curve, heading) in zip(plots, CURVES.items(), strict=True):
        for entry, style in zip(entries, _styles(entries), strict=True):
            mean_curve(axes, [run.curves[curve] for run in entry.runs], _label(entry), style)
        axes.set(title=heading, xlabel="After task", ylabel="Accuracy (%)", ylim=(0, 100))
    legend_below(figure, plots[0].lines, [_label(entry) for entry in entries])
    caption = "The accuracy after each task."
    if any(len(entry.runs) > 1 for entry in entries):
        caption += " A band is one standard deviation over seeds."
    return Picture(name, caption, figure, title)


def _styles(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return line_styles([entry.runs[0].recipe.method.name for entry in entries])


def _seen_unseen(name: str, title: str, entries: Sequence[Entry]) -> Picture:
    figure, (axes,) = panels(1)
    handles = []
    labels = []
    for entry, style in zip(entries, _styles(entries), strict=True):
        if not entry.evaluation:
            continue
        task = (entry.evaluation.schedule.scored - 1) // 2  # the middle of the scored tasks
        curve = seen_unseen_curve(entry.evaluation, task)
        (line,) = axes.plot(100 * curve.unseen, 100 * curve.seen, label=_label(entry), **style)
        accuracies = entry.runs[0].curves
        axes.scatter(accuracies["unseen"][task], accuracies["seen"][task], color=line.get_color(), zorder=3)
        handles.append(line)
        labels.append(_label(entry))
    axes.set(xlabel="Unseen accuracy (%)", ylabel="Seen accuracy (%)", xlim=(0, None), ylim=(0, None))
    legend_below(figure, handles, labels)
    caption = (
        f"How the seen offset trades seen accuracy against unseen accuracy, after task {task + 1} of the first run. "
        "A dot marks the offset that was used."
    )
    return Picture(name, caption, figure, f"{title}, after task {task + 1}")


def _label(entry: Entry) -> str:
    return f"{entry.label}: {entry.selection} ({', '.join(entry.marks)})"
