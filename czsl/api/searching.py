"""`czsl.search`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Unpack, overload

from czsl.api.arguments import for_caller, takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.comparison import Forecast
from czsl.api.keywords import DatasetLike, MethodLike, SearchKeywords
from czsl.api.session import costs_here, prepare
from czsl.api.study import Study
from czsl.errors import CzslError
from czsl.fields import Seconds
from czsl.request import SearchRequest
from czsl.storage.opening import find_destination
from czsl.workflows.confirm import confirm
from czsl.workflows.search import Search, run_searches
from czsl.workflows.search_plan import SearchPlan, plan_search
from czsl.workflows.warm_start import earlier_bests, starting_points

Datasets = DatasetLike | Sequence[DatasetLike]
Methods = MethodLike | Sequence[MethodLike]


class SearchError(CzslError):
    """The error that `czsl.search` raises when no trial succeeded, or when a search had to stop.

    Attributes:
        studies: every study of the call. A study's `error` says why that search failed, or is None.

    Example:
        >>> try:
        ...     studies = czsl.search("demo", ["eszsl"], trials=3, in_process=True, no_mlflow=True)
        ... except czsl.SearchError as error:
        ...     studies = error.studies
        >>> [study.error for study in studies]
        [None]
    """

    def __init__(self, message: str, studies: Sequence[Study] = ()) -> None:
        super().__init__(message)
        self.studies = list(studies)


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
@takes(SearchRequest)
@public_call()
def search(
    dataset: Datasets, method: Methods = "icgzsl", *, dry_run: bool = False, **options: Unpack[SearchKeywords]
) -> Study | list[Study] | Forecast:
    """Searches for the hyperparameters with which a method scores best on validation images.

    Calling the function again with the same arguments resumes the search. In Python, `space` may also be a dict such as
    `{"lr": {"low": 1e-4, "high": 1e-2, "log": True}}`, whose entries may be Optuna's distributions. `sampler` and
    `pruner` may be Optuna's objects.

    Args:
        dataset: a dataset's name, a dataset's folder or a `czsl.Dataset`, or a list of these.
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`, or a list
            of these.
        dry_run: whether to only count the runs and estimate their time.

    Returns:
        The `Study`. For a list of datasets or of methods, the result is a list of studies with equal budgets. With
        `dry_run=True`, the result is a `Forecast`.

    Raises:
        InputError: if an argument is wrong. Nothing has run by then.
        SearchError: if no trial succeeded, or the search had to stop.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> sorted(study.best.params)
        ['alpha', 'lambda_a']
    """
    request = SearchRequest.of({"dataset": dataset, "method": method, "dry_run": dry_run, **options})
    set_verbosity(request.session.verbosity)
    plan = plan_search(request)
    if request.dry_run.dry_run:
        return Forecast(*costs_here(plan, request), is_search=True)
    studies = _run(plan, request)
    errors = [study.error for study in studies if study.error]
    if errors:
        raise SearchError("\n".join(errors), studies)
    several_were_asked_for = isinstance(dataset, list | tuple) or isinstance(method, list | tuple)
    return studies if several_were_asked_for else studies[0]


def _run(plan: SearchPlan, request: SearchRequest) -> list[Study]:
    """Runs one search after the other. A search that fails does not stop the others: its study has the `error`."""
    session, plan = prepare(plan, request)
    out = session.store.out
    destination = partial(find_destination, out, harmless_edit=session.store.harmless_edit)
    names = plan.names()
    for spec, name in zip(plan.specs, names, strict=True):
        if name is not None:
            destination(spec, name)  # which refuses a name that is taken
    earlier = [each.folder if isinstance(each, Study) else each for each in request.search.start_from]
    bests = [config for each in earlier for config in earlier_bests(each, out)]
    starts = [starting_points(spec, bests) for spec in plan.specs]
    budget = replace(request.budget, time_budget=Seconds(request.budget.time_budget / len(plan.specs)))

    studies = []
    with session.running(plan) as plan:
        for spec, name, points in zip(plan.specs, names, starts, strict=True):
            with session.working_on(destination(spec, name)) as record:
                searches = [Search(record, starting_points=points)]
                [error] = run_searches(searches, session.executor, budget, session.mlflow.changed)
                if plan.confirmation and not error:
                    confirm(record, session.executor, plan.confirmation)
            study = Study(record, session.resources, error and for_caller(error), session.tracking)
            if request.metrics.metrics and not error:
                study.measure(*request.metrics.metrics)
            studies.append(study)
    return studies
