"""How the next configuration is chosen."""

import math
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from czsl.errors import InputError
from czsl.hpo.space import Choices, Dimension, Space, applies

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


def make_sampler(name: str, seed: int, budget: int, conditional: bool = False) -> optuna.samplers.BaseSampler:
    start: dict[str, Any] = {"seed": seed, "n_startup_trials": start_up_trials(budget)}
    if name == "tpe":
        # The liar keeps trials that run together apart.
        return optuna.samplers.TPESampler(**start, multivariate=True, group=conditional, constant_liar=True)
    return optuna.samplers.GPSampler(**start) if name == "gp" else optuna.samplers.RandomSampler(seed)


def check_optunas_parts(sampler: object, pruner: object) -> None:
    for name, given, kind in (
        ("sampler", sampler, optuna.samplers.BaseSampler),
        ("pruner", pruner, optuna.pruners.BasePruner),
    ):
        if not isinstance(given, str | kind):
            raise InputError(f"{name} takes a name, or an instance of Optuna's {kind.__name__}, not {given!r}.")


def distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.choices)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


def suggest(trial: optuna.Trial, name: str, dimension: Dimension) -> None:
    if isinstance(dimension, Choices):
        trial.suggest_categorical(name, dimension.choices)
    elif isinstance(dimension.low, int):
        trial.suggest_int(name, dimension.low, int(dimension.high), step=int(dimension.step or 1), log=dimension.log)
    else:
        trial.suggest_float(name, dimension.low, dimension.high, step=dimension.step, log=dimension.log)


def distributions(space: Space, params: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    return {name: distribution(space[name]) for name in params}


def grid_points(space: Space, seed: int, every_value: bool = False) -> Iterator[dict[str, Any]]:
    """Yields each point once, in a seeded order, so that a grid that is cut short is still spread out."""
    values = {name: each.values() if every_value else each.grid() for name, each in space.items()}
    linked = {name for own, each in space.items() if each.when for name in (own, *each.when)}
    branches: list[dict[str, Any]] = [{}]  # the combinations of the hyperparameters that conditions link
    for name in filter(linked.__contains__, space):
        branches = [
            longer
            for branch in branches
            for longer in ([{**branch, name: x} for x in values[name]] if applies(space[name], branch) else [branch])
        ]
    axes = {name: values[name] for name in sorted(space.keys() - linked)}
    size, generator, drawn = len(branches) * math.prod(map(len, axes.values())), random.Random(seed), set[int]()
    while len(drawn) < size:
        if (index := generator.randrange(size)) not in drawn:
            drawn.add(index)
            point = {}
            for name, axis in axes.items():
                index, position = divmod(index, len(axis))
                point[name] = axis[position]
            yield {**point, **branches[index]}


def importances(space: Space, scored: Sequence[tuple[Mapping[str, Any], float]]) -> dict[str, float] | None:
    """Optuna's importance of each hyperparameter, the largest first. They sum to 1. None with too few scores."""
    if len(scored) < FEWEST_FOR_IMPORTANCES or len({score for _, score in scored}) == 1:
        return None
    with quietly():
        study = optuna.create_study(direction="maximize")
        study.add_trials(
            optuna.trial.create_trial(params=dict(x), distributions=distributions(space, x), value=y) for x, y in scored
        )
        return {name: float(share) for name, share in optuna.importance.get_param_importances(study).items()}
