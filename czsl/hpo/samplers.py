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

# With fewer trials, the most important hyperparameter is named wrongly in more than one search of four. With 40 trials
# it is named wrongly in most searches. scripts/benchmarks/importances.py measures this.
FEWEST_FOR_IMPORTANCES = 200


@contextmanager
def quietly() -> Iterator[None]:
    """Hides Optuna's logs and warnings. They are about how czsl calls Optuna, which the user cannot change."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def start_up_trials(budget: int) -> int:
    """Returns how many trials are random before the sampler fits a model.

    Optuna's default of ten random trials would use up the whole budget of a quick search.
    """
    return min(10, max(3, round(0.4 * budget)))


def make_sampler(name: str, seed: int, budget: int, conditional: bool = False) -> optuna.samplers.BaseSampler:
    random_trials = start_up_trials(budget)
    if name == "tpe":
        # `constant_liar` stops parallel trials from sampling similar points.
        return optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=random_trials, multivariate=True, group=conditional, constant_liar=True
        )
    if name == "gp":
        return optuna.samplers.GPSampler(seed=seed, n_startup_trials=random_trials)
    return optuna.samplers.RandomSampler(seed)


def check_optunas_parts(sampler: object, pruner: object) -> None:
    _check_name_or_instance("sampler", sampler, optuna.samplers.BaseSampler)
    _check_name_or_instance("pruner", pruner, optuna.pruners.BasePruner)


def _check_name_or_instance(option: str, given: object, kind: type) -> None:
    if not isinstance(given, (str, kind)):
        raise InputError(f"{option} takes a name, or an instance of Optuna's {kind.__name__}, not {given!r}.")


def distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.choices)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log, step=int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log, step=dimension.step)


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
    """Yields each point of the grid once, in a seeded random order, so that a grid cut short is still spread out.

    The grid may be too large to list. So each point has a number, and only the numbers that are drawn become points.
    With `every_value`, a range of whole numbers gives all its values, and not only its few grid values.
    """
    values = {name: dimension.values() if every_value else dimension.grid() for name, dimension in space.items()}

    # The hyperparameters that conditions link cannot vary independently, so their combinations are listed.
    linked: set[str] = set()
    for name, dimension in space.items():
        if dimension.when:
            linked.add(name)
            linked.update(dimension.when)
    branches: list[dict[str, Any]] = [{}]
    for name, dimension in space.items():
        if name in linked:
            branches = _extended_branches(branches, name, dimension, values[name])

    # Every other hyperparameter is an independent axis.
    axes = {name: values[name] for name in sorted(space.keys() - linked)}
    size = len(branches) * math.prod(len(axis) for axis in axes.values())
    generator = random.Random(seed)
    drawn: set[int] = set()
    while len(drawn) < size:
        number = generator.randrange(size)
        if number in drawn:
            continue
        drawn.add(number)
        # Each axis takes one digit of the number. What remains of the number selects the branch.
        point = {}
        for name, axis in axes.items():
            number, position = divmod(number, len(axis))
            point[name] = axis[position]
        yield {**point, **branches[number]}


def _extended_branches(
    branches: Sequence[dict[str, Any]], name: str, dimension: Dimension, values: Sequence[Any]
) -> list[dict[str, Any]]:
    """Combines each branch with each value of `name`. A branch in which `name` does not apply stays as it is."""
    extended = []
    for branch in branches:
        if applies(dimension, branch):
            extended += [{**branch, name: value} for value in values]
        else:
            extended.append(branch)
    return extended


def importances(space: Space, scored: Sequence[tuple[Mapping[str, Any], float]]) -> dict[str, float] | None:
    """Returns Optuna's importance of each hyperparameter, the largest first. The importances sum to 1.

    The result is None if there are too few scores, or if all scores are equal.
    """
    distinct_scores = {score for _, score in scored}
    if len(scored) < FEWEST_FOR_IMPORTANCES or len(distinct_scores) == 1:
        return None
    with quietly():
        study = optuna.create_study(direction="maximize")
        for params, score in scored:
            trial = optuna.trial.create_trial(
                params=dict(params), distributions=distributions(space, params), value=score
            )
            study.add_trial(trial)
        shares = optuna.importance.get_param_importances(study)
    return {name: float(share) for name, share in shares.items()}
