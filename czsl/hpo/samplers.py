"""How the next configuration is chosen."""

import math
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from czsl.hpo.space import Choices, Dimension, Space

FEWEST_FOR_IMPORTANCES = 8


@contextmanager
def quietly() -> Iterator[None]:
    """Optuna's remarks are about how czsl calls it, which the user cannot act on."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def start_up_trials(budget: int) -> int:
    """Returns how many trials are random before a model is fitted. Optuna's ten would be all of a quick search."""
    return min(10, max(3, round(0.4 * budget)))


def make_sampler(name: str, seed: int, budget: int) -> optuna.samplers.BaseSampler:
    start: dict[str, Any] = {"seed": seed, "n_startup_trials": start_up_trials(budget)}
    if name == "tpe":
        # The liar keeps trials that run together apart.
        return optuna.samplers.TPESampler(**start, multivariate=True, constant_liar=True)
    return optuna.samplers.GPSampler(**start) if name == "gp" else optuna.samplers.RandomSampler(seed)


def make_pruner(tasks: int) -> optuna.pruners.BasePruner:
    """ASHA, which first judges a trial a quarter of the way through the tasks."""
    return optuna.pruners.SuccessiveHalvingPruner(min_resource=max(1, tasks // 4), reduction_factor=2)


def distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.choices)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


def grid_points(space: Space, seed: int) -> Iterator[dict[str, Any]]:
    """Yields each point once, in a seeded order, so that a grid that is cut short is still spread out."""
    axes = {name: space[name].grid() for name in sorted(space)}
    size, generator, drawn = math.prod(map(len, axes.values())), random.Random(seed), set[int]()
    while len(drawn) < size:
        if (index := generator.randrange(size)) not in drawn:
            drawn.add(index)
            point = {}
            for name, axis in axes.items():
                index, position = divmod(index, len(axis))
                point[name] = axis[position]
            yield point


def importances(space: Space, scored: Sequence[tuple[Mapping[str, Any], float]]) -> dict[str, float] | None:
    """Optuna's importance of each field, the largest first. They sum to 1. None with too few different scores."""
    if len(scored) < FEWEST_FOR_IMPORTANCES or len({score for _, score in scored}) == 1:
        return None
    distributions = {name: distribution(dimension) for name, dimension in space.items()}
    with quietly():
        study = optuna.create_study(direction="maximize")
        study.add_trials(
            optuna.trial.create_trial(params=dict(x), distributions=distributions, value=y) for x, y in scored
        )
        return {name: float(share) for name, share in optuna.importance.get_param_importances(study).items()}
