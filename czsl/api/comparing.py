"""`czsl.compare`, `czsl.sweep` and `czsl.experiment`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Unpack, overload

from czsl import options as o
from czsl.api import keywords, specs
from czsl.api.arguments import Arguments, takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.comparison import Comparison, Forecast
from czsl.api.datasets import followed, source_of
from czsl.api.keywords import CompareKeywords, DatasetLike, ExperimentKeywords, MethodLike, PathLike, SweepKeywords
from czsl.api.session import Session, on_this_machine, warn_of_slow_precision
from czsl.errors import InputError
from czsl.execution.resources import Resources
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.storage.opening import find_repeat_destination, locked
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.experiment import spec_file
from czsl.workflows.experiment.design import design_of
from czsl.workflows.experiment.plan import PlannedCell, plan_cells, with_data
from czsl.workflows.experiment.run import folder_of, run_experiment
from czsl.workflows.experiment.spec import ExperimentSpec
from czsl.workflows.forecast import forecast
from czsl.workflows.replay import replaying
from czsl.workflows.search import search_side_by_side
from czsl.yaml_files import read_yaml

log = logging.getLogger(__name__)

Datasets = DatasetLike | Sequence[DatasetLike]
Methods = Sequence[MethodLike | Mapping[str, Any]]


@overload
def compare(
    dataset: Datasets,
    methods: Methods | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[CompareKeywords],
) -> Comparison: ...
@overload
def compare(
    dataset: Datasets, methods: Methods | None = None, *, dry_run: Literal[True], **options: Unpack[CompareKeywords]
) -> Forecast: ...
@takes(keywords.COMPARE)
@public_call()
def compare(
    dataset: Datasets, methods: Methods | None = None, *, dry_run: bool = False, **options: Unpack[CompareKeywords]
) -> Comparison | Forecast:
    """Repeats a whole search, calibration and test run of each method, and judges each method against the first.

    Each of `methods` is as for `search`, or a dict of `method` and any of `set`, `space` and `label`. Each repeat
    takes the seen offset `past` or no offset, whichever scores higher on validation, unless `set` has `seen_offset`.

    Returns:
        The comparison, whose `rows` are a DataFrame. A cell that fails raises nothing: see its `errors`.

    Raises:
        InputError: if an argument is wrong. Nothing has run by then.
    """
    if methods is not None and "method" in options:
        raise InputError("methods and method are one argument. Keep one.")
    arguments = Arguments(keywords.COMPARE, {"dataset": dataset, "method": methods, "dry_run": dry_run, **options})
    return ExperimentRequest.of("compare", arguments).run()


@overload
def sweep(
    dataset: Datasets | None = None,
    method: MethodLike | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[SweepKeywords],
) -> Comparison: ...
@overload
def sweep(
    dataset: Datasets | None = None,
    method: MethodLike | None = None,
    *,
    dry_run: Literal[True],
    **options: Unpack[SweepKeywords],
) -> Forecast: ...
@takes(keywords.SWEEP)
@public_call()
def sweep(
    dataset: Datasets | None = None,
    method: MethodLike | None = None,
    *,
    dry_run: bool = False,
    **options: Unpack[SweepKeywords],
) -> Comparison | Forecast:
    """Runs one method over every combination of some values, on validation images, and judges each against the first.

    `vary` is a dict such as `{"lambda_i": [0, 1, 10]}`. It returns and raises as `compare` does.
    """
    arguments = Arguments(keywords.SWEEP, {"dataset": dataset, "method": method, "dry_run": dry_run, **options})
    return ExperimentRequest.of("sweep", arguments).run()


@overload
def experiment(
    file: PathLike,
    dataset: Datasets | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[ExperimentKeywords],
) -> Comparison: ...
@overload
def experiment(
    file: PathLike, dataset: Datasets | None = None, *, dry_run: Literal[True], **options: Unpack[ExperimentKeywords]
) -> Forecast: ...
@takes(keywords.EXPERIMENT)
@public_call()
def experiment(
    file: PathLike, dataset: Datasets | None = None, *, dry_run: bool = False, **options: Unpack[ExperimentKeywords]
) -> Comparison | Forecast:
    """Runs the rows × datasets of a YAML file, or of a bundled experiment. The options narrow or shrink it.

    It returns and raises as `compare` does.
    """
    arguments = Arguments(keywords.EXPERIMENT, {"dataset": dataset, "dry_run": dry_run, **options})
    return ExperimentRequest.of("experiment", arguments, file).run()


def bundled_experiments() -> dict[str, str]:
    """The name and the title of each experiment that comes with czsl."""
    return {name: read_yaml(path)["title"] for name, path in spec_file.bundled_experiments().items()}


@dataclass(frozen=True)
class ExperimentRequest:
    """An experiment's arguments, validated as far as they can be without the data or the machine that will run it."""

    spec: ExperimentSpec
    plan: Sequence[PlannedCell]
    arguments: Arguments
    resources: Resources

    @classmethod
    def of(
        cls, command: str, arguments: Arguments, file: PathLike | None = None, remote: bool = False
    ) -> "ExperimentRequest":
        """Validates the options. If `remote` is true, data paths belong to the cluster and are not checked here."""
        out, data = arguments.build(o.Output).out, o.DataOptions(arguments.build(o.DataOptions).data_root)
        resolve = partial(source_of, data=data, out=out, remote=remote)
        if command == "experiment":
            spec = specs.experiment(file, arguments, resolve)
        else:
            spec = (specs.comparison if command == "compare" else specs.sweep)(arguments, resolve)
        if arguments.given(o.TimeBudget) and not spec.options.trials:
            raise InputError("--time-budget limits the searches, and there are none. Give --trials N.")
        columns = [replace(each, source=each.source and followed(each.source, out)) for each in spec.columns]
        spec, resources = replace(spec, columns=columns), arguments.build(Resources)
        return cls(spec, plan_cells(spec), arguments, resources)

    @property
    def methods(self) -> list[Method]:
        return self.spec.methods

    def check_data(self) -> list[PlannedCell]:
        return with_data(self.spec, self.plan, self.arguments.build(o.DataOptions).data_root)

    def run(self) -> Comparison | Forecast:
        store = Store(self.arguments.build(o.Output).out, self.arguments.build(o.Reuse).harmless_edit)
        set_verbosity(self.arguments)
        if self.arguments.build(o.DryRun).dry_run:
            device, threads, slots = on_this_machine(self.resources, store)
            options = self.spec.options
            notes = [options.advice_on_repeats()] if options.independent_repeats < o.ADVISED_REPEATS else []
            return Forecast(forecast(self.spec, self.check_data(), device, threads), slots, notes)
        store.needs_predictions = bool(self.spec.own_metrics)
        session = Session(store, self.resources, self.methods, self.arguments.build(o.Tracking))
        spec, plan = self.spec, self.check_data()
        searches = [study_spec for planned in plan for study_spec in planned.study_specs]
        runs = [replace(recipe, threads=self.resources.threads) for planned in plan for recipe in planned.recipes]
        resolved = resolve_versions(store, self.methods, specs=searches, recipes=runs)
        plan = [planned.by(resolved) for planned in plan]
        tune = partial(_search_repeats, session)
        seconds = self.arguments.build(o.TimeBudget).time_budget
        if in_bf16 := [
            planned.cell.set
            for planned in plan
            if not planned.study_specs and planned.cell.set.get("precision") == "bf16"
        ]:
            warn_of_slow_precision(in_bf16[0], session.executor.resources)
        recipes = [recipe for planned in plan for recipe in planned.first_recipes]
        with session, replaying(session.executor, recipes, str(spec.options)) as verified:
            plan = [planned.by(verified) for planned in plan]
            folder, design = folder_of(spec, plan, store.out), design_of(spec, plan)
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder, "experiment"):
                log.info("Experiment %s: %s", folder.name, spec.title)
                record = run_experiment(spec, plan, folder, session.executor, tune, seconds)
                record = replace(record, provenance=session.provenance, design=design)
                record.save()
            session.mlflow.copy_experiment(folder)
        return Comparison(record)


def _search_repeats(
    session: Session, study_specs: Mapping[str, StudySpec], budget: o.Budget
) -> list[tuple[StoredStudy, str | None]]:
    """Rows that differ only in their labels, or that are all tuned on one other dataset, share their studies."""
    places = {
        label: find_repeat_destination(session.out, study_spec, session.store.harmless_edit)
        for label, study_spec in study_specs.items()
    }
    distinct = {place.folder: (label, place) for label, place in reversed(places.items())}
    with ExitStack() as opened:
        studies = {}
        for label, place in reversed(distinct.values()):
            studies[label] = opened.enter_context(session.working_on(place))
        errors = search_side_by_side(studies, session.executor, budget, session.mlflow.changed)
    found = {study.folder: (study, error) for study, error in zip(studies.values(), errors, strict=True)}
    return [found[place.folder] for place in places.values()]
