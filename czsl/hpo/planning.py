"""Turns what the user asked for into checked study specs and recipes, before anything runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.data import source as sources
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.hpo.space import Space, resolved
from czsl.hpo.space_file import WrittenSpace
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.options import Objective
from czsl.protocol.stream import check_protocol
from czsl.training.data_fit import check_data_fits
from czsl.training.recipe import Params, Recipe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    """Which of a method's hyperparameters are searched, and which are fixed."""

    method: Method
    space_name: str
    space: Space
    fixed: Params

    @classmethod
    def of(cls, method: Method, dataset: str, space: object, fixed: Params, others: Sequence[str] = ()) -> "Tuning":
        """Reads a method's space. `others` are further datasets that the space may name."""
        written = WrittenSpace.of(space, method)
        known_datasets = [*sources.BENCHMARK_TASKS, sources.DEMO, *others]
        searched, constants = written.read(method.load().config_class, dataset, known_datasets)
        return cls(method, written.name, searched, {**constants, **fixed})

    def searched(self, default: Recipe) -> Space:
        """Returns the space without the hyperparameters that are fixed, or that a quick run sets."""
        not_searched = set(self.fixed)
        if default.quick:
            not_searched.update(self.method.load().config_class.quick)
        space = {name: dimension for name, dimension in self.space.items() if name not in not_searched}
        return resolved(space, default.params)

    def spec(self, source: Source, protocol: Mapping[str, Any], objective: Objective, **run: Any) -> StudySpec:
        default = Recipe.new(self.method, source, protocol, self.fixed, **run)
        return StudySpec(
            default=default,
            space=self.searched(default),
            space_name=self.space_name,
            objective=objective.objective,
            pareto=objective.pareto,
            overrides=self.fixed,
        )


def check_memory_can_vary(spec: StudySpec) -> None:
    """Refuses --pareto for a bundled method whose space cannot change its memory, and warns for a user's method."""
    points: list[dict[str, Any]] = [{}]  # the default, and then the points that change one hyperparameter
    for name, dimension in spec.space.items():
        points += [{name: value} for value in dimension.grid()]
    with spec.method.running():
        capacities = {spec.default.with_params(point).config.capacity(1) for point in points}
    if len(capacities) > 1:
        return
    searched = ", ".join(spec.space)
    if spec.method.bundled:
        raise InputError(
            f"`--pareto` trades accuracy against memory, but none of {searched} changes the memory of "
            f"{spec.method.label}. Leave out `--pareto`, or search a hyperparameter such as buffer_size."
        )
    log.warning(
        "None of %s changes the capacity of %s, so `--pareto` may find one memory only, and so no trade-off.",
        searched,
        spec.method.label,
    )


def check_runs(dataset: Dataset, tested: Sequence[Recipe], validated: Sequence[Recipe]) -> list[str]:
    """Raises now what these runs would raise later, and returns warnings. `validated` need validation images too."""
    for recipe in (*tested, *validated):
        check_data_fits(recipe, dataset)
    validates = {recipe.protocol: False for recipe in tested} | {recipe.protocol: True for recipe in validated}
    warnings = []
    for protocol in validates:
        warnings += check_protocol(dataset, protocol, validates[protocol])
    return list(dict.fromkeys(warnings))


def with_data(specs: Sequence[StudySpec], root: Path | None) -> list[StudySpec]:
    """Checks each study against its dataset, and returns the specs with their datasets' fingerprints."""
    found = {}
    for source in dict.fromkeys(spec.source for spec in specs):
        dataset, found[source] = sources.load(source, root)
        for warning in check_runs(dataset, [], [spec.default for spec in specs if spec.source == source]):
            log.warning("%s", warning)
    return [spec.with_source(found[spec.source]) for spec in specs]


def fixed_by_method(fixed: Mapping[str, Any], methods: Sequence[Method]) -> list[Params]:
    """Returns each method's fixed hyperparameters.

    A hyperparameter is fixed in every method that has it. A hyperparameter that no method has is an error.
    """
    classes = [method.load().config_class for method in methods]
    by_method: list[dict[str, Any]] = [{} for _ in methods]
    for given, raw in fixed.items():
        errors = []
        for config_class, chosen in zip(classes, by_method, strict=True):
            try:
                fields.field_name(config_class, given)
            except InputError as error:
                errors.append(error)
            else:
                chosen[given] = raw
        if len(errors) == len(classes):
            raise errors[0]
    return [fields.parse_all(config_class, chosen) for config_class, chosen in zip(classes, by_method, strict=True)]
