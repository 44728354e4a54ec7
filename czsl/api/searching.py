"""`czsl.search`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from czsl.api.calls import public_call
from czsl.api.datasets import DataChoice
from czsl.api.keywords import Keywords, PathLike, as_list, as_path
from czsl.api.lab import Lab
from czsl.api.study import Study
from czsl.errors import CzslError, InputError
from czsl.execution.resources import Resources
from czsl.experiments import confirmation
from czsl.experiments import search as searches
from czsl.methods.core.method import Method
from czsl.protocol.settings import Protocol
from czsl.studies.opening import find_destination
from czsl.studies.plan import Goal, Plan
from czsl.studies.planning import draft_plan, fixed_by_method, with_data
from czsl.studies.settling import settle
from czsl.studies.store import Store
from czsl.studies.warm_start import earlier_bests, starting_points
from czsl.training.recipe import CHOSEN_RUN_FIELDS


@public_call()
def search(
    dataset: Any,
    method: Any = "icgzsl",
    *,
    space: Mapping[str, Any] | PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    trials: int | None = None,
    out: PathLike = "runs",
    **flags: Any,
) -> Any:
    """Searches a method's hyperparameters on validation images. Called again, it resumes.

    Args:
        dataset: a benchmark's name, `demo`, a folder, or a `czsl.Dataset`.
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`.
        space: a dict such as `{"lr": {"low": 1e-4, "high": 1e-2, "log": True}}`, a YAML file, or a bundled name.
            By default it is the method's own.
        set: fields to fix, which takes them out of the search.
        trials: the total wanted: 40, or 10 with `quick`.
        out: the results folder.
        **flags: any other flag of `czsl search`, with underscores: `in_process=True`, `tasks=10`, `name="first"`.

    Returns:
        The study. For a list of datasets or of methods, a list of studies with equal budgets.

    Raises:
        InputError: if an argument is wrong. Nothing has run by then.
        CzslError: if no trial succeeded, or the search had to stop.
    """
    request = SearchRequest.of(
        {"dataset": dataset, "method": method, "space": space, "set": set, "trials": trials, "out": out, **flags}
    )
    studies = request.carry_out()
    if errors := [study.error for study in studies if study.error]:
        raise CzslError("\n".join(errors))
    return studies if isinstance(dataset, list | tuple) or isinstance(method, list | tuple) else studies[0]


@dataclass(frozen=True)
class SearchRequest:
    """All that can be checked without the data, or the machine that will run it."""

    plans: Sequence[Plan]
    budget: searches.Budget
    effort: confirmation.Effort | None  # None unless it is to be confirmed
    resources: Resources
    out: Path
    data_root: Path | None
    name: str | None
    harmless_edit: bool
    start_from: Sequence[object] = ()
    mlflow_experiment: str | None = None

    @classmethod
    def of(cls, flags: Mapping[str, Any], elsewhere: bool = False) -> "SearchRequest":
        """`elsewhere`, paths to data are another machine's."""
        keywords = Keywords(flags)
        out, data = as_path(keywords.one("out", "runs"), "out"), DataChoice.of(keywords)
        datasets, methods = as_list(keywords.one("dataset", [])), as_list(keywords.one("method", "icgzsl"))
        space, fixed, run = keywords.one("space"), keywords.fixed(), keywords.take(*CHOSEN_RUN_FIELDS)
        protocol, goal, budget = keywords.fields_of(Protocol), keywords.build(Goal), keywords.build(searches.Budget)
        effort, resources = keywords.fields_of(confirmation.Effort), keywords.build(Resources)
        confirm, harmless_edit, name = keywords.flag("confirm"), keywords.flag("harmless_edit"), keywords.one("name")
        start_from = [
            each.record.folder if isinstance(each, Study) else each for each in as_list(keywords.one("start_from", []))
        ]
        mlflow_experiment = keywords.one("mlflow_experiment")
        keywords.finish()
        if not datasets or not methods:
            raise InputError(
                "Name the data with --dataset: sun, cub, awa1, awa2, apy, a folder, or demo for a first try."
            )
        if budget.asha and goal.pareto:
            raise InputError("--asha ranks trials by accuracy alone, so it cannot go with --pareto.")
        if effort and not confirm:
            flag = f"--{next(iter(effort)).replace('_', '-')}"
            raise InputError(f"{flag} is for the confirmation. Add --confirm, or give it to `czsl confirm` later.")

        sources = [*dict.fromkeys(data.source(each, out, elsewhere) for each in datasets)]
        methods, names = [*dict.fromkeys(map(Method.of, methods))], [source.dataset for source in sources]
        plans = [
            draft_plan(method, source, space, protocol, chosen, goal, names, **run)
            for source in sources
            for method, chosen in zip(methods, fixed_by_method(fixed, methods), strict=True)
        ]
        if name is not None and len(plans) > 1:
            raise InputError(f"--name names one study, and this would be {len(plans)}.")
        wanted = confirmation.Effort(**effort) if confirm else None
        return cls(
            plans,
            budget,
            wanted,
            resources,
            out,
            data.data_root,
            name and str(name),
            harmless_edit,
            start_from,
            mlflow_experiment,
        )

    @property
    def methods(self) -> list[Method]:
        return [plan.method for plan in self.plans]

    def check_data(self) -> list[Plan]:
        return with_data(self.plans, self.data_root)

    @public_call()
    def carry_out(self) -> list[Study]:
        """A search that fails does not stop the others. Its study has the `error`."""
        lab = Lab(Store(self.out, self.harmless_edit), self.resources, self.methods, self.mlflow_experiment)
        plans, studies = self.check_data(), []
        settled = settle(lab.store, self.methods)
        plans = [plan.by(settled[plan.method]) for plan in plans]
        budget = replace(self.budget, time_budget=self.budget.time_budget / len(plans))  # type: ignore[arg-type]
        destination = partial(find_destination, self.out, name=self.name, harmless_edit=self.harmless_edit)
        if self.name is not None:
            destination(plans[0])  # which refuses a name that is taken
        bests = [params for each in self.start_from for params in earlier_bests(each, self.out)]
        starts = [starting_points(plan, bests) for plan in plans]
        with lab:
            for plan, points in zip(plans, starts, strict=True):
                with lab.working_on(destination(plan)) as study:
                    error = searches.search(
                        study, lab.executor, budget, partial(lab.mirror.changed, study.folder), points
                    )
                    if self.effort and not error:
                        confirmation.confirm(study, lab.executor, self.effort)
                studies.append(Study(study, self.resources, error))
        return studies
