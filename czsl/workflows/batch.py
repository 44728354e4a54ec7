"""Runs a fixed list of jobs: those of a confirmation, an experiment, a replay or `czsl train`.

A run that is stored already is not trained again, so a command that was cut off resumes. Every command solves for the
seen offsets of its test runs here, in `calibrate`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from czsl.execution.executor import Executor
from czsl.execution.jobs import Job, Queue, Report
from czsl.execution.timings import group_of
from czsl.labels import counted, duration
from czsl.protocol.stream import Stage
from czsl.training.failure import Failure
from czsl.training.recipe import Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    run: str  # the run's digest
    result: Result | None = None
    failure: Failure | None = None
    calibration_run: str | None = None  # the digest of the validation run that solved for this run's offset


class Watcher:
    """Is told how a batch goes. This base class says nothing."""

    outlives_crashes = False  # whether a run that once crashed the interpreter is failed, and not tried again

    def task_done(self) -> None:
        """Is called after every task of a run but the last."""

    def ended(self, job: Job, outcome: Outcome, reused: bool, progress: str) -> None:
        """Is called when a run has ended. `progress` reads like "3/10; about 2 min left"."""

    def all_ended(self, total: int, reused: int) -> None:
        """Is called when the batch has ended."""


class _LineForEachRun(Watcher):
    outlives_crashes = True

    def __init__(self, metric: str) -> None:
        self.metric = metric

    def ended(self, job: Job, outcome: Outcome, reused: bool, progress: str) -> None:
        if outcome.failure:
            advice = f"`czsl logs --run {outcome.run}` shows more."
            log.info("[%s] %s: failed (%s). %s", progress, job.label, outcome.failure.headline, advice)
        elif outcome.result and not reused:
            metrics = outcome.result.metrics
            shown = "top1" if metrics[self.metric] is None else self.metric
            log.info(
                "[%s] %s: %s %.2f, %s", progress, job.label, shown, metrics[shown], duration(outcome.result.seconds)
            )

    def all_ended(self, total: int, reused: int) -> None:
        if reused:
            log.info("%d of those %d runs were stored already.", reused, total)


def run_all(
    executor: Executor, folder: Path, labelled: Sequence[tuple[str, Recipe]], stage: Stage, metric: str
) -> list[Outcome]:
    """Returns an outcome for each labelled recipe, in order. Test runs are calibrated first.

    A failure ends the other repeats of the same configuration, and nothing else. The log shows `metric`.
    """
    watcher = _LineForEachRun(metric)
    jobs = [Job(None, recipe, stage, label=label, group=group_of(label)) for label, recipe in labelled]
    if stage == "val":
        return run_jobs(executor, folder, jobs, watcher)
    for job in jobs:
        executor.timings.expect(job.label, "test", 1)
    calibrated = calibrate(executor, folder, jobs, watcher)
    ready = [job for job, solving in calibrated if not solving or not solving.failure]
    tested = iter(run_jobs(executor, folder, ready, watcher))
    outcomes = []
    for _, solving in calibrated:
        if solving is None:
            outcomes.append(next(tested))
        elif solving.failure:
            outcomes.append(solving)
        else:
            outcomes.append(replace(next(tested), calibration_run=solving.run))
    return outcomes


def calibrate(
    executor: Executor, folder: Path, jobs: Sequence[Job], watcher: Watcher
) -> list[tuple[Job, Outcome | None]]:
    """Returns each test job with its offset, and the outcome of the validation run that solved for that offset.

    An offset fits only the run that it was solved for. A job that has its own offset already needs no validation run.
    """
    calibrated: list[tuple[Job, Outcome | None]] = [(job, None) for job in jobs]
    unsolved = {number: job for number, job in enumerate(jobs) if job.recipe.known_offset("test") is None}
    if not unsolved:
        return calibrated
    log.info("Solving for the seen offset of %s on validation images.", counted(len(unsolved), "run"))
    validations = [replace(job, recipe=job.recipe.for_calibration(), stage="val") for job in unsolved.values()]
    outcomes = run_jobs(executor, folder, validations, watcher)
    for (number, job), outcome in zip(unsolved.items(), outcomes, strict=True):
        recipe = job.recipe.with_solved(outcome.result.offset, "test") if outcome.result else job.recipe
        calibrated[number] = replace(job, recipe=recipe), outcome
    return calibrated


def run_jobs(executor: Executor, folder: Path, jobs: Sequence[Job], watcher: Watcher) -> list[Outcome]:
    """Returns an outcome for each job, in order. The checkpoints go into `folder`."""
    batch = _Batch(executor, folder, jobs, watcher)
    executor.run(batch)
    watcher.all_ended(batch.total, batch.reused)
    return [batch.outcomes[number] for number in range(len(jobs))]


class _Batch(Queue):
    """Jobs that differ only in their offsets are twins. Only the first is trained, and it gives all their scores."""

    def __init__(self, executor: Executor, folder: Path, jobs: Sequence[Job], watcher: Watcher) -> None:
        self.executor = executor
        self.folder = folder
        self.watcher = watcher
        self.outlives_crashes = watcher.outlives_crashes
        self.total = len(jobs)
        self.done = 0
        self.reused = 0
        self.outcomes: dict[int, Outcome] = {}
        self.runs: dict[int, str] = {}
        self.failed_groups: dict[str, Outcome] = {}
        by_run: dict[str, list[Job]] = {}
        for number, job in enumerate(jobs):
            by_run.setdefault(job.recipe.digest(job.stage, ""), []).append(replace(job, key=number))
            executor.timings.expect(job.label, job.stage, 1)
        for twins in by_run.values():
            twins.sort(key=lambda job: not job.recipe.needs_rehearsal(job.stage))
        self.twins = {twins[0].key: twins for twins in by_run.values()}
        self.waiting = (twins[0] for twins in by_run.values())

    def next(self) -> Job | None:
        """Skips a job if another run of its group has failed, since the group is then of no use."""
        for job in self.waiting:
            if any(twin.group not in self.failed_groups for twin in self.twins[job.key]):
                return job
            self._end_in_failure(job, self.failed_groups[job.group])
        return None

    def named(self, job: Job, run: str) -> None:
        self.runs[job.key] = run

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        self.watcher.task_done()
        return False

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        twins = self.twins[job.key]
        for twin in twins:
            own_result = result if twin.key == job.key else result.as_run_of(twin.recipe)
            self._end(twin, Outcome(self.runs[job.key], own_result))
        if reused:
            self.reused += len(twins)
        self.executor.timings.note(job.group, result.seconds, trial=False, whole=True)
        self._tell_watcher(job, reused)

    def failed(self, job: Job, failure: Failure) -> None:
        self._end_in_failure(job, Outcome(self.runs[job.key], failure=failure))
        self._tell_watcher(job, reused=False)

    def _end_in_failure(self, job: Job, outcome: Outcome) -> None:
        for twin in self.twins[job.key]:
            self.failed_groups.setdefault(twin.group, outcome)
            self._end(twin, outcome)

    def _end(self, job: Job, outcome: Outcome) -> None:
        self.outcomes[job.key] = outcome
        self.done += 1
        self.executor.timings.expect(job.label, job.stage, 0)

    def _tell_watcher(self, job: Job, reused: bool) -> None:
        progress = f"{self.done}/{self.total}{self.executor.time_left()}"
        self.watcher.ended(job, self.outcomes[job.key], reused, progress)
