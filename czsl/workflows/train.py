"""Trains one configuration in this process, where the learner stays at hand for saving."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from czsl.errors import CzslError, InputError
from czsl.execution.in_process import InProcess
from czsl.execution.jobs import Job
from czsl.execution.resources import Resources
from czsl.labels import duration, shown
from czsl.methods.loader.reopening import reopened
from czsl.storage.runs import Store
from czsl.training.loop import TrainingLoop
from czsl.training.model import TrainedModel
from czsl.training.result import Result
from czsl.workflows.batch import Outcome, Watcher, calibrate, run_jobs
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.datasets import with_present_folder
from czsl.workflows.replay import OTHER_OUTCOME, same_outcome

log = logging.getLogger(__name__)

AfterTask = Callable[[TrainingLoop], None]


@dataclass(frozen=True)
class SingleRun:
    result: Result
    runs: Sequence[str]  # the digests of the run itself, and then of the run that solved for its offset
    model: TrainedModel | None  # None if the run was stored already


def train_one(executor: InProcess, job: Job, rerun: bool = False, after_task: AfterTask | None = None) -> SingleRun:
    """Trains one configuration. With `rerun`, nothing that is stored is used.

    A user's method may read something that czsl cannot see, so it is trained again unless an edit is declared harmless.
    """
    folder = executor.store.out
    is_users = not job.recipe.method.bundled
    may_reuse = not rerun and (not is_users or executor.store.harmless_edit)
    job = replace(job, reuses=job.reuses and may_reuse, resumes=job.resumes and not rerun, apart=is_users)
    solving = None
    if job.stage == "test":
        unsolved = replace(job, reuses=may_reuse, resumes=not rerun)  # no model is wanted from the validation run
        [(solved, solving)] = calibrate(executor, folder, [unsolved], _LineForEachTask(executor))
        job = replace(job, recipe=solved.recipe)
    watcher = _LineForEachTask(executor, after_task)
    [outcome] = run_jobs(executor, folder, [job], watcher)
    assert outcome.result
    runs = [outcome.run, solving.run] if solving else [outcome.run]
    calibration = solving.result if solving else None
    model = TrainedModel.of(watcher.loop, calibration) if watcher.loop else None
    return SingleRun(outcome.result, runs, model)


def train_again(result: Result, out: Path) -> tuple[Result, TrainedModel]:
    """Trains a stored run again, for its model or its predictions."""
    store = Store(out)
    executor = InProcess(Resources(device=cast(Any, result.device)), store)
    method = result.recipe.method
    recipe = replace(result.recipe, data=with_present_folder(result.recipe.data, out))
    if not method.program:
        loaded = reopened(method, None, "run", out, harmless_edit=False)
        recipe = replace(recipe, method=resolve_versions(store, [loaded], method.code or "")[loaded])
    again = train_one(executor, Job(None, recipe, result.stage, reuses=False, resumes=False))
    assert again.model
    is_comparable = result.device == "cpu" and result.evaluation and result.evaluation.best is not None
    if not method.bundled and is_comparable and not same_outcome(again.result, result):
        raise InputError(f"{method.label} {OTHER_OUTCOME} So the model of that run cannot be made again.")
    return again.result, again.model


class _LineForEachTask(Watcher):
    """Logs each task of one run, keeps hold of the run's training loop, and raises the run's failure."""

    def __init__(self, executor: InProcess, after_task: AfterTask | None = None) -> None:
        self.after_task = after_task
        self.loop: TrainingLoop | None = None
        executor.worker.on_start = self._started

    def task_done(self) -> None:
        loop = self.loop
        assert loop
        if self.after_task:
            self.after_task(loop)
        done = loop.evaluation.tasks_done
        latest = {}
        for name, points in loop.log.points.items():
            if points and points[-1][0] == done:
                _, _, latest[name] = points[-1]
        log.info("[%d/%d] tasks learnt, %s%s", done, loop.tasks, duration(loop.seconds), _listed(latest))

    def ended(self, job: Job, outcome: Outcome, reused: bool, progress: str) -> None:
        if failure := outcome.failure:
            kind = InputError if isinstance(failure.cause, InputError) else CzslError
            raise kind(failure.message) from failure.cause
        if reused:
            log.info("This very run is stored already, so nothing is trained. `--rerun` trains it again.")
        else:
            self.task_done()

    def _started(self, loop: TrainingLoop) -> None:
        def show(values: Mapping[str, float | None]) -> None:
            log.info("  in task %d%s", loop.evaluation.tasks_done + 1, _listed(values))

        self.loop = loop
        log.info("Training, with scores from %s images.", "test" if loop.stream.stage == "test" else "validation")
        loop.log.watcher = show
        if loop.evaluation.tasks_done:
            log.info("Resuming from a checkpoint, after task %d.", loop.evaluation.tasks_done)


def _listed(values: Mapping[str, float | None]) -> str:
    texts = {name: "not finite" if value is None else shown(value) for name, value in values.items()}
    return "".join(f", {name} {text}" for name, text in texts.items())
