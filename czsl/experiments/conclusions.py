"""What an experiment's runs show: each cell's scores, its difference from the baseline, and what a reader must know."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from czsl.experiments.design import Design, spelt
from czsl.experiments.layout import Slot
from czsl.protocol.gain import Difference, holm_levels, statistic
from czsl.studies.experiment import MEASURES, Cell, Contrast, Experiment, measured, sample_of
from czsl.training.result import Result

Runs = Sequence[Sequence[Result]]  # of one cell, by order and seed


def conclude(
    design: Design,
    slots: Sequence[Slot],
    cells: Sequence[Cell],
    runs: Sequence[Runs],
    folder: Path,
    notes: Sequence[str],
) -> Experiment:
    scheme, cells = design.scheme, [_scored(cell, own) for cell, own in zip(cells, runs, strict=True)]
    columns: dict[str, list[int]] = {}
    for number, cell in enumerate(cells):
        if not cell.lacks:
            columns.setdefault(cell.column, []).append(number)

    family: dict[int, tuple[str, Difference]] = {}
    for first, *others in columns.values():
        if cells[first].metrics.get(scheme.objective):
            baseline = sample_of(runs[first], scheme.objective)
            for number in (each for each in others if cells[each].metrics.get(scheme.objective)):
                family[number] = cells[first].label, sample_of(runs[number], scheme.objective) - baseline
    levels = holm_levels([difference for _, difference in family.values()])
    for (number, (label, difference)), level in zip(family.items(), levels, strict=True):
        cells[number] = replace(cells[number], contrast=_contrast(label, difference, level))

    remarks = [*design.notes, *_against_the_paper(design, slots), *notes]
    for numbers in columns.values():
        remarks += _unlike([(cells[number], runs[number][0][0]) for number in numbers if runs[number]])
        if cells[numbers[0]].error:
            remarks.append(f"The baseline failed on {cells[numbers[0]].column}, so nothing there has a difference.")
    if scheme.seeds == scheme.orders == 1:
        remarks.append("One seed cannot tell a difference from luck. Give --seeds 3 or more.")
    if design.tune_on and any("calibrated" in cell.marks for cell in cells):
        remarks.append(f"The seen offsets were solved for on {design.tune_on.label} too.")
    return Experiment(
        *(folder, design.name, design.title, scheme.on, scheme.objective, scheme.seeds, scheme.orders),
        *(design.metrics, design.curve, cells, [*dict.fromkeys(remarks)]),
    )


def _scored(cell: Cell, runs: Runs) -> Cell:
    if not (results := [result for order in runs for result in order]):
        return cell
    marks = dict.fromkeys(mark for result in results for mark in result.marks)
    metrics = {name: statistic([measured(result, name) for result in results]) for name in MEASURES}
    return replace(cell, marks=[*marks], metrics=metrics, harmonic=[result.curves["harmonic"] for result in results])


def _contrast(baseline: str, difference: Difference, level: float) -> Contrast:
    if difference.repeats < 2:
        return Contrast(baseline, difference.mean)
    gain = difference.interval(level)
    needed = None if gain.distinguishable else difference.repeats_needed(level)
    return Contrast(baseline, gain.mean, gain.low, gain.high, level, difference.detectable(level), needed)


def _unlike(column: Sequence[tuple[Cell, Result]]) -> Iterator[str]:
    """The ways in which the rows of one column did not meet on equal terms."""

    def some(mark: str) -> str | None:
        marked = [cell.label for cell, _ in column if mark in cell.marks]
        return _few(marked) if 0 < len(marked) < len(column) else None

    if labels := some("transductive"):
        yield f"Inductive and transductive methods are compared. These train on unseen classes' attributes: {labels}."
    if labels := some("calibrated"):
        yield f"Only some rows are calibrated, which alone can be worth many points: {labels}."
    kept = {cell.label: round(memory.mean) for cell, _ in column if (memory := cell.metrics["memory"])}
    if kept and max(kept.values()) > 1.1 * min(kept.values()):
        least, most = min(kept, key=lambda label: kept[label]), max(kept, key=lambda label: kept[label])
        yield (
            f"Memory is unequal on {column[0][0].column}: from {kept[least]:,} feature vectors' worth ({least}) to "
            f"{kept[most]:,} ({most})."
        )
    problems = {(run.recipe.data.fingerprint, replace(run.recipe.protocol, select_on="stream")) for _, run in column}
    if len(problems) > 1:
        yield "The rows differ in their data or protocol, so a difference is between problems, not only methods."


def _against_the_paper(design: Design, slots: Sequence[Slot]) -> Iterator[str]:
    if not design.paper:
        return
    run = [slot for slot in slots if slot.recipes]
    others = dict.fromkeys(slot.cell.column for slot in run if not slot.official)
    changed = {**design.typed.set, **design.typed.options}
    reasons = [f"the data of {', '.join(others)} is not the benchmark's official features"] if others else []
    if design.run.get("quick"):
        reasons.append("the budget is --quick")
    if changed:
        reasons.append(f"it ran with {spelt(changed)}")
    if design.scheme.trials or design.scheme.on == "val" or design.scheme.orders > 1:
        reasons.append("it was tuned, scored or ordered otherwise")
    if reasons:
        yield f"These figures are NOT comparable with those of {design.paper}: {'; '.join(reasons)}."
    else:
        yield f"The data and the budget are those of {design.paper}."


def _few(labels: Sequence[str], most: int = 6) -> str:
    return ", ".join(labels[:most]) + (f" and {len(labels) - most} more" if len(labels) > most else "")
