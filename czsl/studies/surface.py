"""A noise-aware model of a search's scores: what each trial would score on a fresh seed, and which fields matter."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from czsl.protocol.gain import LEVEL
from czsl.studies.space import Choices, Space
from czsl.training.recipe import Params

MIN_TRIALS, MAX_TRIALS = 8, 400
# Log-normal priors, as median and spread, for scores of unit variance. With a few dozen trials, the likelihood alone
# often explains all noise as signal, and the best trial would keep its luck. In real runs of ICGZSL, noise is about a
# third of the variance or more.
SIGNAL, LENGTH, NOISE = (0.7, 1.0), (0.5, 0.7), (0.3, 0.7)
# A seed also lifts or sinks all of its runs alike. A search has one seed and cannot see that, so the variance of this
# luck is taken from those real runs, as a share of the variance that a search does see.
SHARED_LUCK = 0.5


@dataclass(frozen=True)
class Expected:
    mean: float
    low: float
    high: float


class Surface:
    """A Gaussian process over the space."""

    def __init__(self, space: Space, tried: Sequence[Params], scores: Sequence[float]) -> None:
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        self.space, kept = space, _manageable(scores)
        self.points, values = self._encoded([tried[number] for number in kept]), np.array(scores)[kept]
        self.centre, self.scale, width = values.mean(), values.std() or 1.0, self.points.shape[1]
        medians, spreads = np.array([SIGNAL, *[(LENGTH[0] * width**0.5, LENGTH[1])] * width, NOISE]).T
        kernel = kernels.ConstantKernel(medians[0]) * kernels.Matern(medians[1:-1], nu=2.5) + kernels.WhiteKernel(
            medians[-1]
        )

        def most_probable(objective: Callable[..., Any], start: np.ndarray, bounds: np.ndarray) -> tuple[Any, float]:
            from scipy.optimize import minimize

            def with_priors(logs: np.ndarray) -> tuple[float, np.ndarray]:
                (value, gradient), distances = objective(logs), (logs - np.log(medians)) / spreads
                return value + distances @ distances / 2, gradient + distances / spreads

            found = minimize(with_priors, start, jac=True, bounds=bounds, method="L-BFGS-B")
            return found.x, found.fun

        with warnings.catch_warnings(action="ignore"):
            self.process = GaussianProcessRegressor(kernel, optimizer=most_probable, random_state=0)
            self.process.fit(self.points, (values - self.centre) / self.scale)

    @property
    def noise(self) -> float:
        """The standard deviation that it puts down to luck."""
        return float(self.scale * self.process.kernel_.k2.noise_level**0.5)

    def means(self, params: Sequence[Params]) -> np.ndarray:
        return self.centre + self.scale * self.process.predict(self._encoded(params))

    def expected(self, params: Params) -> Expected:
        """The interval is for one run on a fresh seed, on the same validation images."""
        from scipy import special

        (mean,), (deviation,) = self.process.predict(self._encoded([params]), return_std=True)
        middle = self.centre + self.scale * mean
        unseen_luck = (2 * SHARED_LUCK) ** 0.5 * self.noise  # of the search's seed, and of the fresh one
        half = np.hypot(self.scale * deviation, unseen_luck) * special.stdtrit(len(self.points) - 2, (1 + LEVEL) / 2)
        return Expected(float(middle), float(max(0, middle - half)), float(min(100, middle + half)))

    def effects(self) -> dict[str, float]:
        """For each field, the standard deviation of the score's partial dependence on it, the largest first."""
        background, sizes, start = self.points[:: -(-len(self.points) // 40)], {}, 0
        for name, dimension in self.space.items():
            columns = slice(start, start := start + (len(dimension.choices) if isinstance(dimension, Choices) else 1))
            levels = (
                np.eye(columns.stop - columns.start)
                if isinstance(dimension, Choices)
                else np.linspace(0, 1, 9)[:, None]
            )
            varied = np.tile(background, (len(levels), 1))
            varied[:, columns] = levels.repeat(len(background), axis=0)
            sizes[name] = float(self.scale * self.process.predict(varied).reshape(len(levels), -1).mean(axis=1).std())
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    def mattering(self) -> dict[str, float]:
        effects = self.effects()
        least = max(self.noise / 2, max(effects.values()) / 4, 0.1)
        return {name: size for name, size in effects.items() if size >= least}

    def _encoded(self, params: Sequence[Params]) -> np.ndarray:
        def place(name: str, value: Any) -> list[float]:
            dimension = self.space[name]
            if isinstance(dimension, Choices):
                return [float(choice == value) for choice in dimension.choices]
            return [dimension.position(value)]

        return np.array([[x for name in self.space for x in place(name, each[name])] for each in params])


def _manageable(scores: Sequence[float]) -> np.ndarray:
    """Its cost is cubic, so of a long search it takes the leaders and an even share of the rest."""
    ranked = np.argsort(scores, kind="stable")[::-1]
    leaders, rest = ranked[: MAX_TRIALS // 8], ranked[MAX_TRIALS // 8 :]
    return np.sort([*leaders, *rest[:: max(1, -(-len(rest) // (MAX_TRIALS - len(leaders))))]])
