"""A fixed list of runs. Those that are stored are not run again, so whatever is cut off resumes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from czsl.execution.executor import Executor
from czsl.execution.jobs import Job, Queue
from czsl.execution.timings import group_of
from czsl.labels import duration
from czsl.protocol.stream import Stage
from czsl.training.failure import Failure
from czsl.training.result import Result
from czsl.workflows.calibrate import Labelled, Outcome, calibrate

log = logging.getLogger(__name__)


def run_all(executor: Executor, folder: Path, labelled: Sequence[Labelled], stage: Stage, metric: str) -> list[Outcome]:
    """An outcome for each recipe, in order. Test runs are calibrated first.

    A failure ends the other repeats of the same configuration, and nothing else.
    """
    if stage == "val":
        return _run(executor, folder, labelled, "val", metric)
    for label, _ in labelled:
        executor.timings.expect(label, "test", 1)
    calibrated = calibrate(labelled, lambda unsolved: _run(executor, folder, unsolved, "val", metric))
    ready = [
        (label, recipe)
        for (label, _), (recipe, solving) in zip(labelled, calibrated, strict=True)
        if not (solving and solving.failure)
    ]
    tested = iter(_run(executor, folder, ready, "test", metric))
    return [
        solving
        if solving and solving.failure
        else replace(next(tested), calibration_run=solving.run if solving else None)
        for _, solving in calibrated
    ]


def _run(executor: Executor, folder: Path, labelled: Sequence[Labelled], stage: Stage, metric: str) -> list[Outcome]:
    queue = _Batch(executor, folder, labelled, stage, metric)
    executor.run(queue)
    if queue.reused:
        log.info("%d of those %d runs were stored already.", queue.reused, queue.total)
    return [queue.outcomes[number] for number in range(len(labelled))]


class _Batch(Queue):
    def __init__(
        self, executor: Executor, folder: Path, labelled: Sequence[Labelled], stage: Stage, metric: str
    ) -> None:
        self.folder, self.metric, self.done, self.total, self.reused = folder, metric, 0, len(labelled), 0
        self.executor = executor
        self.outcomes: dict[int, Outcome] = {}
        self.runs: dict[int, str] = {}
        self.failed_groups: dict[str, Outcome] = {}
        twins: dict[str, list[Job]] = {}  # jobs that are one run, of which only the first is handed out
        for number, (label, recipe) in enumerate(labelled):
            job = Job(number, recipe, stage, label=label, group=group_of(label))
            twins.setdefault(recipe.digest(stage, ""), []).append(job)
            executor.timings.expect(label, stage, 1)
        for jobs in twins.values():
            jobs.sort(key=lambda job: not job.recipe.needs_rehearsal(stage))
        self.twins = {jobs[0].key: jobs for jobs in twins.values()}
        self.firsts = (jobs[0] for jobs in twins.values())

    def next(self) -> Job | None:
        """Skips a job if another run of its group has failed, since the group is then of no use."""
        for job in self.firsts:
            twins = self.twins[job.key]
            if any(each.group not in self.failed_groups for each in twins):
                return job
            self._end_in_failure(job, self.failed_groups[job.group])
        return None

    def named(self, job: Job, run: str) -> None:
        self.runs[job.key] = run

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        for each in self.twins[job.key]:
            own = result if each.key == job.key else result.as_run_of(each.recipe)
            self.outcomes[each.key] = Outcome(self.runs[job.key], own)
            self.done, self.reused = self.done + 1, self.reused + reused
            self.executor.timings.expect(each.label, each.stage, 0)
        self.executor.timings.note(job.group, result.seconds, False, whole=True)
        if not reused:
            metric = "top1" if result.metrics[self.metric] is None else self.metric
            self._say(job, f"{metric} {result.metrics[metric]:.2f}, {duration(result.seconds)}")

    def failed(self, job: Job, failure: Failure) -> None:
        self._end_in_failure(job, Outcome(self.runs[job.key], failure=failure))
        self._say(job, f"failed ({failure.headline}). `czsl logs --run {self.runs[job.key]}` shows more.")

    def _end_in_failure(self, job: Job, outcome: Outcome) -> None:
        for each in self.twins[job.key]:
            self.outcomes[each.key] = outcome
            self.failed_groups.setdefault(each.group, outcome)
            self.done += 1
            self.executor.timings.expect(each.label, each.stage, 0)

    def _say(self, job: Job, outcome: str) -> None:
        log.info("[%d/%d%s] %s: %s", self.done, self.total, self.executor.time_left(), job.label, outcome)
