"""Carries out a plan: opens the results folder, starts the executor, and keeps MLflow's copy up to date."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from czsl.api.calls import endings
from czsl.api.progress import progress_bar
from czsl.execution.executor import Executor
from czsl.execution.resources import Resources
from czsl.fields import Seconds
from czsl.files import check_writable
from czsl.methods.loader.method import Method
from czsl.options import Tracking
from czsl.request import ExperimentRequest, SearchRequest
from czsl.storage.opening import Destination, open_study
from czsl.storage.provenance import provenance
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.tracking import database
from czsl.tracking.sync import MlflowSync
from czsl.training.recipe import Params
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.plan import Cost, Plan
from czsl.workflows.replay import replaying

log = logging.getLogger(__name__)

P = TypeVar("P", bound=Plan)


class Session(ExitStack):
    """The executor and the MLflow sync of one call.

    Making a session checks the resources. Entering it starts the sync.
    """

    def __init__(self, store: Store, resources: Resources, methods: Sequence[Method], tracking: Tracking) -> None:
        super().__init__()
        if not tracking.no_mlflow:
            database.check_uri()
        self.store = store
        self.resources = resources
        self.tracking = tracking
        self.provenance = provenance(methods, tracking.tag)
        self.mlflow = MlflowSync(store.out, tracking.mlflow_experiment)
        self.executor = _executor(resources.checked(), store, methods)

    def __enter__(self) -> "Session":
        check_writable(self.store.out)
        if not self.tracking.no_mlflow:
            endings().enter_context(self.mlflow)
        self.enter_context(self.executor)
        if not self.executor.resources.in_process:  # a bar would be in the way of a debugger's prompt
            self.executor.progress = self.enter_context(progress_bar("Running", time_left=False))
        return self

    @contextmanager
    def running(self, plan: P) -> Iterator[P]:
        """Enters the session, and yields the plan. A user's method that no longer replays gets a new version in it."""
        with self, replaying(self.executor, plan.first_recipes, plan.command) as versions:
            yield plan.with_methods(versions)

    @contextmanager
    def working_on(self, destination: Destination, searching: bool = True) -> Iterator[StoredStudy]:
        if not destination.repeat:
            log.info("Study %s: %s", destination.folder.name, destination.spec.describe())
        warn_of_slow_precision(destination.spec.fixed, self.executor.resources)
        with open_study(destination, self.provenance) as study, self.mlflow.following(study.folder, searching):
            yield study
            if not self.tracking.no_mlflow:
                draw_for_mlflow(study)


def prepare(plan: P, request: SearchRequest | ExperimentRequest) -> tuple[Session, P]:
    """Returns a session that has not started, and the plan with its data and the versions of the user's code."""
    store = Store(request.output.out, request.session.reuse.harmless_edit)
    store.needs_predictions = plan.needs_predictions
    resources = Resources(**request.session.resources)
    methods = plan.methods
    session = Session(store, resources, methods, Tracking(**request.session.tracking))
    plan = plan.with_data(request.run.data.data_root)
    recipes = [replace(recipe, threads=resources.threads) for recipe in plan.recipes]
    versions = resolve_versions(store, methods, specs=plan.study_specs, recipes=recipes)
    return session, plan.with_methods(versions)


def costs_here(plan: Plan, request: SearchRequest | ExperimentRequest) -> tuple[list[Cost], int]:
    """Returns what a plan would cost on this machine, and how many runs this machine trains at a time."""
    from czsl.execution.in_process import InProcess
    from czsl.workflows.forecast import forecast

    here = replace(Resources(**request.session.resources), address=None, wait_for_nodes=Seconds(0))
    nodes = [here.local_node()]
    slots = 1 if here.in_process else here.resolved(nodes).slots(nodes)
    device = InProcess(Resources(device=here.device), Store(request.output.out)).device
    return forecast(plan.with_data(request.run.data.data_root), device, here.threads), slots


def draw_for_mlflow(study: StoredStudy) -> None:
    """Draws a study's figures into its folder, from where MLflow takes them."""
    if not study.repeat and study.leaders():
        from czsl.report.page import draw_study

        draw_study(study)


def warn_of_slow_precision(params: Params, resources: Resources) -> None:
    from czsl.methods.parts.precision import warn_if_emulated

    if not resources.address and not resources.gpus_per_trial:
        warn_if_emulated(params)


def _executor(resources: Resources, store: Store, methods: Sequence[Method]) -> Executor:
    if resources.in_process:
        from czsl.execution.in_process import InProcess

        return InProcess(resources, store)
    from czsl.execution.ray.executor import OnRay

    return OnRay(resources, store, methods)
