"""A search: trials from the sampler, until the study has as many as were asked for."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from czsl.errors import InputError
from czsl.execution.executor import Executor
from czsl.execution.jobs import Job, Queue, Report
from czsl.execution.side_by_side import SideBySide
from czsl.files import write_json
from czsl.labels import assignments, counted, duration
from czsl.options import Budget
from czsl.protocol.calibration import RULES
from czsl.storage.live import remove_live, write_live
from czsl.storage.study import StoredStudy
from czsl.training.failure import Failure
from czsl.training.recipe import Params
from czsl.training.result import Result
from czsl.workflows.failures import FailureWatch

log = logging.getLogger(__name__)


def search(
    study: StoredStudy,
    executor: Executor,
    budget: Budget,
    changed: Callable[[], None] = lambda: None,
    carried_over: Sequence[Params] = (),
) -> str | None:
    """Returns what went wrong, if the search had to stop or found nothing. `changed` hears of the journal's news."""
    journal, spec = study.journal, study.spec
    journal.begin(budget.sampler, budget.total(spec.quick), carried_over)
    queue = _Trials(study, budget, changed)
    if queue.done >= queue.total:
        log.info("It has %s already. A larger --trials extends it.", counted(queue.done, "trial"))
        return queue.failures.conclude()
    if queue.done:
        log.info("Resuming, with %d of %d trials done.", queue.done, queue.total)
    elif outside := {name: x for name, x in spec.default_params.items() if spec.space[name].nearest(x) != x}:
        log.info(
            "The default (%s) is outside the space, so the first trial is the nearest point.", assignments(outside)
        )
    executor.start()
    try:
        executor.run(queue)
    except KeyboardInterrupt:
        journal.interrupt()
        raise
    return queue.failures.conclude()


def search_side_by_side(
    studies: Mapping[str, StoredStudy], executor: Executor, budget: Budget, changed: Callable[[Path], None]
) -> list[str | None]:
    """Like `search`, for several studies, each under the label that its lines of progress get."""
    queues = []
    for label, study in studies.items():
        study.journal.begin(budget.sampler, budget.total(study.spec.quick))
        queues.append(_Trials(study, budget, partial(changed, study.folder), label))
    try:
        executor.run(SideBySide(queues))
    except KeyboardInterrupt:
        for study in studies.values():
            study.journal.interrupt()
        raise
    return [queue.failures.conclude() for queue in queues]


class _Trials(Queue):
    def __init__(self, study: StoredStudy, budget: Budget, changed: Callable[[], None], label: str = "") -> None:
        self.budget, self.changed, self.label = budget, changed, label
        self.folder, self.journal, self.spec = study.folder, study.journal, study.spec
        self.done, self.total = study.budget_spent(), budget.total(self.spec.quick)
        self.best = max(map(study.score, study.leaders()), default=-math.inf)
        self.failures = FailureWatch(study, self.total)
        self.running: dict[int, Params] = {}
        self.began_at: float | None = None
        self.closed = False

    def next(self) -> Job | None:
        if self.closed or self.failures.hopeless or self.done + len(self.running) >= self.total:
            return None
        if self.began_at is not None and time.monotonic() - self.began_at > self.budget.time_budget:
            self._close("The time budget is spent, so no more trials start. The same command goes on from here.")
            return None
        if (asked := self.journal.ask()) is None:
            self._close("Every point of the grid has been tried.")
            return None
        number, params = asked
        first, self.running[number] = self.began_at is None and not self.label, params
        self.began_at = self.began_at or time.monotonic()
        return Job(number, self.spec.default.with_params(params), "val", first, report_scores=True)

    def named(self, job: Job, run: str) -> None:
        self.journal.name_run(job.key, run)
        self.changed()

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        if report.estimate:
            self._announce(report.estimate, slots)
        if not report.result:
            return False
        write_live(
            self.folder,
            job.key,
            report.result,
            solving=job.recipe.seen_offset in RULES and not job.recipe.has_offset_by_task,
        )
        self.changed()
        if not self.budget.asha:
            return False
        hopeless = self.journal.should_prune(job.key, report.tasks_done, report.result.metrics[self.spec.objective])
        if not hopeless or self.running[job.key] == self.spec.default_params:  # the default is the baseline
            return False
        self.journal.prune(job.key, report.result)
        self.failures.succeeded()
        self._ended(job, f"pruned after task {report.tasks_done}")
        return True

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        if self.spec.pareto and not result.declares_memory:
            raise InputError(f"--pareto needs the memory of {self.spec.method.label}. Give it the property `memory`.")
        write_json(self.folder / "accuracy" / f"{job.key}.json", {"accuracy": result.accuracy()})
        self.journal.complete(job.key, result)
        self.failures.succeeded()
        value = result.metrics[self.spec.objective]
        self.best = max(self.best, value)
        cost = "from a stored run" if reused else duration(result.seconds)
        self._ended(job, f"{self.spec.objective} {value:.2f} (best {self.best:.2f}), {cost}")

    def failed(self, job: Job, failure: Failure) -> None:
        self.journal.fail(job.key, failure)
        self.failures.failed(job.key, failure)
        outcome = "failed, and does not count" if failure.excusable else "failed"
        self._ended(job, f"{outcome} ({failure.headline})", counts=not failure.excusable)

    def _ended(self, job: Job, outcome: str, counts: bool = True) -> None:
        self.done += counts
        remove_live(self.folder, job.key)
        self.changed()
        trial = f"{self.label}, trial {job.key}" if self.label else f"trial {job.key}"
        log.info("[%d/%d] %s: %s  %s", self.done, self.total, trial, outcome, assignments(self.running.pop(job.key)))

    def _close(self, reason: str) -> None:
        self.closed = True
        log.info("%s", reason)

    def _announce(self, seconds: float, slots: int) -> None:
        remaining = self.total - self.done
        total = seconds * math.ceil(remaining / max(1, slots))
        advice = " For a first look, try --quick or --time-budget." if total > 3600 and not self.spec.quick else ""
        log.info(
            "Estimate: up to about %s a trial, so %s for %s, %d at a time.%s",
            *(duration(seconds), duration(total), counted(remaining, "trial"), min(slots, remaining), advice),
        )
