"""Plans `czsl search`: one study for each method on each dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from czsl.data.source import Source
from czsl.errors import InputError
from czsl.files import safe_name
from czsl.hpo import planning
from czsl.hpo.pruning import cost_share
from czsl.hpo.sampler_objects import check_sampler
from czsl.hpo.samplers import check_optunas_parts
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.options import ConfirmOptions, Objective
from czsl.request import SearchRequest
from czsl.storage.experiment import Cell, measures
from czsl.storage.opening import find_destination
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Recipe, default_objective, resolve_protocol
from czsl.workflows.datasets import NAME_THE_DATA, source_of
from czsl.workflows.plan import Plan, Runs


@dataclass(frozen=True)
class SearchPlan(Plan):
    request: SearchRequest
    specs: Sequence[StudySpec]

    @property
    def command(self) -> str:
        return "search"

    @property
    def study_specs(self) -> Sequence[StudySpec]:
        return self.specs

    @property
    def first_recipes(self) -> list[Recipe]:
        return [spec.default for spec in self.specs]

    @property
    def needs_predictions(self) -> bool:
        _, own_metrics = measures(self.request.metrics.metrics)
        return bool(own_metrics)

    @property
    def confirmation(self) -> ConfirmOptions | None:
        """How each study is confirmed after its search, if that was asked for."""
        return ConfirmOptions(**self.request.confirmation) if self.request.search.confirm else None

    def names(self) -> list[str | None]:
        """Returns each study's name. Several studies get their dataset or their method added, as in first-cub."""
        name = self.request.search.name
        if name is None:
            return [None] * len(self.specs)
        several_datasets = len({spec.source for spec in self.specs}) > 1
        names: list[str | None] = []
        for spec in self.specs:
            words = [name]
            if several_datasets:
                words.append(safe_name(spec.source.dataset))
            if len(self.methods) > 1:
                words.append(safe_name(spec.method.label))
            names.append("-".join(words))
        if len(set(names)) < len(names):
            raise InputError(
                "Two of these studies would get the same name. Leave out `--name`, or search them one by one."
            )
        return names

    def with_data(self, root: Path | None) -> Self:
        return replace(self, specs=planning.with_data(self.specs, root))

    def with_methods(self, versions: Mapping[Method, Method]) -> Self:
        return replace(self, specs=[spec.with_method(versions[spec.method]) for spec in self.specs])

    def runs_by_cell(self) -> list[tuple[Cell, list[Runs]]]:
        listed = []
        for spec in self.specs:
            cell = Cell(spec.label, spec.source.label, spec.source.dataset, spec.method.name, searched=list(spec.space))
            listed.append((cell, self._runs_of(spec)))
        return listed

    def _runs_of(self, spec: StudySpec) -> list[Runs]:
        """Lists the trials that a search still lacks, and the runs of its confirmation."""
        recipe = spec.default
        budget = self.request.budget
        folder = find_destination(self.request.output.out, spec).folder
        done = StoredStudy(folder).budget_spent() if (folder / "study.json").exists() else 0
        trials = max(0, budget.total(spec.quick) - done)
        share = cost_share(recipe.protocol) if budget.pruning == "asha" else 1
        runs = [Runs(recipe, "val", trials, recipe.folds * share)]
        if confirmation := self.confirmation:
            reruns = (confirmation.top + 1) * confirmation.seeds
            tests = 2 * confirmation.test_seeds  # of the winner and of the default
            calibrations = tests if recipe.calibrated else 0
            runs.append(Runs(recipe, "val", reruns + tests + calibrations, recipe.folds))
        return runs


def plan_search(request: SearchRequest, remote: bool = False) -> SearchPlan:
    """Checks all that can be checked without the data. If `remote` is true, the data's paths belong to a cluster."""
    named_methods = request.methods.get("method", ["icgzsl"])
    if not request.datasets.dataset or not named_methods:
        raise InputError(NAME_THE_DATA)
    _refuse_conflicts(request)
    run = request.run
    found = (source_of(each, run.data, request.output.out, remote) for each in request.datasets.dataset)
    sources = list(dict.fromkeys(found))
    datasets = [source.dataset for source in sources]
    methods = list(dict.fromkeys(map(Method.of, named_methods)))
    fixed_by_method = planning.fixed_by_method(run.fixed.values, methods)
    specs = []
    for source in sources:
        objective = _objective(request, source)
        for method, fixed in zip(methods, fixed_by_method, strict=True):
            tuning = planning.Tuning.of(method, source.dataset, request.space.space, fixed, datasets)
            spec = tuning.spec(source, run.protocol, objective, **run.options)
            if spec.pareto:
                planning.check_memory_can_vary(spec)
            specs.append(spec)
    check_sampler(request.budget.sampler, specs)
    return SearchPlan(request, specs)


def _refuse_conflicts(request: SearchRequest) -> None:
    budget = request.budget
    check_optunas_parts(budget.sampler, budget.pruning)
    if budget.prunes and request.objective.get("pareto"):
        raise InputError("A pruner such as `--asha` ranks trials by accuracy alone, so it cannot go with `--pareto`.")
    if request.confirmation and not request.search.confirm:
        flag = next(iter(request.confirmation)).replace("_", "-")
        raise InputError(f"`--{flag}` is for the confirmation. Add `--confirm`, or give it to `czsl confirm` later.")


def _objective(request: SearchRequest, source: Source) -> Objective:
    usual = default_objective(source, resolve_protocol(source, request.run.protocol))
    objective = Objective(**{"objective": usual, **request.objective})
    if usual == "top1" and objective.objective != "top1":
        raise InputError(
            f"{source.label} holds out no seen image, so it has only top1 as a metric. Leave out `--objective`."
        )
    return objective
