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
from czsl.execution.timings import group_of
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
    journal.begin(budget, carried_over)
    queue = _Trials(study, executor, budget, changed, _Clock(budget.time_budget, executor))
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
    queues, clock = [], _Clock(budget.time_budget, executor)
    failed_groups: dict[str, _Trials] = {}
    for label, study in studies.items():
        study.journal.begin(budget)
        queues.append(_Trials(study, executor, budget, partial(changed, study.folder), clock, label, failed_groups))

    firsts = {queue.group: queue for queue in reversed(queues)}  # the first repeat of each row

    def priority(queue: _Trials) -> int:
        """With a time budget, all keep level. Otherwise each method is timed early, to tell the time left."""
        if budget.time_budget < math.inf:
            return queue.done + len(queue.running)
        first = firsts[queue.group]
        return executor.timings.knows(queue.group) or queue is not first or bool(first.done or first.running)

    try:
        executor.run(SideBySide(queues, priority))
    except KeyboardInterrupt:
        for study in studies.values():
            study.journal.interrupt()
        raise
    return [failed_groups.get(queue.group, queue).failures.conclude() for queue in queues]


class _Clock:
    """A time budget, which runs from the first trial."""

    def __init__(self, seconds: float, executor: Executor) -> None:
        self.seconds, self.timings, self.started, self.said = seconds, executor.timings, False, False

    def start(self) -> bool:
        """Returns whether it has started just now."""
        if first := not self.started:
            self.started, self.timings.deadline = True, time.monotonic() + self.seconds
        return first

    def has_run_out(self) -> bool:
        if (spent := not self.seconds or (self.started and time.monotonic() > self.timings.deadline)) and not self.said:
            self.said = True
            log.info("The time budget is spent, so no more trials start. The same command goes on from here.")
        return spent


class _Trials(Queue):
    def __init__(
        self,
        study: StoredStudy,
        executor: Executor,
        budget: Budget,
        changed: Callable[[], None],
        clock: _Clock,
        label: str = "",
        failed_groups: "dict[str, _Trials] | None" = None,
    ) -> None:
        """`failed_groups` has the search that failed in each row of a comparison. The row's other searches stop."""
        self.failed_groups = {} if failed_groups is None else failed_groups
        self.executor, self.changed, self.clock, self.label = executor, changed, clock, label
        self.folder, self.journal, self.spec = study.folder, study.journal, study.spec
        self.done, self.total = study.budget_spent(), budget.total(self.spec.quick)
        self.best = max(map(study.score, study.leaders()), default=-math.inf)
        self.failures = FailureWatch(study, self.total)
        self.running: dict[int, Params] = {}
        self.group, self.closed = group_of(label or study.folder.name), False
        for trial in self.journal.trials():
            if trial.result:
                executor.timings.note(self.group, trial.result.seconds, True, whole=trial.state == "complete")
        self._expect()
        self._note_if_failed()

    def next(self) -> Job | None:
        begun = self.done + len(self.running)
        if self.closed or self.failures.hopeless or self.group in self.failed_groups or begun >= self.total:
            return None
        if (begun and self.clock.has_run_out()) or (asked := self.journal.ask()) is None:
            self._close(exhausted=not self.clock.has_run_out() or not begun)
            return None
        (number, params), first = asked, self.clock.start() and not self.label
        self.running[number], recipe = params, self.spec.default.with_params(params)
        label = f"{f'{self.label}, trial' if self.label else 'Trial'} {number} ({assignments(params)})"
        return Job(number, recipe, "val", first and not self.done, report_scores=True, label=label, group=self.group)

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
        return self._pruned(job, report.result, finished=False)

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        if self.spec.pareto and not result.declares_memory:
            raise InputError(f"--pareto needs the memory of {self.spec.method.label}. Give it the property `memory`.")
        if self._pruned(job, result, finished=True):
            return
        write_json(self.folder / "accuracy" / f"{job.key}.json", {"accuracy": result.accuracy()})
        self.journal.complete(job.key, result)
        self.failures.succeeded()
        self.executor.timings.note(self.group, result.seconds, True, whole=True)
        value = result.metrics[self.spec.objective]
        self.best = max(self.best, value)
        cost = "from a stored run" if reused else duration(result.seconds)
        self._ended(job, f"{self.spec.objective} {value:.2f} (best {self.best:.2f}), {cost}")

    def _pruned(self, job: Job, result: Result, finished: bool) -> bool:
        def value(task: int) -> float:
            return result.after(task).metrics[self.spec.objective]

        if not (task := self.journal.report(job.key, result.scored[0].tasks_done, value, finished)):
            return False
        self.journal.prune(job.key, result.after(task))
        self.failures.succeeded()
        self.executor.timings.note(self.group, result.seconds, True, whole=False)
        self._ended(job, f"pruned after task {task}")
        return True

    def failed(self, job: Job, failure: Failure) -> None:
        self.journal.fail(job.key, failure)
        self.failures.failed(job.key, failure)
        outcome = "failed, and does not count" if failure.excusable else "failed"
        self._ended(job, f"{outcome} ({failure.headline})", counts=not failure.excusable)
        self._note_if_failed()

    def _note_if_failed(self) -> None:
        found_nothing = self.best == -math.inf and self.done >= self.total
        if not self.running and (self.failures.hopeless or found_nothing):
            self.failed_groups.setdefault(self.group, self)

    def _ended(self, job: Job, outcome: str, counts: bool = True) -> None:
        self.done += counts
        remove_live(self.folder, job.key)
        self.changed()
        self._expect()
        trial = f"{self.label}, trial {job.key}" if self.label else f"trial {job.key}"
        left, params = self.executor.time_left(), assignments(self.running.pop(job.key))
        log.info("[%d/%d%s] %s: %s  %s", self.done, self.total, left, trial, outcome, params)

    def _expect(self) -> None:
        left = 0 if self.closed else max(0, self.total - self.done)
        self.executor.timings.expect(self.label or self.folder.name, "trial", left)

    def _close(self, exhausted: bool) -> None:
        self.closed = True
        self._expect()
        if exhausted and not self.label:
            points = counted(self.done + len(self.running), "point")
            log.info("The space has only %s to try, and a point that is tried twice would score the same.", points)

    def _announce(self, seconds: float, slots: int) -> None:
        remaining = self.total - self.done
        total = seconds * math.ceil(remaining / max(1, slots))
        advice = " For a first look, try --quick or --time-budget." if total > 3600 and not self.spec.quick else ""
        log.info(
            "Estimate: up to about %s a trial, so %s for %s, %d at a time.%s",
            *(duration(seconds), duration(total), counted(remaining, "trial"), min(slots, remaining), advice),
        )
