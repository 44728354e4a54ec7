"""Running a queue of jobs through Ray Tune. Tune only schedules: the queue decides what runs, and keeps the results."""

import logging
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray import tune

from czsl.protocol.stream import Stream
from czsl.search.checkpoints import Checkpoints
from czsl.search.jobs import Job, Progress, Queue, Report
from czsl.search.runtime import STOP_SIGNALS, Runtime
from czsl.search.trainable import TaskSequence, Workplace

log = logging.getLogger(__name__)

WORKER_RESTARTS = 3


def run_jobs(
    queue: Queue, load: Callable[[], Stream], runtime: Runtime, checkpoints: Checkpoints | None, progress: Progress
) -> None:
    """Returns when the queue is empty. Raises KeyboardInterrupt, once the workers have stopped, on a signal."""
    resources, stream = runtime.resources, load()
    share, tasks = resources.gpus_per_trial or 0, stream.schedule.tasks
    workplace = Workplace(
        ray.put(stream), stream.stage, share, resources.threads, checkpoints, resources.checkpoint_every, runtime.home
    )
    del stream  # the object store now holds the node's only copy
    dispatcher = _Dispatcher(queue, runtime, workplace, tasks, progress)
    trainable = tune.with_parameters(TaskSequence, workplace=workplace)
    with dispatcher.catching_signals(), warnings.catch_warnings(action="ignore"):
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        tune.run(
            trainable,
            name="czsl",
            resources_per_trial={"cpu": resources.cpus_per_trial, "gpu": share},
            search_alg=_Searcher(dispatcher),
            stop=_Stopper(dispatcher),
            callbacks=[_Errors(dispatcher)],
            num_samples=-1,
            reuse_actors=True,
            max_failures=WORKER_RESTARTS,
            storage_path=str(runtime.scratch / "tune"),
            trial_dirname_creator=lambda trial: "trial",
            raise_on_failed_trial=False,
            verbose=0,
        )
    if dispatcher.reason_to_stop:
        raise dispatcher.reason_to_stop


class _Dispatcher:
    def __init__(self, queue: Queue, runtime: Runtime, workplace: Workplace, tasks: int, progress: Progress) -> None:
        self.queue, self.runtime, self.workplace, self.tasks, self.progress = queue, runtime, workplace, tasks, progress
        self.jobs: dict[str, Job] = {}
        self.tasks_done: dict[str, int] = {}
        self.reason_to_stop: BaseException | None = None
        self.slots, self.counted_at = 1, -float("inf")

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()  # Tune pickles its helpers into snapshots that are never read

    def start(self, trial: str) -> dict[str, Job] | str | None:
        self._count_slots()
        # Trials that wait for a place are what makes an autoscaler add nodes.
        asked = self.runtime.resources.address and self.runtime.resources.max_concurrent
        if self.reason_to_stop or len(self.jobs) >= (asked or max(1, self.slots)):
            return None
        with self._guard():
            if job := self.queue.next():
                self.jobs[trial] = job
                return {"job": job}
        return tune.search.Searcher.FINISHED

    def hear(self, trial: str, report: Report) -> bool:
        """Whether the job has ended."""
        if trial not in self.jobs or self.reason_to_stop:
            return True
        job, queue = self.jobs[trial], self.queue
        self.tasks_done[trial] = report.tasks_done
        with self._guard():
            if report.warning:
                log.warning("%s", report.warning)
            if report.error is not None:
                queue.failed(job, report.error)
            elif report.finished:
                queue.finished(job, report)
            if report.error is not None or report.finished or queue.stops(job, report, self.slots):
                del self.jobs[trial], self.tasks_done[trial]
                if self.workplace.checkpoints:
                    self.workplace.checkpoints.remove(self.workplace.checkpoint_name(job))
            self.progress(queue.done + sum(self.tasks_done.values()) / self.tasks, queue.total)
        return trial not in self.jobs

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self.reason_to_stop = self.reason_to_stop or KeyboardInterrupt()

        self.interrupt = interrupt
        previous = {number: signal.signal(number, interrupt) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Tune would take a failure of the driver, such as a full disk, for one of the trial, and carry on."""
        try:
            yield
        except Exception as error:
            self.reason_to_stop = error

    def _count_slots(self) -> None:
        if time.monotonic() - self.counted_at > 2:
            slots, self.counted_at = self.runtime.resources.slots(self.runtime.nodes()), time.monotonic()
            if self.slots and not slots:
                log.warning("No node can run a trial just now. Waiting for one to join.")
            self.slots = slots


class _Searcher(tune.search.Searcher):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        return self.dispatcher.start(trial_id)

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Stopper(tune.Stopper):
    """Unlike a searcher, a stopper sees every result, the last one too."""

    def __init__(self, dispatcher: _Dispatcher) -> None:
        self.dispatcher = dispatcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        report = result.pop("report", None)  # or Tune would keep every trial's for good
        return report is None or self.dispatcher.hear(trial_id, report)

    def stop_all(self) -> bool:
        return self.dispatcher.reason_to_stop is not None


class _Errors(tune.Callback):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self.dispatcher = dispatcher

    def setup(self, *args: Any, **kwargs: Any) -> None:
        self.taken_back = False

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if not self.taken_back:  # Tune takes SIGUSR1 for itself, and would end as if the search were done
            signal.signal(signal.SIGUSR1, self.dispatcher.interrupt)
            self.taken_back = True

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        error = f"Its worker died {WORKER_RESTARTS + 1} times. Is memory short?\n{trial.get_error()}"
        self.dispatcher.hear(trial.trial_id, Report(error=error))
