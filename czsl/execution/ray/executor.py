"""Several runs at a time, on Ray.

Ray and Tune live in a child process, the Tune driver. They take over signals, environment variables and loggers, and
a process can have only one Ray session, so the caller's must not be theirs.
"""

import logging
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from czsl.errors import CzslError, InputError
from czsl.execution.executor import Executor, stream_key
from czsl.execution.gpus import Gpus
from czsl.execution.guards import timed_out
from czsl.execution.jobs import Queue, Report, WorkOrder
from czsl.execution.machines import gpus_are_used
from czsl.execution.ray import messages
from czsl.execution.ray.start import Setup, check_reachable, driver_environment, end_session, keep_logs
from czsl.execution.resources import Node, Resources
from czsl.libraries import users_modules
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import included, shipped_files
from czsl.storage.runs import Store
from czsl.training.failure import Failure

log = logging.getLogger(__name__)

MAX_TEMP_PATH = 12  # Ray's sockets lie some 95 characters below it, and a socket's path holds 107
SHUTDOWN_SECONDS = 60
WORKER_RESTARTS = 3


class OnRay(Executor):
    """The executor on Ray Tune. Ray starts only when a job needs it, so a finished search never waits for it."""

    def __init__(self, resources: Resources, store: Store, methods: Sequence[Method]) -> None:
        if resources.address not in (None, "auto"):
            check_reachable(str(resources.address))
        if included(resources.include) and not any(method.sources for method in methods):
            raise InputError("--include sends files with a method that is named by its file, and there is none.")
        super().__init__(resources, store)
        self._device = None if resources.address and resources.may_use_gpus else "cpu"
        self._visible_gpus: dict[str, str] = {}
        if not resources.address:
            self._resolve_here()
        self._nodes: list[Node] = []
        self._runs = 0  # that the queue had left when it began
        self._classes = {
            method.load(): _by_value(method) for method in methods if method.program and not method.sources
        }
        self._driver: subprocess.Popen | None = None
        self._shipped: set[object] = set()

    @property
    def device(self) -> str:
        if self._device is None:  # only the cluster can tell
            self.start()
        assert self._device
        return self._device

    def start(self) -> None:
        if self._driver:
            return
        declared, started = self.resources.gpus_per_trial is not None, self._start_driver()
        self.resources, self._nodes = started.resources, started.nodes
        if started.survey.failures:
            raise InputError(f"{started.survey.failures[0]}. `czsl doctor --address` examines every node.")
        if self._device is None:
            gpus = [(machine.name, machine.gpus) for machine in started.survey.machines]
            self._device = "cuda" if gpus_are_used(self.resources, gpus, declared) else "cpu"
            self.gpu_names = "; ".join(dict.fromkeys(found.names for _, found in gpus))

    def survey(self) -> messages.Survey:
        """Examines every node, with a tiny step on each. No job can run afterwards."""
        return self._start_driver(examines=True).survey

    def _resolve_here(self) -> None:
        asked, gpus = self.resources, Gpus.here()
        gpus = gpus.chosen(asked.insists_on_gpus) if asked.may_use_gpus else gpus
        wanted = asked.may_use_gpus and (gpus.listed or gpus.available or asked.gpus or asked.device == "cuda")
        found = [("This machine", gpus)] if wanted else []
        on_gpus = gpus_are_used(asked, found, declared=bool(asked.gpus))
        if on_gpus and gpus.listed:
            asked = asked.fitted_to(gpus)
            self._visible_gpus = (
                {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus.listed)} if gpus.passed_over else {}
            )
        self.resources, self.gpu_names = asked.resolved([asked.local_node()]), gpus.names
        self._device = "cuda" if on_gpus else "cpu"

    def _start_driver(self, examines: bool = False) -> messages.Started:
        parent = tempfile.gettempdir()
        self._scratch = Path(tempfile.mkdtemp(prefix="czsl", dir=parent if len(parent) <= MAX_TEMP_PATH else "/tmp"))
        ours, theirs = socket.socketpair()
        self._line = Connection(ours.detach())
        with theirs, (self._scratch / "driver.log").open("wb") as said:
            self._driver = subprocess.Popen(
                [sys.executable, "-P", "-m", "czsl.execution.ray", str(theirs.fileno())],
                env=driver_environment(self.resources, self._scratch) | self._visible_gpus,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for this process, which then hangs up
            )
        node = {} if self.resources.address else self.resources.local_node()
        paths = [] if self.resources.address else [os.path.abspath(path) for path in sys.path]  # noqa: PTH100
        self._line.send(Setup(self.resources, node, self._scratch, paths, str(Path.home()), self._logs, examines))
        return self._receive()

    @property
    def _logs(self) -> Path:
        return self.store.out.resolve() / "ray-logs"

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if self._driver:
            self._line.close()
            try:
                self._driver.wait(SHUTDOWN_SECONDS)
            finally:
                self._driver.kill()
                end_session(self._driver.pid)
                shutil.rmtree(self._scratch, ignore_errors=True)

    def _run(self, queue: Queue) -> None:
        running: dict[str, WorkOrder] = {}
        began: dict[str, float] = {}
        waiting: WorkOrder | None = None
        self._runs = max(1, queue.total - queue.done)
        while running or (waiting := waiting or self._next_work_order(queue)):
            self.start()
            match self._receive():
                case messages.TrialRequest(trial, nodes):
                    self._note_nodes(nodes)
                    if len(running) < self._most_at_once() and (order := waiting or self._next_work_order(queue)):
                        running[trial], waiting = order, None
                        self._assign(order)
                    else:
                        self._line.send(None)
                case messages.Began(trial) if trial in running:
                    began[trial] = time.monotonic()
                    self.timings.began(running[trial].run, running[trial].job)
                case messages.TaskResult(trial, report):
                    self._line.send(ended := self._hear(queue, running[trial], pickle.loads(report)))
                    if ended:
                        del running[trial]
                        began.pop(trial, None)
                case messages.Died(trial, cause):
                    self._died(queue, running.pop(trial), cause, time.monotonic() - began.pop(trial, time.monotonic()))

    def _died(self, queue: Queue, order: WorkOrder, cause: str, seconds: float) -> None:
        if worn_out := re.search(f"RuntimeError: {messages.WORN_OUT}: (.*)", cause):
            log.info("%s gets a new worker, since the last had run others, and %s.", order.job.label, worn_out[1])
            self._retry(order)
        elif seconds >= order.timeout:
            self._hear(queue, order, Report(failure=timed_out(order.timeout)))
        elif crash := self._crash_of(order):
            self._hear(queue, order, Report(failure=crash))
        elif (restarts := order.restarts + 1) <= WORKER_RESTARTS:
            log.warning(
                "%s lost its worker, and gets a new one (%d of %d).", order.job.label, restarts, WORKER_RESTARTS
            )
            self._retry(order, restarts=restarts)
        else:
            message = f"Its worker died {restarts} times. Is memory short?\n{cause}"
            self._hear(queue, order, Report(failure=Failure(message, "machine", "a dead worker")))

    def _assign(self, order: WorkOrder) -> None:
        job = order.job
        if (key := stream_key(job)) not in self._shipped:
            self._line.send(messages.PutObject(key, self._stream(job)))
        if (method := job.recipe.method) not in self._shipped:
            self._line.send(messages.PutObject(method, self._code(method)))
        self._shipped |= {key, method}
        self._line.send(messages.Assignment(dict(job.recipe.params), pickle.dumps(order), order.gpu_share, key, method))

    def _code(self, method: Method) -> object:
        if method.sources and self.resources.address:
            return method.sources.for_a_cluster(shipped_files(method, self.store.versions, self.resources.include))
        return method.sources or self._classes.get(method.load())

    def _most_at_once(self) -> int:
        """Trials that wait for a place are what makes an autoscaler add nodes."""
        if self.resources.address and self.resources.max_concurrent:
            return self.resources.max_concurrent
        return max(1, self.slots)

    def _gpu_share(self) -> float:
        """Returns a trial's GPU share. It is not enlarged while trials wait, or an autoscaler would add nodes."""
        nodes = self._nodes or [self.resources.local_node()]
        if self.resources.address and self._most_at_once() > self.resources.slots(nodes):
            return super()._gpu_share()
        return self.resources.spread(nodes, self._runs)

    def _note_nodes(self, nodes: list[Node]) -> None:
        self._nodes, slots = nodes, self.resources.slots(nodes)
        if self.slots and not slots:
            log.warning("No node can run a trial just now. Waiting for one to join.")
        self.slots = slots

    def _receive(self) -> Any:
        while True:
            try:
                message = self._line.recv()
            except (EOFError, ConnectionError) as error:
                said, advice = self._scratch / "driver.log", keep_logs(self._scratch, self._logs)
                last_words = said.read_text(errors="replace")[-2000:] if said.exists() else ""
                raise CzslError(
                    f"Ray has stopped. What had finished is saved: run the same command. {advice}\n{last_words}"
                ) from error
            if isinstance(message, CzslError):
                raise message
            if not isinstance(message, messages.Note):
                return message
            log.info("%s", message.text)


def _by_value(method: Method) -> bytes:
    """Pickles a class as it is in this process. Its files, which a worker would import, may have been edited since."""
    known = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in users_modules().items() if name not in known]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(method.load())
    except Exception as error:  # it pickles whatever the class refers to
        raise InputError(
            f"{method.label} cannot be sent to Ray's workers ({error}). Name its file, or give in_process=True."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
