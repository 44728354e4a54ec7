"""`czsl.search`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Unpack, overload

from czsl import options as o
from czsl.api import keywords
from czsl.api.arguments import Arguments, takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.comparison import Forecast
from czsl.api.datasets import source_of
from czsl.api.keywords import DatasetLike, MethodLike, SearchKeywords
from czsl.api.session import Session, on_this_machine
from czsl.api.study import Study
from czsl.data.source import Source
from czsl.errors import CzslError, InputError
from czsl.execution.resources import Resources
from czsl.fields import Seconds
from czsl.files import safe_name
from czsl.hpo.planning import check_memory_can_vary, draft_spec, fixed_by_method, with_data
from czsl.hpo.samplers import check_optunas_parts
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.protocol.settings import Protocol
from czsl.storage.experiment import measures
from czsl.storage.opening import find_destination
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.training.recipe import default_objective, resolve_protocol
from czsl.workflows import search as searches
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.confirm import confirm
from czsl.workflows.forecast import forecast_search
from czsl.workflows.replay import replaying
from czsl.workflows.warm_start import earlier_bests, starting_points

Datasets = DatasetLike | Sequence[DatasetLike]
Methods = MethodLike | Sequence[MethodLike]


class SearchError(CzslError):
    """A search found nothing, or had to stop. `studies` has every study of the call, each with its `error` or None."""

    def __init__(self, message: str, studies: Sequence[Study] = ()) -> None:
        super().__init__(message)
        self.studies = [*studies]


@overload
def search(  # type: ignore[overload-overlap]
    dataset: DatasetLike, method: MethodLike = ..., *, dry_run: Literal[False] = ..., **options: Unpack[SearchKeywords]
) -> Study: ...
@overload
def search(
    dataset: Datasets, method: Methods = ..., *, dry_run: Literal[False] = ..., **options: Unpack[SearchKeywords]
) -> list[Study]: ...
@overload
def search(
    dataset: Datasets, method: Methods = ..., *, dry_run: Literal[True], **options: Unpack[SearchKeywords]
) -> Forecast: ...
@takes(keywords.SEARCH)
@public_call()
def search(
    dataset: Datasets, method: Methods = "icgzsl", *, dry_run: bool = False, **options: Unpack[SearchKeywords]
) -> Study | list[Study] | Forecast:
    """Searches a method's hyperparameters on validation images. Called again, it resumes.

    `dataset` may also be a `czsl.Dataset`, `method` a `Learner` class, and `space` a dict such as
    `{"lr": {"low": 1e-4, "high": 1e-2, "log": True}}`, whose entries may be Optuna's distributions. `sampler` and
    `pruner` may be Optuna's objects.

    Returns:
        The study. For a list of datasets or of methods, a list of studies with equal budgets.

    Raises:
        InputError: if an argument is wrong. Nothing has run by then.
        SearchError: if no trial succeeded, or the search had to stop.
    """
    arguments = Arguments(keywords.SEARCH, {"dataset": dataset, "method": method, "dry_run": dry_run, **options})
    set_verbosity(arguments)
    if arguments.build(o.DryRun).dry_run:
        return SearchRequest.of(arguments).forecast()
    studies = SearchRequest.of(arguments).run()
    if errors := [study.error for study in studies if study.error]:
        raise SearchError("\n".join(errors), studies)
    return studies if isinstance(dataset, list | tuple) or isinstance(method, list | tuple) else studies[0]


@dataclass(frozen=True)
class SearchRequest:
    """A search's arguments, validated as far as they can be without the data or the machine that will run it."""

    specs: Sequence[StudySpec]
    arguments: Arguments
    resources: Resources

    @classmethod
    def of(cls, arguments: Arguments, remote: bool = False) -> "SearchRequest":
        """Validates the options. If `remote` is true, data paths belong to the cluster and are not checked here."""
        datasets, methods = arguments.build(o.Datasets).dataset, arguments.values.get("method", ["icgzsl"])
        objective, options = arguments.build(o.Objective), arguments.build(o.SearchOptions)
        if not datasets or not methods:
            raise InputError(
                "Name the data with --dataset: sun, cub, awa1, awa2, apy, a folder, or demo for a first try."
            )
        check_optunas_parts((budget := arguments.build(o.Budget)).sampler, budget.pruning)
        if budget.prunes and objective.pareto:
            raise InputError("A pruner such as --asha ranks trials by accuracy alone, so it cannot go with --pareto.")
        if (confirming := arguments.given(o.ConfirmOptions)) and not options.confirm:
            flag = f"--{next(iter(confirming)).replace('_', '-')}"
            raise InputError(f"{flag} is for the confirmation. Add --confirm, or give it to `czsl confirm` later.")

        resources, data, out = arguments.build(Resources), arguments.build(o.DataOptions), arguments.build(o.Output).out
        sources = [*dict.fromkeys(source_of(each, data, out, remote) for each in datasets)]
        methods, names = [*dict.fromkeys(map(Method.of, methods))], [source.dataset for source in sources]
        space, fixed = arguments.build(o.SpaceOptions).space, arguments.build(o.FixedOptions).values
        protocol, run = arguments.given(Protocol), arguments.given(o.RunOptions)
        specs = [
            draft_spec(method, source, space, protocol, chosen, _objective(arguments, source), names, **run)
            for source in sources
            for method, chosen in zip(methods, fixed_by_method(fixed, methods), strict=True)
        ]
        if objective.pareto:
            for spec in specs:
                check_memory_can_vary(spec)
        return cls(specs, arguments, resources)

    @property
    def methods(self) -> list[Method]:
        return [spec.method for spec in self.specs]

    def check_data(self) -> list[StudySpec]:
        return with_data(self.specs, self.arguments.build(o.DataOptions).data_root)

    def forecast(self) -> Forecast:
        store, budget, costs = Store(self.arguments.build(o.Output).out), self.arguments.build(o.Budget), []
        device, threads, slots = on_this_machine(self.resources, store)
        confirming = self.arguments.build(o.ConfirmOptions) if self.arguments.build(o.SearchOptions).confirm else None
        for spec in self.check_data():
            folder = find_destination(store.out, spec).folder
            done = StoredStudy(folder).budget_spent() if (folder / "study.json").exists() else 0
            costs.append(forecast_search(spec, budget, done, confirming, device, threads))
        return Forecast(costs, slots)

    def run(self) -> list[Study]:
        """Runs each search. One that fails does not stop the others: its study has the `error`."""
        options, budget = self.arguments.build(o.SearchOptions), self.arguments.build(o.Budget)
        store = Store(self.arguments.build(o.Output).out, self.arguments.build(o.Reuse).harmless_edit)
        shown = self.arguments.build(o.MetricOptions).metrics
        store.needs_predictions = bool(measures(shown)[1])
        session = Session(store, self.resources, self.methods, self.arguments.build(o.Tracking))
        specs, studies = self.check_data(), []
        resolved = resolve_versions(store, self.methods, specs=specs)
        specs = [spec.by(resolved[spec.method]) for spec in specs]
        budget = replace(budget, time_budget=Seconds(budget.time_budget / len(specs)))
        names = _names(options.name, specs)
        destination = partial(find_destination, store.out, harmless_edit=store.harmless_edit)
        for spec, name in zip(specs, names, strict=True):
            if name is not None:
                destination(spec, name)  # which refuses a name that is taken
        earlier = [each.folder if isinstance(each, Study) else each for each in options.start_from]
        bests = [params for each in earlier for params in earlier_bests(each, store.out)]
        starts = [starting_points(spec, bests) for spec in specs]
        with session, replaying(session.executor, [spec.default for spec in specs], "search") as verified:
            for spec, name, points in zip(specs, names, starts, strict=True):
                with session.working_on(destination(spec.by(verified[spec.method]), name)) as study:
                    changed = partial(session.mlflow.changed, study.folder)
                    error = searches.search(study, session.executor, budget, changed, points)
                    if options.confirm and not error:
                        confirm(study, session.executor, self.arguments.build(o.ConfirmOptions))
                studies.append(Study(study, self.resources, error, self.arguments.build(o.Tracking)))
                if shown and not error:
                    studies[-1].measure(*shown)
        return studies


def _names(name: str | None, specs: Sequence[StudySpec]) -> list[str | None]:
    """Returns each study's name. Several studies get their dataset or their method added, as in first-cub."""
    if name is None:
        return [None] * len(specs)
    several_datasets = len({spec.source for spec in specs}) > 1
    several_methods = len({spec.method for spec in specs}) > 1
    names: list[str | None] = []
    for spec in specs:
        dataset = [spec.source.dataset] if several_datasets else []
        method = [spec.method.label] if several_methods else []
        names.append("-".join([name, *map(safe_name, dataset + method)]))
    if len(set(names)) < len(names):
        raise InputError("Two of these studies would get the same name. Leave out --name, or search them one by one.")
    return names


def _objective(arguments: Arguments, source: Source) -> o.Objective:
    usual = default_objective(source, resolve_protocol(source, arguments.given(Protocol)))
    objective = o.Objective(**{"objective": usual, **arguments.given(o.Objective)})
    if usual == "top1" != objective.objective:
        raise InputError(f"{source.label} holds out no seen image, so it has only top1. Leave out --objective.")
    return objective
