"""A results folder in use: the executor that runs jobs for it, and its MLflow sync."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from czsl.api.calls import endings
from czsl.api.progress import progress_bar
from czsl.execution.executor import Executor
from czsl.execution.resources import Resources
from czsl.files import check_writable
from czsl.methods.loader.method import Method
from czsl.options import Tracking
from czsl.storage.opening import Destination, open_study
from czsl.storage.provenance import provenance
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.tracking import database
from czsl.tracking.sync import MlflowSync
from czsl.training.recipe import Params

log = logging.getLogger(__name__)


class Session(ExitStack):
    """The executor and the MLflow sync of one call.

    Making it validates the resources, and entering it starts the sync.
    """

    def __init__(self, store: Store, resources: Resources, methods: Sequence[Method], tracking: Tracking) -> None:
        super().__init__()
        if not tracking.no_mlflow:
            database.check_uri()
        self.provenance = provenance(methods, tracking.tag)
        self._tracking, self.mlflow = tracking, MlflowSync(store.out, tracking.mlflow_experiment)
        self.store, self.out, self.executor = store, store.out, _executor(resources.checked(), store, methods)

    def __enter__(self) -> "Session":
        check_writable(self.out)
        if not self._tracking.no_mlflow:
            endings().enter_context(self.mlflow)
        self.enter_context(self.executor)
        if not self.executor.resources.in_process:  # a bar would be in the way of a debugger's prompt
            self.executor.progress = self.enter_context(progress_bar("Running", time_left=False))
        return self

    @contextmanager
    def working_on(self, destination: Destination, searching: bool = True) -> Iterator[StoredStudy]:
        if not destination.repeat:
            log.info("Study %s: %s", destination.folder.name, destination.spec.describe())
        warn_of_slow_precision(destination.spec.fixed, self.executor.resources)
        with open_study(destination, self.provenance) as study, self.mlflow.following(study.folder, searching):
            yield study
            if not self._tracking.no_mlflow:
                draw_for_mlflow(study)


def draw_for_mlflow(study: StoredStudy) -> None:
    """Draws a study's figures into its folder, from where MLflow takes them."""
    if not study.repeat and study.leaders():
        from czsl.report.page import draw_study

        draw_study(study)


def warn_of_slow_precision(params: Params, resources: Resources) -> None:
    from czsl.methods.parts.precision import warn_if_emulated

    if not resources.address and not resources.gpus_per_trial:
        warn_if_emulated(params)


def on_this_machine(resources: Resources, store: Store) -> tuple[str, int, int]:
    """Returns the device, a run's threads and the runs at a time, for a forecast."""
    from czsl.execution.in_process import InProcess

    here = replace(resources, address=None, wait_for_nodes=0)  # type: ignore[arg-type]
    slots = 1 if here.in_process else here.resolved([here.local_node()]).slots([here.local_node()])
    return InProcess(Resources(device=here.device), store).device, here.threads, slots


def _executor(resources: Resources, store: Store, methods: Sequence[Method]) -> Executor:
    if resources.in_process:
        from czsl.execution.in_process import InProcess

        return InProcess(resources, store)
    from czsl.execution.ray.executor import OnRay

    return OnRay(resources, store, methods)
