"""Whether one configuration beats another, given the luck of the seeds and of the images that were scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from czsl.protocol.evaluation import Evaluation
from czsl.protocol.metrics import metric

LEVEL = 0.95
RESAMPLES = 200
Scored = tuple[Evaluation, float]  # a run, and its seen offset


@dataclass(frozen=True)
class Gain:
    mean: float
    low: float
    high: float

    @property
    def distinguishable(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


@dataclass(frozen=True)
class Statistic:
    mean: float
    std: float | None  # the sample's
    n: int

    def __str__(self) -> str:
        return f"{self.mean:.1f}" if self.std is None else f"{self.mean:.1f} ± {self.std:.1f}"


def statistic(values: Sequence[float | None]) -> Statistic | None:
    """None where the metric is undefined."""
    if None in values:
        return None
    array = np.array(values)
    return Statistic(float(array.mean()), float(array.std(ddof=1)) if len(array) > 1 else None, len(array))


def paired_gain(name: str, runs: Sequence[Scored], baselines: Sequence[Scored], *, resamples: int = RESAMPLES) -> Gain:
    """Of the metric `name`, over pairs that share a seed and are scored on the same images.

    More seeds do not shrink the error that comes from the images, since every run shares them. So each source gets
    its own half-width, Student's for the seeds and a bootstrap's for the images, and the two add in quadrature.
    """
    from scipy import stats

    def differences(weights: np.ndarray) -> np.ndarray:
        scores = [
            [metric(name, replace(run, weights=weights), offset) for run, offset in side] for side in (runs, baselines)
        ]
        return -np.diff(np.array(scores), axis=0)[0]

    images = runs[0][0]
    observed, quantile = differences(images.weights), (1 + LEVEL) / 2
    by_seeds = stats.t.ppf(quantile, len(observed) - 1) * observed.std(ddof=1) / np.sqrt(len(observed))
    resampled = [differences(weights).mean() for weights in _resampled_weights(images, resamples)]
    half_width = np.hypot(by_seeds, stats.norm.ppf(quantile) * np.std(resampled, ddof=1))
    return Gain(*(float(observed.mean() + side * half_width) for side in (0, -1, 1)))


def _resampled_weights(images: Evaluation, count: int) -> Iterator[np.ndarray]:
    """Rao and Wu's bootstrap: n − 1 draws from a class of n, since n draws would understate a small class's variance.

    Classes of one image have no spread of their own, so they are resampled as one group.
    """
    random, sizes = np.random.RandomState(0), np.bincount(images.labels)
    _, groups, members = np.unique(
        np.where(sizes[images.labels] > 1, images.labels, -1), return_inverse=True, return_counts=True
    )
    order, starts, draws = np.argsort(groups, kind="stable"), np.cumsum(members) - members, np.maximum(members - 1, 1)
    drawn_from = np.repeat(np.arange(len(members)), draws)
    for _ in range(count):
        drawn = order[starts[drawn_from] + random.randint(members[drawn_from])]
        yield images.weights * np.bincount(drawn, minlength=len(groups)) * (members / draws)[groups]
