"""One configuration, trained in this process."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from czsl.errors import CzslError, InputError
from czsl.execution.in_process import InProcess
from czsl.execution.jobs import Job, Queue, Report
from czsl.labels import duration, shown
from czsl.training.failure import Failure
from czsl.training.loop import TrainingLoop
from czsl.training.result import Result
from czsl.workflows.calibrate import Labelled, Outcome, calibrate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Single:
    result: Result
    runs: Sequence[str]  # its stored run, and then the one that solved for its offset
    live: TrainingLoop | None  # None if the run was stored already
    calibration: Result | None = None  # the validation run that solved for its offset


def train_one(
    executor: InProcess,
    job: Job,
    rerun: bool = False,
    after_task: Callable[[TrainingLoop], None] | None = None,
) -> Single:
    """Trains one configuration. With `rerun`, nothing that is stored is used.

    A user's method may read something that czsl cannot see, so it is trained again unless an edit is declared harmless.
    """
    solving = None
    is_users = not job.recipe.method.bundled
    reuses = not rerun and (not is_users or executor.store.harmless_edit)
    job = replace(job, reuses=job.reuses and reuses, apart=is_users)
    if rerun:
        job = replace(job, resumes=False)

    def validate(unsolved: Sequence[Labelled]) -> list[Outcome]:
        queue = _One(executor, Job(None, unsolved[0][1], "val", reuses=reuses, resumes=not rerun, apart=is_users))
        result = queue.train()
        return [Outcome(queue.run, result)]

    if job.stage == "test":
        ((recipe, solving),) = calibrate([("", job.recipe)], validate)
        job = replace(job, recipe=recipe)
    queue = _One(executor, job, after_task)
    result = queue.train()
    if solving:
        return Single(result, [queue.run, solving.run], queue.live, solving.result)
    return Single(result, [queue.run], queue.live)


class _One(Queue):
    outlives_crashes = False  # whoever trains it again wants to see it crash

    def __init__(self, executor: InProcess, job: Job, after_task: Callable[[TrainingLoop], None] | None = None) -> None:
        self.executor, self.job, self.after_task = executor, job, after_task
        self.folder, self.done, self.total, self.jobs = executor.store.out, 0, 1, [job]
        self.live: TrainingLoop | None = None

    def train(self) -> Result:
        self.executor.worker.on_start = self._started
        self.executor.run(self)
        return self.result

    def next(self) -> Job | None:
        return self.jobs.pop() if self.jobs else None

    def named(self, job: Job, run: str) -> None:
        self.run = run

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        self._task_done()
        return False

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        self.result = result
        if reused:
            log.info("This very run is stored already, so nothing is trained. --rerun trains it again.")
        else:
            self._task_done()

    def failed(self, job: Job, failure: Failure) -> None:
        kind = InputError if isinstance(failure.cause, InputError) else CzslError
        raise kind(failure.message) from failure.cause

    def _started(self, run: TrainingLoop) -> None:
        self.live = run
        run.log.watcher = lambda values: log.info("  in task %d%s", run.evaluation.tasks_done + 1, _listed(values))
        if done := run.evaluation.tasks_done:
            log.info("Resuming from a checkpoint, after task %d.", done)

    def _task_done(self) -> None:
        assert self.live
        run, done = self.live, self.live.evaluation.tasks_done
        if self.after_task:
            self.after_task(run)
        last = {name: points[-1][2] for name, points in run.log.points.items() if points and points[-1][0] == done}
        log.info("[%d/%d] tasks learnt, %s%s", done, run.tasks, duration(run.seconds), _listed(last))


def _listed(values: Mapping[str, float | None]) -> str:
    return "".join(f", {name} {'not finite' if value is None else shown(value)}" for name, value in values.items())
