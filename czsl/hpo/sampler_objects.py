"""Checks and copies a sampler that the user gives as one of Optuna's objects.

Two of Optuna's samplers limit the points that may be tried. A `GridSampler` allows only the values of its grid, and a
`PartialFixedSampler` allows only one value of each fixed hyperparameter. Optuna has no public way to read those values,
so this module reads the samplers' private attributes. No other module of czsl does so.
"""

import copy
import threading
from _thread import LockType
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from optuna.samplers import (
    BaseSampler,
    BruteForceSampler,
    CmaEsSampler,
    GridSampler,
    PartialFixedSampler,
    RandomSampler,
)

from czsl.errors import InputError
from czsl.hpo.space import Choices, Dimension, Range, Space
from czsl.hpo.study_spec import StudySpec
from czsl.labels import shown


def copied(sampler: BaseSampler) -> BaseSampler:
    """Returns a deep copy. A lock cannot be copied, so the copy of a genetic sampler gets a new lock."""
    new_locks: dict[int, Any] = {}
    for part in _parts(sampler):
        for value in vars(part).values():
            if isinstance(value, LockType):
                new_locks[id(value)] = threading.Lock()
    try:
        return copy.deepcopy(sampler, new_locks)
    except TypeError as error:
        raise InputError(
            f"Each study needs its own copy of the sampler, but this {type(sampler).__name__} cannot be copied "
            f"({error}). Give the sampler's class a method __deepcopy__."
        ) from error


def is_exhaustive(sampler: BaseSampler) -> bool:
    """Whether the sampler is meant to try every point that it allows."""
    return isinstance(_unwrapped(sampler), GridSampler | BruteForceSampler)


def random_stand_in(sampler: BaseSampler, seed: int) -> BaseSampler:
    """Returns a random sampler that keeps the values which `sampler` fixes."""
    if isinstance(sampler, PartialFixedSampler):
        return PartialFixedSampler(sampler._fixed_params, random_stand_in(sampler._base_sampler, seed))
    return RandomSampler(seed)


def allowed_space(sampler: BaseSampler, space: Space) -> Space:
    """Returns the part of the space that the sampler allows. A dimension whose condition is never met is left out."""
    listed = _listed_values(sampler)
    allowed: Space = {}
    for name, dimension in space.items():
        if not _can_apply(dimension, allowed):
            continue
        if listed.get(name):
            allowed[name] = Choices(tuple(listed[name]), dimension.when)
        else:
            allowed[name] = dimension
    return allowed


def check_sampler(sampler: object, specs: Sequence[StudySpec]) -> None:
    """Refuses a sampler object that could not serve these studies. A sampler's name needs no check."""
    if not isinstance(sampler, BaseSampler):
        return
    copied(sampler)
    if any(isinstance(part, CmaEsSampler) for part in _parts(sampler)):
        _check_cma_es(specs)
    for spec in specs:
        if isinstance(_unwrapped(sampler), GridSampler):
            _check_grid_is_complete(sampler, spec)
        if isinstance(_unwrapped(sampler), BruteForceSampler):
            _check_space_is_finite(spec)
        _check_values_are_inside(sampler, spec)
    searched = list(dict.fromkeys(name for spec in specs for name in spec.space))
    unused = [name for name in _listed_values(sampler) if name not in searched]
    if unused:
        raise InputError(
            f"The sampler has values for {', '.join(unused)}, which the search does not vary. The search varies "
            f"{', '.join(searched)}. Correct the sampler, or give another space with space=."
        )


def _check_cma_es(specs: Sequence[StudySpec]) -> None:
    if any(spec.pareto for spec in specs):
        raise InputError("CmaEsSampler takes only one objective, so it cannot go with `--pareto`. Use NSGAIISampler.")
    if not find_spec("cmaes"):
        raise InputError("CmaEsSampler needs a package that is not installed. Run `pip install cmaes`.")


def _check_grid_is_complete(sampler: BaseSampler, spec: StudySpec) -> None:
    listed = _listed_values(sampler)
    missing = []
    for name, dimension in allowed_space(sampler, spec.space).items():
        if not listed.get(name) and len(dimension.grid()) > 1:
            missing.append(name)
    if missing:
        raise InputError(
            f"The GridSampler has no values for {', '.join(missing)}, which the search of {spec.method.label} varies. "
            "Add those hyperparameters to the grid, or use space= to search only the grid's hyperparameters."
        )


def _check_space_is_finite(spec: StudySpec) -> None:
    continuous = [name for name, dimension in spec.space.items() if _is_continuous(dimension)]
    if continuous:
        raise InputError(
            f"BruteForceSampler tries every value, but the space has infinitely many values of {', '.join(continuous)}"
            ". With space=, give each of those hyperparameters a step or a list of choices."
        )


def _check_values_are_inside(sampler: BaseSampler, spec: StudySpec) -> None:
    listed = _listed_values(sampler)
    for name, dimension in spec.space.items():
        outside = [value for value in listed.get(name, ()) if not _contains(dimension, value)]
        if outside:
            raise InputError(
                f"The sampler has {name}={shown(outside[0])}, which is outside the space of {spec.method.label}. "
                f"That space has {dimension}. Change the value, or give a wider space with space=."
            )


def _contains(dimension: Dimension, value: Any) -> bool:
    if dimension.nearest(value) != value:
        return False
    takes_whole_numbers = isinstance(dimension, Range) and isinstance(dimension.low, int)
    return not takes_whole_numbers or value == int(value)


def _is_continuous(dimension: Dimension) -> bool:
    return isinstance(dimension, Range) and not isinstance(dimension.low, int) and not dimension.step


def _can_apply(dimension: Dimension, space: Space) -> bool:
    """Whether some point of the space meets the dimension's condition."""
    for subject, values in dimension.when.items():
        if subject not in space or set(values).isdisjoint(space[subject].grid()):
            return False
    return True


def _listed_values(sampler: BaseSampler) -> Mapping[str, Sequence[Any]]:
    """Returns the values to which the sampler limits each hyperparameter. Most samplers limit none."""
    if isinstance(sampler, GridSampler):
        return sampler._search_space
    if isinstance(sampler, PartialFixedSampler):
        fixed = {name: [value] for name, value in sampler._fixed_params.items()}
        return {**_listed_values(sampler._base_sampler), **fixed}
    return {}


def _unwrapped(sampler: BaseSampler) -> BaseSampler:
    """Returns the sampler that chooses the values which are not fixed."""
    return _unwrapped(sampler._base_sampler) if isinstance(sampler, PartialFixedSampler) else sampler


def _parts(sampler: BaseSampler) -> Iterator[BaseSampler]:
    """Yields the sampler, and every sampler inside it."""
    yield sampler
    for value in vars(sampler).values():
        if isinstance(value, BaseSampler):
            yield from _parts(value)
