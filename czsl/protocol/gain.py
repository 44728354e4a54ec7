"""Whether one configuration beats another, given the noise of the seeds and of the images that were scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

LEVEL = 0.95  # the confidence level of an interval
POWER = 0.8  # a difference counts as detectable if an experiment finds it with this probability
WIDEST_USEFUL = 50  # an interval that includes zero and is wider than this many points tells us nothing


@dataclass(frozen=True)
class Gain:
    """The difference between two scores in percentage points, with its 95% confidence interval.

    Get a gain from `Confirmation.gain`, or from a `Calibration`.

    Example:
        >>> gain = czsl.Gain(mean=2.0, low=0.5, high=3.5)
        >>> print(gain)
        +2.0 (+0.5 to +3.5)
        >>> gain.distinguishable
        True
    """

    mean: float  # the estimated difference
    low: float  # the lower end of the interval
    high: float  # the upper end of the interval

    @property
    def distinguishable(self) -> bool:
        """Whether the difference is significant, which means that the interval excludes zero."""
        return self.low > 0 or self.high < 0

    @property
    def informative(self) -> bool:
        """Whether the interval tells you anything: it excludes zero, or is at most 50 points wide."""
        return self.distinguishable or self.high - self.low <= WIDEST_USEFUL

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


@dataclass(frozen=True)
class Statistic:
    """A metric's mean and standard deviation over several runs. `Confirmation.test` has a statistic for each metric.

    Example:
        >>> print(czsl.Statistic(mean=40.0, std=1.5, n=5))
        40.0 ± 1.5
    """

    mean: float  # the mean over the runs
    std: float | None  # the sample standard deviation, or None for a single run
    n: int  # the number of runs

    def __str__(self) -> str:
        if not round(self.std or 0, 1):
            return f"{self.mean:.1f}"
        return f"{self.mean:.1f} ± {self.std:.1f}"


def statistic(values: Sequence[float | None]) -> Statistic | None:
    """Returns the mean and standard deviation, or None where the metric is undefined."""
    if None in values:
        return None
    array = np.array(values)
    mean = float(array.mean())
    if len(array) < 2:
        std = None
    elif array.min() == array.max():
        std = 0.0  # NumPy would give about 1e-14, because the mean of equal values is rounded
    else:
        std = float(array.std(ddof=1))
    return Statistic(mean, std, len(array))


@dataclass(frozen=True)
class Difference:
    """A mean difference, with its standard errors from the repeats and from the images.

    More repeats do not shrink the error that comes from the images, since every run is scored on the same images. So
    each source of error gets its own half-width: from Student's t for the repeats, and from a bootstrap for the images.
    The interval's half-width is the square root of the sum of their squares.
    """

    mean: float
    by_repeats: float  # the standard error that comes from the repeats
    by_images: float  # the standard error that comes from the images
    repeats: int

    def half_width(self, level: float = LEVEL) -> float:
        from scipy import special

        probability = (1 + level) / 2
        student_quantile = special.stdtrit(self.repeats - 1, probability)
        normal_quantile = special.ndtri(probability)
        return float(np.hypot(student_quantile * self.by_repeats, normal_quantile * self.by_images))

    def interval(self, level: float = LEVEL) -> Gain:
        half_width = self.half_width(level)
        return Gain(self.mean, self.mean - half_width, self.mean + half_width)

    def detectable(self, level: float = LEVEL) -> float:
        """Returns the true difference that an experiment with these errors finds with the probability POWER."""
        from scipy import optimize, special

        error = np.hypot(self.by_repeats, self.by_images)
        if not error:
            return 0.0
        # With few repeats, the width of the interval is itself noisy. So the power is averaged over the widths that the
        # interval could have, at 200 quantiles of the ratio between the estimated and the true standard error.
        degrees_of_freedom = self.repeats - 1
        probabilities = np.arange(0.5, 200) / 200
        ratios = np.sqrt(special.chdtri(degrees_of_freedom, probabilities) / degrees_of_freedom)
        possible = [replace(self, by_repeats=self.by_repeats * ratio) for ratio in ratios]
        half_widths = np.array([difference.half_width(level) for difference in possible])

        def excess_power(true_difference: float) -> float:
            return special.ndtr((true_difference - half_widths) / error).mean() - POWER

        return float(optimize.brentq(excess_power, 0, half_widths.max() + error))

    def repeats_needed(self, level: float = LEVEL, most: int = 100) -> int | None:
        """Returns how many repeats would show a real difference of this size.

        The result is None if `most` repeats are not enough, as when the noise of the images alone hides the difference.
        """
        for repeats in range(self.repeats + 1, most + 1):
            longer = replace(self, by_repeats=self.by_repeats * (self.repeats / repeats) ** 0.5, repeats=repeats)
            if longer.interval(level).distinguishable:
                return repeats
        return None


def holm_levels(family: Sequence[Difference]) -> list[float]:
    """Returns a confidence level for each difference, corrected for multiple comparisons by Holm's procedure.

    At its level, a difference's interval excludes zero exactly when Holm's procedure finds the difference significant.
    So the chance of claiming any difference that does not exist is at most 1 − LEVEL.
    """
    levels = [LEVEL] * len(family)
    undecided = list(range(len(family)))
    while undecided:
        level = 1 - (1 - LEVEL) / len(undecided)
        for index in undecided:
            levels[index] = level
        still_undecided = [index for index in undecided if not family[index].interval(level).distinguishable]
        if still_undecided == undecided:
            break
        undecided = still_undecided
    return levels
