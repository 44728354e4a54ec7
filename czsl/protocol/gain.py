"""Whether one configuration beats another, given the noise of the seeds and of the images that were scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

LEVEL, POWER = 0.95, 0.8
WIDEST_USEFUL = 50  # points between the ends of an interval


@dataclass(frozen=True)
class Gain:
    """A difference in points, with its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def distinguishable(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def informative(self) -> bool:
        return self.distinguishable or self.high - self.low <= WIDEST_USEFUL

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


@dataclass(frozen=True)
class Statistic:
    """A metric over `n` runs."""

    mean: float
    std: float | None  # the sample standard deviation
    n: int

    def __str__(self) -> str:
        return f"{self.mean:.1f}" if not round(self.std or 0, 1) else f"{self.mean:.1f} ± {self.std:.1f}"


def statistic(values: Sequence[float | None]) -> Statistic | None:
    """Returns the mean and standard deviation, or None where the metric is undefined."""
    if None in values:
        return None
    array = np.array(values)
    return Statistic(float(array.mean()), float(array.std(ddof=1)) if len(array) > 1 else None, len(array))


@dataclass(frozen=True)
class Difference:
    """A mean difference, with its errors from repeats and from images.

    More repeats do not shrink the error that comes from the images, since every run shares them.

    So each source gets its own half-width, Student's for the repeats and a bootstrap's for the images, and the two add
    in quadrature.
    """

    mean: float
    by_repeats: float  # standard errors
    by_images: float
    repeats: int

    def half_width(self, level: float = LEVEL) -> float:
        from scipy import special

        student, normal = special.stdtrit(self.repeats - 1, (1 + level) / 2), special.ndtri((1 + level) / 2)
        return float(np.hypot(student * self.by_repeats, normal * self.by_images))

    def interval(self, level: float = LEVEL) -> Gain:
        return Gain(self.mean, self.mean - self.half_width(level), self.mean + self.half_width(level))

    def detectable(self, level: float = LEVEL) -> float:
        """The true difference that such an experiment finds with the probability POWER."""
        from scipy import optimize, special

        if not (error := np.hypot(self.by_repeats, self.by_images)):
            return 0.0
        # With few repeats the interval's own width is noisy, so this averages over the widths it could have.
        freedom = self.repeats - 1
        ratios = np.sqrt(special.chdtri(freedom, np.arange(0.5, 200) / 200) / freedom)
        widths = np.array([replace(self, by_repeats=self.by_repeats * ratio).half_width(level) for ratio in ratios])
        return float(
            optimize.brentq(lambda true: special.ndtr((true - widths) / error).mean() - POWER, 0, widths.max() + error)
        )

    def repeats_needed(self, level: float = LEVEL, most: int = 100) -> int | None:
        """Counts the repeats that would show a real difference of this size.

        None if image noise alone would hide it.
        """
        for repeats in range(self.repeats + 1, most + 1):
            longer = replace(self, by_repeats=self.by_repeats * (self.repeats / repeats) ** 0.5, repeats=repeats)
            if longer.interval(level).distinguishable:
                return repeats
        return None


def holm_levels(family: Sequence[Difference]) -> list[float]:
    """For each difference, the level of an interval that excludes zero just when Holm's procedure claims it.

    So the chance of claiming any difference that is not there stays within 1 − LEVEL.
    """
    levels, undecided = [LEVEL] * len(family), [*range(len(family))]
    while undecided:
        level = 1 - (1 - LEVEL) / len(undecided)
        for number in undecided:
            levels[number] = level
        left = [number for number in undecided if not family[number].interval(level).distinguishable]
        if left == undecided:
            break
        undecided = left
    return levels
