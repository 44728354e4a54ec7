"""The differences that an experiment asks for, each with an interval that allows for the others."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from czsl.options import ADVISED_REPEATS, ExperimentOptions
from czsl.protocol.gain import LEVEL, Difference, holm_levels
from czsl.protocol.predictions import OwnMetric
from czsl.protocol.samples import Sample
from czsl.storage.experiment import Cell, Contrast, Experiment, Overall, calibrated_alike, sample_of
from czsl.training.result import Result

K = TypeVar("K")

FEWEST_REPEATS = 3  # two agree by chance too often, as when both searches pick the default
MOST_POINTS = 100


@dataclass(frozen=True)
class _Pair:
    baseline: str
    own: Sample
    other: Sample
    untested: str | None


def contrasts(
    options: ExperimentOptions,
    cells: Sequence[Cell],
    baselines: Sequence[str | None],
    runs: Sequence[Sequence[Result]],
    metric: OwnMetric | None = None,
) -> tuple[dict[int, Contrast], list[Overall]]:
    """Each judged cell's difference, by its position, and the means over datasets, in the objective or in `metric`."""
    numbers = {(cell.column, cell.label): n for n, cell in enumerate(cells) if cell.metrics.get(options.objective)}
    baseline_of = {}
    for (column, _), number in numbers.items():
        baseline = numbers.get((column, baselines[number] or ""))
        if baseline is not None:
            baseline_of[number] = baseline
    needed = {*baseline_of, *baseline_of.values()}
    samples = {number: sample_of(runs[number], options.seeds, metric or options.objective) for number in needed}
    pairs = {}
    groups: dict[tuple[str, str], list[int]] = {}  # the cells of one row and one baseline, over the datasets
    for own, other in baseline_of.items():
        reason = _untestable([cells[own], cells[other]], [*runs[own], *runs[other]], samples[own])
        pairs[own] = _Pair(cells[other].label, samples[own], samples[other], reason)
        groups.setdefault((cells[own].label, cells[other].label), []).append(own)
    if metric:
        return _judged(pairs, replace(options, margin=None), _unbounded_contrast), []
    means = {key: _mean([pairs[number] for number in group]) for key, group in groups.items() if len(group) > 1}
    overall = [
        Overall(key[0], [cells[number].column for number in groups[key]], contrast)
        for key, contrast in _judged(means, options, _contrast).items()
    ]
    return _judged(pairs, options, _contrast), overall


def leads(experiment: Experiment, runs: Sequence[Sequence[Result]]) -> list[Overall]:
    """Each column's best row against its second. Any pair could have been those two, so the interval allows for all."""
    found = []
    objective = experiment.objective
    results = {(cell.column, cell.label): own for cell, own in zip(experiment.cells, runs, strict=True)}
    for column in experiment.columns:
        if not (ranking := experiment.ranking(column, objective)):
            continue
        best, second = ranking[:2]
        if best.contrast and best.contrast.baseline == second.label:  # so that it never contradicts the differences
            lead = best.contrast
        elif second.contrast and second.contrast.baseline == best.label:
            lead = second.contrast.reversed(second.label)
        else:
            best_runs = results[column, best.label]
            second_runs = results[column, second.label]
            own = sample_of(best_runs, experiment.seeds, objective)
            other = sample_of(second_runs, experiment.seeds, objective)
            if reason := _untestable([best, second], [*best_runs, *second_runs], own):
                lead = Contrast(second.label, (own - other).mean, untested=reason)
            else:
                lead = _contrast(second.label, own - other, 1 - (1 - LEVEL) / math.comb(len(ranking), 2))
        found.append(Overall(best.label, [column], lead))
    return found


def _untestable(cells: Sequence[Cell], runs: Sequence[Result], sample: Sample) -> str | None:
    if not calibrated_alike(cells):
        return "calibrated differently"
    random = any(cell.searched or cell.chooses_offset for cell in cells)
    random = random or any(run.seeded or run.recipe.solved or run.recipe.protocol.shots for run in runs)
    fewest = FEWEST_REPEATS if random else 2
    return "too few repeats" if len(sample.repeats) < fewest else None


def _mean(pairs: Sequence[_Pair]) -> _Pair:
    own = Sample.mean([pair.own for pair in pairs])
    other = Sample.mean([pair.other for pair in pairs])
    return _Pair(pairs[0].baseline, own, other, next((pair.untested for pair in pairs if pair.untested), None))


def _judged(
    pairs: Mapping[K, _Pair], options: ExperimentOptions, contrast: Callable[[str, Difference, float], Contrast]
) -> dict[K, Contrast]:
    """Holm's intervals hold only for the question of zero. With a margin they are Bonferroni's, which hold for any."""
    differences = {key: pair.own - pair.other for key, pair in pairs.items()}
    family = [key for key, pair in pairs.items() if not pair.untested]
    levels = dict(zip(family, holm_levels([differences[key] for key in family]), strict=True))
    if options.margin is not None and family:
        levels = dict.fromkeys(family, 1 - (1 - LEVEL) / len(family))
    return {
        key: contrast(pair.baseline, differences[key], levels[key])
        if key in levels
        else Contrast(pair.baseline, differences[key].mean, untested=pair.untested)
        for key, pair in pairs.items()
    }


def _contrast(baseline: str, difference: Difference, level: float) -> Contrast:
    if not (gain := difference.interval(level)).informative:
        return Contrast(baseline, gain.mean, untested="too few repeats")
    needed = None if gain.distinguishable else difference.repeats_needed(level)
    if needed:
        needed = max(needed, ADVISED_REPEATS)  # so that the table never advises fewer than its notes and a dry run do
    low = max(gain.low, min(gain.mean, -MOST_POINTS))
    high = min(gain.high, max(gain.mean, MOST_POINTS))
    return Contrast(baseline, gain.mean, low, high, level, difference.detectable(level), needed)


def _unbounded_contrast(baseline: str, difference: Difference, level: float) -> Contrast:
    """A user's metric may be in any unit, so no interval is too wide to show."""
    gain = difference.interval(level)
    return Contrast(baseline, gain.mean, gain.low, gain.high, level)
