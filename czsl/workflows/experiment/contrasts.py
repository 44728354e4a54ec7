"""The differences that an experiment asks for, each with an interval that allows for the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from czsl.options import ExperimentOptions
from czsl.protocol.gain import LEVEL, Difference, holm_levels
from czsl.protocol.predictions import OwnMetric
from czsl.protocol.samples import Sample
from czsl.storage.experiment import Cell, Contrast, Overall, calibrated_alike, sample_of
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
    scored = {(cell.column, cell.label): n for n, cell in enumerate(cells) if cell.metrics.get(options.objective)}
    asked = {n: scored[key] for n in scored.values() if (key := (cells[n].column, baselines[n] or "")) in scored}
    samples = {n: sample_of(runs[n], options.seeds, metric or options.objective) for n in {*asked, *asked.values()}}
    pairs, groups = {}, dict[tuple[str, str], list[int]]()
    for own, other in asked.items():
        random = cells[own].searched or cells[other].searched or any(run.seeded for run in (*runs[own], *runs[other]))
        too_few = len(samples[own].repeats) < (FEWEST_REPEATS if random else 2)
        reason = "too few repeats" if too_few else None
        reason = reason if calibrated_alike([cells[own], cells[other]]) else "calibrated differently"
        pairs[own] = _Pair(cells[other].label, samples[own], samples[other], reason)
        groups.setdefault((cells[own].label, cells[other].label), []).append(own)
    if metric:
        return _judged(pairs, replace(options, margin=None), _unbounded_contrast), []
    means = {key: _mean([pairs[n] for n in numbers]) for key, numbers in groups.items() if len(numbers) > 1}
    overall = [
        Overall(key[0], [cells[number].column for number in groups[key]], contrast)
        for key, contrast in _judged(means, options, _contrast).items()
    ]
    return _judged(pairs, options, _contrast), overall


def _mean(pairs: Sequence[_Pair]) -> _Pair:
    own, other = Sample.mean([pair.own for pair in pairs]), Sample.mean([pair.other for pair in pairs])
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
    low, high = max(gain.low, min(gain.mean, -MOST_POINTS)), min(gain.high, max(gain.mean, MOST_POINTS))
    return Contrast(baseline, gain.mean, low, high, level, difference.detectable(level), needed)


def _unbounded_contrast(baseline: str, difference: Difference, level: float) -> Contrast:
    """A user's metric may be in any unit, so no interval is too wide to show."""
    gain = difference.interval(level)
    return Contrast(baseline, gain.mean, gain.low, gain.high, level)
