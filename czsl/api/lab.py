"""A results folder at work: the executor that runs things for it, and the mirror that tells MLflow."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from czsl.api.progress import progress_bar
from czsl.execution.executor import Executor
from czsl.execution.resources import Resources
from czsl.files import check_writable
from czsl.methods.core.method import Method
from czsl.studies.opening import Destination, open_study
from czsl.studies.store import Store
from czsl.studies.study import Study
from czsl.tracking import database
from czsl.tracking.mirror import Mirror
from czsl.training.recipe import Params

log = logging.getLogger(__name__)


class Lab(ExitStack):
    """Making one checks the resources. Entering it starts the mirror."""

    def __init__(
        self, store: Store, resources: Resources, methods: Sequence[Method], mlflow_experiment: str | None = None
    ) -> None:
        super().__init__()
        database.check_uri()
        self.mlflow_experiment = mlflow_experiment
        self.store, self.out, self.executor = store, store.out, _executor(resources.checked(), store, methods)

    def __enter__(self) -> "Lab":
        check_writable(self.out)
        self.mirror = self.enter_context(Mirror(self.out, self.mlflow_experiment))
        self.enter_context(self.executor)
        if not self.executor.resources.in_process:  # a bar would be in the way of a debugger's prompt
            self.executor.progress = self.enter_context(progress_bar("Running"))
        return self

    @contextmanager
    def working_on(self, destination: Destination, searching: bool = True) -> Iterator[Study]:
        if not destination.repeat:
            log.info("Study %s: %s", destination.folder.name, destination.plan.describe())
        warn_of_slow_precision(destination.plan.fixed, self.executor.resources)
        with open_study(destination) as study, self.mirror.following(study.folder, searching):
            yield study
            if study.leaders() and not study.repeat:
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
    from czsl.execution.on_ray import OnRay

    return OnRay(resources, store, methods)
