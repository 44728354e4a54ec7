"""The Tune driver, which is the child process in which Ray Tune runs.

Tune only schedules. The executor, in the parent process, decides what runs and keeps the results. Three hooks connect
Tune to the executor through a socket. `_Searcher` asks for the next trial, `_Scheduler` passes on each task's report
and asks whether the trial should stop, and `_Watcher` says when a trial gets or loses its worker. When the executor
closes the socket, the next use of the socket raises `_HungUp`. The driver then shuts Ray down and exits.
"""

import os
import shutil
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from czsl.errors import CzslError
from czsl.execution.ray import messages
from czsl.execution.ray.start import Setup, connect, end_session, nodes, survey
from czsl.execution.ray.trainable import TaskSequence
from czsl.execution.resources import Resources

RECOUNT_SECONDS = 2  # how often the cluster's nodes are listed again
WORKER_START_SECONDS = 120  # a trial that has waited longer is waiting for a place, and not for its worker to start


class _HungUp(BaseException):
    """The executor has finished or died. This is a BaseException, since Tune would blame an Exception on a trial."""


class _Channel:
    """The driver's end of the socket."""

    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()  # Tune pickles its helpers into snapshots that are never read

    def send(self, message: object) -> None:
        try:
            self._connection.send(message)
        except OSError as error:
            raise _HungUp from error

    def receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError) as error:
            raise _HungUp from error

    def pause(self) -> None:
        """Waits for a second. The executor sends nothing unasked, so a readable socket has been closed."""
        if self._connection.poll(1):
            raise _HungUp


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    channel = _Channel(descriptor)
    setup: Setup = channel.receive()
    try:
        try:
            _serve(channel, setup)
        except CzslError as error:
            channel.send(error)
        except Exception:
            channel.send(CzslError(f"Ray Tune failed. What had finished is saved.\n{traceback.format_exc()}"))
    finally:
        ray.shutdown()
        end_session(os.getpid())  # a worker that hangs would outlive Ray
        shutil.rmtree(setup.scratch, ignore_errors=True)
        os._exit(0)  # a normal exit would let Tune's threads wait for trials that are gone


def _serve(channel: _Channel, setup: Setup) -> None:
    """Starts or joins Ray, reports what the nodes offer, and then runs trials until the executor hangs up."""
    resources = connect(setup, lambda text: channel.send(messages.Note(text)), channel.pause)
    if setup.only_examines:
        channel.send(messages.Started(resources, nodes(), survey(resources.device)))
        return
    if resources.address and resources.gpus_per_trial:
        found = survey()
    else:
        found = messages.Survey(machines=[], with_gpus=[], failures=[])
    channel.send(messages.Started(resources, nodes(), found))
    _tune(channel, setup, resources)


def _tune(channel: _Channel, setup: Setup, resources: Resources) -> None:
    scheduler = _Scheduler(channel)
    tune.Tuner(
        TaskSequence,
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(channel, setup, resources),
            scheduler=scheduler,
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: "trial",
        ),
        run_config=tune.RunConfig(
            name="czsl",
            storage_path=str(setup.scratch / "tune"),
            callbacks=[_Watcher(scheduler)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


class _Searcher(tune.search.Searcher):
    """Asks the executor for each trial. The journal holds the search's state, so this class saves nothing."""

    def __init__(self, channel: _Channel, setup: Setup, resources: Resources) -> None:
        super().__init__()
        self.channel = channel
        self.resources = resources
        self.objects: dict[object, Any] = {}  # references into Ray's object store, by the key of their PutObject
        self.nodes = nodes()
        self.counted_at = time.monotonic()
        self.surroundings = {
            "home": None if resources.address else setup.home,
            "path": os.pathsep.join(setup.search_path),
        }

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if time.monotonic() - self.counted_at > RECOUNT_SECONDS:
            self.nodes = nodes()
            self.counted_at = time.monotonic()
        self.channel.send(messages.TrialRequest(trial_id, self.nodes))
        answer = self.channel.receive()
        while isinstance(answer, messages.PutObject):
            self.objects[answer.key] = ray.put(answer.content)
            answer = self.channel.receive()
        if answer is None:
            return None
        return {
            "params": answer.params,
            "order": answer.order,
            "cpus": self.resources.cpus_per_trial,
            "gpus": answer.gpu_share,
            "stream": self.objects[answer.stream],
            "learner": self.objects[answer.learner],
            **self.surroundings,
        }

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Scheduler(FIFOScheduler):
    def __init__(self, channel: _Channel) -> None:
        super().__init__()
        self.channel = channel
        self.ended: set[str] = set()  # the ids of the trials of which the executor must hear no more
        self.waiting_since: dict[Any, float] = {}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.waiting_since[trial] = time.monotonic()

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Gives a free worker to the newest trial, unless an older one is overdue.

        Tune would give the free worker to the oldest trial, and end the worker that was starting for that trial. With
        short trials, no second worker would ever finish starting.
        """
        pending = {trial: since for trial, since in self.waiting_since.items() if trial.status == trial.PENDING}
        self.waiting_since = pending
        for trial, since in pending.items():
            if time.monotonic() - since > WORKER_START_SECONDS:
                return trial
        return next(reversed(pending), None)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if trial.trial_id in self.ended:
            return self.STOP
        self.channel.send(messages.TaskResult(trial.trial_id, result["report"]))
        has_ended = self.channel.receive()
        if not has_ended:
            return self.CONTINUE
        self.ended.add(trial.trial_id)
        return self.STOP


class _Watcher(tune.Callback):
    def __init__(self, scheduler: _Scheduler) -> None:
        self.channel = scheduler.channel
        self.ended = scheduler.ended  # the same set, not a copy

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.channel.send(messages.Began(trial.trial_id))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        """Reports a dead worker. The executor decides on a retry, as only the executor knows about the timeout."""
        if trial.trial_id not in self.ended:
            self.ended.add(trial.trial_id)
            cause = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
            self.channel.send(messages.Died(trial.trial_id, cause))

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        """Drops the pickled report, which Tune would otherwise keep for each trial."""
        result.pop("report", None)
