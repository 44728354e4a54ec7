"""From what was typed to checked plans, before Ray starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.data import source as sources
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.methods import learner_class, method_name
from czsl.protocol.stream import check_protocol
from czsl.recipe import Recipe, resolve_config, resolve_protocol
from czsl.search.plan import Plan
from czsl.search.space import read_space, space_path


@dataclass(frozen=True)
class Request:
    """What the searches of one command have in common."""

    protocol: Mapping[str, Any]
    fixed: Mapping[str, Any]
    space: str | None = None
    seed: int = 0
    quick: bool = False
    objective: str = "mHA"
    pareto: bool = False


def draft_plans(request: Request, named: Sequence[Source], methods: Sequence[str]) -> list[Plan]:
    """One for each dataset and method. All is checked that can be without reading data."""
    classes = {method: learner_class(method).config_class for method in map(method_name, methods)}
    fixed = _fixed_by_method(request.fixed, classes)
    datasets = [*sources.BENCHMARK_TASKS, sources.DEMO, *(source.dataset for source in named)]
    plans = []
    for source in dict.fromkeys(named):
        for method, config_class in classes.items():
            path = space_path(request.space, method)
            space, constants = read_space(path, config_class, source.dataset, datasets)
            config = resolve_config(method, source.dataset, {**constants, **fixed[method]}, request.quick)
            taken = {*fixed[method], *(config_class.quick if request.quick else ())}
            protocol = resolve_protocol(source, request.protocol)
            default = Recipe(method, source, protocol, config, request.seed, quick=request.quick).to_dict()
            space = {name: dimension for name, dimension in space.items() if name not in taken}
            plans.append(Plan(default, space, path.stem, request.objective, request.pareto, constants | fixed[method]))
    return plans


def with_data(plans: Sequence[Plan], root: Path | None) -> list[Plan]:
    """The plans with their data's fingerprints, once each dataset has been read and found to fit its protocol."""
    found: dict[Source, Source] = {}
    for plan in plans:
        if plan.source not in found:
            dataset, found[plan.source] = sources.load(plan.source, root)
            check_protocol(dataset, plan.protocol)
    return [replace(plan, default={**plan.default, "data": found[plan.source].to_dict()}) for plan in plans]


def _fixed_by_method(fixed: Mapping[str, Any], classes: Mapping[str, type]) -> dict[str, dict[str, Any]]:
    """With several methods, a field is set in those that have it."""
    by_method: dict[str, dict[str, Any]] = {method: {} for method in classes}
    for typed, raw in fixed.items():
        errors = []
        for method, config_class in classes.items():
            try:
                name = fields.field_name(config_class, typed)
            except InputError as error:
                errors.append(error)
            else:
                by_method[method][name] = fields.parse(config_class, name, raw)
        if len(errors) == len(classes):
            raise errors[0]
    return by_method
