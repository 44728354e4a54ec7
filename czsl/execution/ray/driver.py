"""The process in which Ray Tune runs. Tune only schedules: the executor says what runs, and keeps the results."""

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
from czsl.lazy import quick_imports

RECOUNT_SECONDS = 2
WORKER_START_SECONDS = 120  # a trial that has waited longer is waiting for a place, and not for its worker to start


class _HungUp(BaseException):
    """The executor is done, or dead. Tune would take an Exception for a trial's, and carry on."""


class _Line:
    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()  # Tune pickles its helpers into snapshots that are never read

    def tell(self, message: object) -> None:
        try:
            self._connection.send(message)
        except OSError as error:
            raise _HungUp from error

    def listen(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError) as error:
            raise _HungUp from error

    def pause(self) -> None:
        if self._connection.poll(1):
            raise _HungUp


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    line = _Line(descriptor)
    setup: Setup = line.listen()
    try:
        try:
            with quick_imports():  # Ray loads much of itself as it starts
                resources = connect(setup, lambda text: line.tell(messages.Note(text)), line.pause)
            if setup.examines:
                line.tell(messages.Started(resources, nodes(), survey(resources.device)))
                return
            found = survey() if resources.address and resources.gpus_per_trial else messages.Survey([], [], [])
            line.tell(messages.Started(resources, nodes(), found))
            _tune(line, setup, resources)
        except CzslError as error:
            line.tell(error)
        except Exception:
            line.tell(CzslError(f"Ray Tune failed. What had finished is saved.\n{traceback.format_exc()}"))
    finally:
        ray.shutdown()
        end_session(os.getpid())  # a worker that hangs outlives Ray
        shutil.rmtree(setup.scratch, ignore_errors=True)
        os._exit(0)  # Tune's threads would wait for trials that are gone


def _tune(line: _Line, setup: Setup, resources: Resources) -> None:
    scheduler = _Scheduler(line)
    tune.Tuner(
        TaskSequence,
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(line, setup, resources),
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
    def __init__(self, line: _Line, setup: Setup, resources: Resources) -> None:
        super().__init__()
        self.line, self.resources, self.objects = line, resources, dict[object, Any]()
        self.nodes, self.counted_at = nodes(), time.monotonic()
        self.surroundings = {
            "home": None if resources.address else setup.home,
            "path": os.pathsep.join(setup.search_path),
        }

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if time.monotonic() - self.counted_at > RECOUNT_SECONDS:
            self.nodes, self.counted_at = nodes(), time.monotonic()
        self.line.tell(messages.TrialRequest(trial_id, self.nodes))
        while isinstance(answer := self.line.listen(), messages.PutObject):
            self.objects[answer.key] = ray.put(answer.content)
        if answer is None:
            return None
        shipped = {"stream": self.objects[answer.stream], "learner": self.objects[answer.learner]}
        wanted = {"cpus": self.resources.cpus_per_trial, "gpus": answer.gpu_share}
        return {"params": answer.params, "order": answer.order, **wanted, **shipped, **self.surroundings}

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Scheduler(FIFOScheduler):
    def __init__(self, line: _Line) -> None:
        super().__init__()
        self.line, self.ended = line, set[str]()
        self.waiting_since: dict[Any, float] = {}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.waiting_since[trial] = time.monotonic()

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Gives a free worker to the newest trial, unless an older one is overdue.

        Tune would give it to the oldest, and end the worker that was starting for that one. With short trials, no
        further worker would ever get to finish starting.
        """
        self.waiting_since = {trial: at for trial, at in self.waiting_since.items() if trial.status == trial.PENDING}
        overdue = (trial for trial, at in self.waiting_since.items() if time.monotonic() - at > WORKER_START_SECONDS)
        return next(overdue, None) or next(reversed(self.waiting_since), None)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if trial.trial_id not in self.ended:
            self.line.tell(messages.TaskResult(trial.trial_id, result["report"]))
            if not self.line.listen():
                return self.CONTINUE
            self.ended.add(trial.trial_id)
        return self.STOP


class _Watcher(tune.Callback):
    def __init__(self, scheduler: _Scheduler) -> None:
        self.line, self.ended = scheduler.line, scheduler.ended

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.line.tell(messages.Began(trial.trial_id))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        """Tune tries no trial again. The executor decides that, since only it knows whether the trial timed out."""
        if trial.trial_id not in self.ended:
            self.ended.add(trial.trial_id)
            cause = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
            self.line.tell(messages.Died(trial.trial_id, cause))

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        """Drops the pickled report, which Tune would otherwise keep for each trial."""
        result.pop("report", None)
