"""A fixed list of runs. Those that are stored are not run again, so whatever is cut off resumes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from czsl.execution.executor import Executor
from czsl.execution.jobs import Job, Queue
from czsl.labels import duration
from czsl.protocol.stream import Stage
from czsl.training.failure import Failure
from czsl.training.recipe import Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    run: str  # its digest
    result: Result | None = None
    failure: Failure | None = None


def run_all(
    executor: Executor, folder: Path, labelled: Sequence[tuple[str, Recipe]], stage: Stage, metric: str = "mHA"
) -> list[Outcome]:
    """An outcome for each recipe, in order. A failure does not stop the others."""
    queue = _Batch(folder, labelled, stage, metric)
    executor.run(queue)
    if queue.reused:
        log.info("%d of those %d runs were stored already.", queue.reused, queue.total)
    return [queue.outcomes[number] for number in range(len(labelled))]


class _Batch(Queue):
    def __init__(self, folder: Path, labelled: Sequence[tuple[str, Recipe]], stage: Stage, metric: str) -> None:
        self.folder, self.metric, self.done, self.total, self.reused = folder, metric, 0, len(labelled), 0
        self.labels = [label for label, _ in labelled]
        self.outcomes: dict[int, Outcome] = {}
        self.runs: dict[int, str] = {}
        twins: dict[str, list[Job]] = {}  # jobs that are one run, of which only the first is handed out
        for number, (_, recipe) in enumerate(labelled):
            twins.setdefault(recipe.digest(stage, ""), []).append(Job(number, recipe, stage))
        self.twins = {jobs[0].key: jobs for jobs in twins.values()}
        self.firsts = (jobs[0] for jobs in twins.values())

    def next(self) -> Job | None:
        return next(self.firsts, None)

    def named(self, job: Job, run: str) -> None:
        self.runs[job.key] = run

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        for each in self.twins[job.key]:
            own = result if each.key == job.key else result.at_offset(each.recipe.params["seen_offset"])
            self.outcomes[each.key] = Outcome(self.runs[job.key], own)
            self.done, self.reused = self.done + 1, self.reused + reused
        if not reused:
            self._say(job, f"{self.metric} {result.metrics[self.metric]:.2f}, {duration(result.seconds)}")

    def failed(self, job: Job, failure: Failure) -> None:
        for each in self.twins[job.key]:
            self.outcomes[each.key] = Outcome(self.runs[job.key], failure=failure)
            self.done += 1
        self._say(job, f"failed ({failure.headline}). `czsl logs --run {self.runs[job.key]}` shows more.")

    def _say(self, job: Job, outcome: str) -> None:
        log.info("[%d/%d] %s: %s", self.done, self.total, self.labels[job.key], outcome)
