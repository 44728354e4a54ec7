"""`czsl.compare`, `czsl.sweep` and `czsl.experiment`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from czsl.api.arguments import takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.comparison import Comparison, Forecast
from czsl.api.keywords import CompareKeywords, DatasetLike, ExperimentKeywords, MethodLike, PathLike, SweepKeywords
from czsl.api.session import Session, costs_here, prepare, warn_of_slow_precision
from czsl.errors import InputError
from czsl.hpo.study_spec import StudySpec
from czsl.options import Budget
from czsl.request import CompareRequest, ExperimentRequest, SweepRequest
from czsl.storage.opening import find_repeat_destination, locked
from czsl.workflows.experiment import spec_file
from czsl.workflows.experiment.cells import plan_experiment
from czsl.workflows.experiment.from_request import comparison_spec, file_spec, sweep_spec
from czsl.workflows.experiment.run import Searched, folder_of, run_experiment
from czsl.workflows.experiment.spec import ExperimentSpec
from czsl.workflows.search import Search, run_searches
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
@takes(CompareRequest)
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
    request = CompareRequest.of({"dataset": dataset, "method": methods, "dry_run": dry_run, **options})
    return _run(comparison_spec(request), request.experiment)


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
@takes(SweepRequest)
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
    request = SweepRequest.of({"dataset": dataset, "method": method, "dry_run": dry_run, **options})
    return _run(sweep_spec(request), request.experiment)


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
@takes(ExperimentRequest)
@public_call()
def experiment(
    file: PathLike, dataset: Datasets | None = None, *, dry_run: bool = False, **options: Unpack[ExperimentKeywords]
) -> Comparison | Forecast:
    """Runs the rows × datasets of a YAML file, or of a bundled experiment. The options narrow or shrink it.

    It returns and raises as `compare` does.
    """
    request = ExperimentRequest.of({"dataset": dataset, "dry_run": dry_run, **options})
    return _run(file_spec(file, request), request)


def bundled_experiments() -> dict[str, str]:
    """The name and the title of each experiment that comes with czsl."""
    return {name: read_yaml(path)["title"] for name, path in spec_file.bundled_experiments().items()}


def _run(spec: ExperimentSpec, request: ExperimentRequest) -> Comparison | Forecast:
    plan = plan_experiment(spec)
    set_verbosity(request.session.verbosity)
    if request.dry_run.dry_run:
        return Forecast(*costs_here(plan, request), plan.advice)
    session, plan = prepare(plan, request)
    untuned = [planned.cell.set for planned in plan.cells if not planned.study_specs]  # a search warns by itself
    if any(params.get("precision") == "bf16" for params in untuned):
        warn_of_slow_precision({"precision": "bf16"}, session.executor.resources)
    with session.running(plan) as plan:
        folder = folder_of(plan, session.store.out)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder, "experiment"):
            log.info("Experiment %s: %s", folder.name, spec.title)
            search = partial(_search_repeats, session)
            record = run_experiment(plan, folder, session.executor, search, request.time.time_budget)
            record = replace(record, provenance=session.provenance)
            record.save()
        session.mlflow.copy_experiment(folder)
    return Comparison(record)


def _search_repeats(session: Session, study_specs: Mapping[str, StudySpec], budget: Budget) -> list[Searched]:
    """Rows that differ only in their labels, or that are all tuned on one other dataset, share their studies."""
    store = session.store
    places = {
        label: find_repeat_destination(store.out, spec, store.harmless_edit) for label, spec in study_specs.items()
    }
    searches: dict[Path, Search] = {}
    with ExitStack() as opened:
        for label, place in places.items():
            if place.folder not in searches:
                study = opened.enter_context(session.working_on(place))
                searches[place.folder] = Search(study, label)
        errors = run_searches(list(searches.values()), session.executor, budget, session.mlflow.changed)
    error_of = dict(zip(searches, errors, strict=True))
    return [(searches[place.folder].study, error_of[place.folder]) for place in places.values()]
