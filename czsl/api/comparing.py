"""`czsl.compare`, `czsl.sweep` and `czsl.experiment`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from czsl.api.arguments import for_caller, takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.comparison import Comparison, Forecast
from czsl.api.keywords import CompareKeywords, DatasetLike, ExperimentKeywords, MethodLike, PathLike, SweepKeywords
from czsl.api.session import Session, costs_here, prepare, warn_of_slow_precision
from czsl.errors import InputError
from czsl.hpo.study_spec import StudySpec
from czsl.options import Budget
from czsl.request import CompareRequest, ExperimentRequest, SweepRequest
from czsl.storage.experiment import note_studies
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
    """Compares methods on equal terms, and judges each method against the first method.

    Each method is evaluated several times, and each evaluation is called a repeat. Each repeat has its own search,
    calibration and test run. A repeat uses either no seen offset or the rule `past`, whichever scores higher on
    validation images. The rule `past` computes each task's offset from the classes that have arrived so far. If `set`
    fixes `seen_offset`, every repeat uses that value instead.

    Args:
        dataset: a dataset's name, a dataset's folder or a `czsl.Dataset`, or a list of these.
        methods: the methods to compare. Give each method as in `czsl.search`, or as a dict with the key `method` and
            any of the keys `set`, `space` and `label`.
        dry_run: whether to only count the runs and estimate their time.

    Returns:
        The `Comparison`, or a `Forecast` with `dry_run=True`. A method that fails raises no error, and is listed in the
        comparison's `errors`.

    Raises:
        InputError: if an argument is wrong. Nothing has run by then.

    Example:
        >>> comparison = czsl.compare(
        ...     "demo", ["eszsl", "gp-lda"], trials=0, seeds=2, in_process=True, no_mlflow=True
        ... )
        >>> list(comparison.rows["label"])
        ['eszsl', 'gp-lda']
    """
    if methods is not None and "method" in options:
        raise InputError("`methods` and `method` are two names for one argument. Give only one of them.")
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
    """Runs one method with every combination of the values in `vary`, and judges each combination against the first.

    By default, a sweep is scored on validation images.

    Args:
        dataset: a dataset's name, a dataset's folder or a `czsl.Dataset`, or a list of these.
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`.
        dry_run: whether to only count the runs and estimate their time.

    Returns:
        A `Comparison` with a row for each combination, or a `Forecast` with `dry_run=True`. Failures are reported as in
        `czsl.compare`.

    Example:
        >>> sweep = czsl.sweep("demo", "eszsl", vary={"alpha": [1, 100]}, seeds=2, in_process=True, no_mlflow=True)
        >>> len(sweep.rows)
        2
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
    """Runs every row of an experiment file on every dataset of that file.

    A row is a method with its settings. The options override the file, for example to make the experiment smaller.

    Args:
        file: the path of a YAML file, or a name from `czsl.bundled_experiments()`.
        dataset: the dataset, or the list of datasets, to run on. The default is the datasets of the file.
        dry_run: whether to only count the runs and estimate their time.

    Returns:
        The `Comparison`, or a `Forecast` with `dry_run=True`. Failures are reported as in `czsl.compare`.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("two.yaml").write_text("{title: Two methods, datasets: [demo], seeds: 2, rows: [eszsl, gp-lda]}")
        >>> comparison = czsl.experiment("two.yaml", in_process=True, no_mlflow=True)
        >>> list(comparison.rows["label"])
        ['eszsl', 'gp-lda']
    """
    request = ExperimentRequest.of({"dataset": dataset, "dry_run": dry_run, **options})
    return _run(file_spec(file, request), request)


def bundled_experiments() -> dict[str, str]:
    """Lists the experiments that come with czsl.

    Returns:
        A dict from each experiment's name to its title. `czsl.experiment` takes these names.

    Example:
        >>> "icgzsl-table-1" in czsl.bundled_experiments()
        True
    """
    return {name: read_yaml(path)["title"] for name, path in spec_file.bundled_experiments().items()}


def _run(spec: ExperimentSpec, request: ExperimentRequest) -> Comparison | Forecast:
    plan = plan_experiment(spec)
    set_verbosity(request.session.verbosity)
    if request.dry_run.dry_run:
        return Forecast(*costs_here(plan, request), [for_caller(advice) for advice in plan.advice])
    session, plan = prepare(plan, request)
    untuned = [planned.cell.set for planned in plan.cells if not planned.study_specs]  # a search warns by itself
    if any(params.get("precision") == "bf16" for params in untuned):
        warn_of_slow_precision({"precision": "bf16"}, session.executor.resources)
    with session.running(plan) as plan:
        folder = folder_of(plan, session.store.out)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder, "experiment"):
            log.info("Experiment %s: %s", folder.name, spec.title)
            search = partial(_search_repeats, session, folder)
            record = run_experiment(plan, folder, session.executor, search, request.time.time_budget)
            record = replace(record, provenance=session.provenance)
            record.save()
        session.mlflow.copy_experiment(folder)
    return Comparison(record)


def _search_repeats(
    session: Session, folder: Path, study_specs: Mapping[str, StudySpec], budget: Budget
) -> list[Searched]:
    """Rows that differ only in their labels, or that are all tuned on one other dataset, share their studies."""
    store = session.store
    places = {
        label: find_repeat_destination(store.out, spec, store.harmless_edit) for label, spec in study_specs.items()
    }
    note_studies(folder, [place.folder.name for place in places.values()])
    searches: dict[Path, Search] = {}
    with ExitStack() as opened:
        for label, place in places.items():
            if place.folder not in searches:
                study = opened.enter_context(session.working_on(place))
                searches[place.folder] = Search(study, label)
        errors = run_searches(list(searches.values()), session.executor, budget, session.mlflow.changed)
    error_of = dict(zip(searches, errors, strict=True))
    return [(searches[place.folder].study, error_of[place.folder]) for place in places.values()]
