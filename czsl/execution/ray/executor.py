"""The executor that does several runs at a time, on Ray.

Ray and Tune run in a child process, the Tune driver, because they take over signals, environment variables and loggers.
Also, a process can have only one Ray session, and the caller may have its own. The executor talks to the driver through
a socket, with the messages of `messages.py`. `_run` is a loop that answers one message at a time. The data and the
method's code are sent once, and stay in Ray's object store. Closing the socket makes the driver shut Ray down.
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

MAX_TEMP_PATH = 12  # Ray's sockets lie about 95 characters below this folder, and a socket's path holds 107
SHUTDOWN_SECONDS = 60
WORKER_RESTARTS = 3


class OnRay(Executor):
    """The executor on Ray Tune. Ray starts only when a job needs it, so a finished search never waits for it."""

    def __init__(self, resources: Resources, store: Store, methods: Sequence[Method]) -> None:
        if resources.address not in (None, "auto"):
            check_reachable(str(resources.address))
        if included(resources.include) and not any(method.sources for method in methods):
            raise InputError(
                "`--include` sends files with a method that is named by its file, and there is no such method."
            )
        super().__init__(resources, store)
        # None means that the device is not known until the cluster has been examined.
        self._device = None if resources.address and resources.may_use_gpus else "cpu"
        self._visible_gpus: dict[str, str] = {}
        if not resources.address:
            self._resolve_here()
        self._nodes: list[Node] = []
        self._runs_left_at_start = 0  # of the queue that is running
        self._pickled_classes = {
            method.load(): _pickle_by_value(method) for method in methods if method.program and not method.sources
        }
        self._driver: subprocess.Popen | None = None
        self._shipped: set[object] = set()  # the keys of the objects that are in Ray's object store

    @property
    def device(self) -> str:
        if self._device is None:  # only the cluster can tell
            self.start()
        assert self._device
        return self._device

    def start(self) -> None:
        if self._driver:
            return
        declared = self.resources.gpus_per_trial is not None
        started = self._start_driver()
        self.resources = started.resources
        self._nodes = started.nodes
        if started.survey.failures:
            raise InputError(f"{started.survey.failures[0]}. `czsl doctor --address` examines every node.")
        if self._device is None:
            gpus = [(machine.name, machine.gpus) for machine in started.survey.machines]
            self._device = "cuda" if gpus_are_used(self.resources, gpus, declared) else "cpu"
            self.gpu_names = "; ".join(dict.fromkeys(found.names for _, found in gpus))

    def survey(self) -> messages.Survey:
        """Examines every node, with a tiny step on each. No job can run afterwards."""
        return self._start_driver(only_examines=True).survey

    def _resolve_here(self) -> None:
        """Decides the GPUs, the GPU share and the device for a Ray on this machine."""
        asked = self.resources
        gpus = Gpus.here()
        offered = []
        if asked.may_use_gpus:
            gpus = gpus.chosen(insist=asked.insists_on_gpus)
            if gpus.listed or gpus.available or asked.insists_on_gpus:
                offered.append(("This machine", gpus))
        on_gpus = gpus_are_used(asked, offered, declared=bool(asked.gpus))
        if on_gpus and gpus.listed:
            asked = asked.fitted_to(gpus)
            if gpus.passed_over:
                self._visible_gpus = {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus.listed)}
        self.resources = asked.resolved([asked.local_node()])
        self.gpu_names = gpus.names
        self._device = "cuda" if on_gpus else "cpu"

    def _start_driver(self, only_examines: bool = False) -> messages.Started:
        parent = tempfile.gettempdir()
        if len(parent) > MAX_TEMP_PATH:
            parent = "/tmp"
        self._scratch = Path(tempfile.mkdtemp(prefix="czsl", dir=parent))
        our_end, drivers_end = socket.socketpair()
        self._channel = Connection(our_end.detach())
        with drivers_end, (self._scratch / "driver.log").open("wb") as driver_log:
            self._driver = subprocess.Popen(
                [sys.executable, "-P", "-m", "czsl.execution.ray", str(drivers_end.fileno())],
                env=driver_environment(self.resources, self._scratch) | self._visible_gpus,
                stdin=subprocess.DEVNULL,
                stdout=driver_log,
                stderr=driver_log,
                pass_fds=[drivers_end.fileno()],
                start_new_session=True,  # Ctrl-C must reach only this process, which then closes the socket
            )
        node = {} if self.resources.address else self.resources.local_node()
        paths = [] if self.resources.address else [os.path.abspath(path) for path in sys.path]  # noqa: PTH100
        setup = Setup(
            resources=self.resources,
            local_node=node,
            scratch=self._scratch,
            search_path=paths,
            home=str(Path.home()),
            logs=self._logs,
            only_examines=only_examines,
        )
        self._channel.send(setup)
        return self._receive()

    @property
    def _logs(self) -> Path:
        return self.store.out.resolve() / "ray-logs"

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if self._driver:
            self._channel.close()
            try:
                self._driver.wait(SHUTDOWN_SECONDS)
            finally:
                self._driver.kill()
                end_session(self._driver.pid)
                shutil.rmtree(self._scratch, ignore_errors=True)

    def _run(self, queue: Queue) -> None:
        running: dict[str, WorkOrder] = {}  # by Tune's id of the trial
        began_at: dict[str, float] = {}
        waiting: WorkOrder | None = None  # an order that has left the queue, and for which Tune has not asked yet
        self._runs_left_at_start = max(1, queue.total - queue.done)
        while True:
            if not running and not waiting:
                waiting = self._next_work_order(queue)
                if not waiting:
                    return
            self.start()
            match self._receive():
                case messages.TrialRequest(trial, nodes):
                    self._note_nodes(nodes)
                    order = None
                    if len(running) < self._most_at_once():
                        order = waiting or self._next_work_order(queue)
                    if order:
                        running[trial] = order
                        waiting = None
                        self._assign(order)
                    else:
                        self._channel.send(None)
                case messages.Began(trial) if trial in running:
                    began_at[trial] = time.monotonic()
                    self.timings.began(running[trial].run, running[trial].job)
                case messages.TaskResult(trial, report):
                    ended = self._handle_report(queue, running[trial], pickle.loads(report))
                    self._channel.send(ended)
                    if ended:
                        del running[trial]
                        began_at.pop(trial, None)
                case messages.Died(trial, cause):
                    order = running.pop(trial)
                    now = time.monotonic()
                    seconds = now - began_at.pop(trial, now)
                    self._handle_dead_worker(queue, order, cause, seconds)

    def _handle_dead_worker(self, queue: Queue, order: WorkOrder, cause: str, seconds: float) -> None:
        """Runs the order again on a new worker, or reports its failure. The order had run for `seconds`."""
        label = order.job.label
        worn_out = re.search(f"RuntimeError: {messages.WORN_OUT}: (.*)", cause)
        if worn_out:
            log.info("%s gets a new worker. The old worker had done other runs, and %s.", label, worn_out[1])
            self._retry(order)
            return

        failure = timed_out(order.timeout) if seconds >= order.timeout else self._crash_of(order)
        if not failure:
            restarts = order.restarts + 1
            if restarts <= WORKER_RESTARTS:
                log.warning("%s lost its worker, and gets a new one (%d of %d).", label, restarts, WORKER_RESTARTS)
                self._retry(order, restarts=restarts)
                return
            message = f"Its worker died {restarts} times. Is memory short?\n{cause}"
            failure = Failure(message, "machine", "a dead worker")
        self._handle_report(queue, order, Report(failure=failure))

    def _assign(self, order: WorkOrder) -> None:
        """Sends an order to the driver. The order's data and code go first, unless they were sent before."""
        job = order.job
        data_key = stream_key(job)
        method = job.recipe.method
        if data_key not in self._shipped:
            self._channel.send(messages.PutObject(data_key, self._stream(job)))
        if method not in self._shipped:
            self._channel.send(messages.PutObject(method, self._code(method)))
        self._shipped |= {data_key, method}
        assignment = messages.Assignment(
            params=dict(job.recipe.params),
            order=pickle.dumps(order),
            gpu_share=order.gpu_share,
            stream=data_key,
            learner=method,
        )
        self._channel.send(assignment)

    def _code(self, method: Method) -> object:
        """Returns what a worker loads the method from: its sources, its pickled class, or None if it is bundled."""
        if method.sources and self.resources.address:
            files = shipped_files(method, self.store.versions, self.resources.include)
            return method.sources.for_a_cluster(files)
        return method.sources or self._pickled_classes.get(method.load())

    def _most_at_once(self) -> int:
        """Returns how many trials Tune may hold.

        On a cluster this can be more than fit, because an autoscaler adds nodes only when trials are waiting.
        """
        if self.resources.address and self.resources.max_concurrent:
            return self.resources.max_concurrent
        return max(1, self.slots)

    def _gpu_share(self) -> float:
        """Returns a trial's GPU share. While trials wait, a larger share would make an autoscaler add nodes."""
        nodes = self._nodes or [self.resources.local_node()]
        if self.resources.address and self._most_at_once() > self.resources.slots(nodes):
            return super()._gpu_share()
        return self.resources.spread(nodes, self._runs_left_at_start)

    def _note_nodes(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        slots = self.resources.slots(nodes)
        if self.slots and not slots:
            log.warning("No node can run a trial just now. Waiting for one to join.")
        self.slots = slots

    def _receive(self) -> Any:
        """Returns the driver's next message. Notes are logged on the way, and an error is raised."""
        while True:
            try:
                message = self._channel.recv()
            except (EOFError, ConnectionError) as error:
                advice = keep_logs(self._scratch, self._logs)
                driver_log = self._scratch / "driver.log"
                end_of_log = driver_log.read_text(errors="replace")[-2000:] if driver_log.exists() else ""
                raise CzslError(
                    f"Ray has stopped. What had finished is saved: run the same command. {advice}\n{end_of_log}"
                ) from error
            if isinstance(message, CzslError):
                raise message
            if not isinstance(message, messages.Note):
                return message
            log.info("%s", message.text)


def _pickle_by_value(method: Method) -> bytes:
    """Pickles the class with its code. A worker must not import the class's files, which may have been edited."""
    known = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in users_modules().items() if name not in known]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(method.load())
    except Exception as error:  # the class may refer to anything, and that is pickled too
        raise InputError(
            f"{method.label} cannot be sent to Ray's workers ({error}). Name its file, or give `--in-process`."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
