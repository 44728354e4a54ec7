"""Runs searches: each takes trials from its sampler, until its study has as many as were asked for.

The searches of a comparison run side by side, so that many short searches fill a cluster. `czsl search` runs a list
of one. Each search is a queue of trials, which the executor asks for jobs and tells about their results.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Search:
    study: StoredStudy
    label: str = ""  # tells its lines of progress from those of other searches; empty if it runs alone
    starting_points: Sequence[Params] = ()


def run_searches(
    searches: Sequence[Search], executor: Executor, budget: Budget, on_change: Callable[[Path], None]
) -> list[str | None]:
    """Returns, for each search, why it had to stop or found nothing, or else None.

    `on_change` is called with a study's folder whenever that study's journal has changed.
    """
    shared = _Shared(executor, budget, on_change)
    queues = []
    for search in searches:
        search.study.journal.begin(budget, search.starting_points)
        queues.append(_Trials(search, shared))
    first_of_group = {queue.group: queue for queue in reversed(queues)}

    def priority(queue: _Trials) -> int:
        """Under a time budget, all searches keep level. Otherwise each method is timed early, to tell the time left."""
        if budget.time_budget < math.inf:
            return queue.begun
        is_untimed = not executor.timings.knows(queue.group) and not queue.begun
        return 0 if is_untimed and queue is first_of_group[queue.group] else 1

    for queue in queues:
        if not queue.label:
            queue.introduce()
    try:
        executor.run(SideBySide(queues, priority))
    except KeyboardInterrupt:
        for search in searches:
            search.study.journal.interrupt()
        raise
    return [shared.failed_groups.get(queue.group, queue).failures.conclude() for queue in queues]


@dataclass
class _Shared:
    """What the searches that run side by side have in common. Their time budget counts from the first trial."""

    executor: Executor
    budget: Budget
    on_change: Callable[[Path], None]
    # The search that failed in each row of a comparison. The other searches of that row then stop.
    failed_groups: "dict[str, _Trials]" = field(default_factory=dict)
    clock_started: bool = False
    said_out_of_time: bool = False

    def start_clock(self) -> None:
        if not self.clock_started:
            self.clock_started = True
            self.executor.timings.deadline = time.monotonic() + self.budget.time_budget

    def is_out_of_time(self) -> bool:
        is_late = self.clock_started and time.monotonic() > self.executor.timings.deadline
        is_out = is_late or not self.budget.time_budget
        if is_out and not self.said_out_of_time:
            self.said_out_of_time = True
            log.info("The time budget is spent, so no more trials start. Repeat the command to resume the search.")
        return is_out


class _Trials(Queue):
    def __init__(self, search: Search, shared: _Shared) -> None:
        study = search.study
        self.shared = shared
        self.timings = shared.executor.timings
        self.label = search.label
        self.group = group_of(search.label or study.folder.name)
        self.folder = study.folder
        self.journal = study.journal
        self.spec = study.spec
        self.done = study.budget_spent()
        self.total = shared.budget.total(self.spec.quick)
        self.best = max(map(study.score, study.leaders()), default=-math.inf)
        self.failures = FailureWatch(study, self.total)
        self.running: dict[int, Params] = {}
        self.closed = False
        for trial in self.journal.trials():
            if trial.result:
                self.timings.note(self.group, trial.result.seconds, trial=True, whole=trial.state == "complete")
        self._expect_trials()
        self._note_if_failed()

    @property
    def begun(self) -> int:
        return self.done + len(self.running)

    def introduce(self) -> None:
        """Says where a search that runs alone stands, and starts the executor if there is work for it."""
        if self.done >= self.total:
            log.info(
                "The study has %s already. To extend the study, give a larger `--trials`.", counted(self.done, "trial")
            )
            return
        space = self.spec.space
        outside = {
            name: value for name, value in self.spec.default_params.items() if space[name].nearest(value) != value
        }
        if self.done:
            log.info("Resuming, with %d of %d trials done.", self.done, self.total)
        elif outside:
            log.info(
                "The default (%s) is outside the space, so the first trial is the nearest point.", assignments(outside)
            )
        self.shared.executor.start()

    def next(self) -> Job | None:
        has_failed = self.failures.hopeless or self.group in self.shared.failed_groups
        if self.closed or has_failed or self.begun >= self.total:
            return None
        if self.begun and self.shared.is_out_of_time():  # every search gets at least one trial
            self._close()
            return None
        asked = self.journal.ask()
        if asked is None:
            self._close()
            self._say_that_the_space_is_exhausted()
            return None
        number, params = asked
        is_first_trial = not self.begun and not self.shared.clock_started
        self.shared.start_clock()
        self.running[number] = params
        title = f"{self.label}, trial" if self.label else "Trial"
        return Job(
            key=number,
            recipe=self.spec.default.with_params(params),
            stage="val",
            estimate_first=is_first_trial and not self.label,
            report_scores=True,
            label=f"{title} {number} ({assignments(params)})",
            group=self.group,
        )

    def named(self, job: Job, run: str) -> None:
        self.journal.name_run(job.key, run)
        self.shared.on_change(self.folder)

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        if report.estimate:
            self._announce_estimate(report.estimate, slots)
        if not report.result:
            return False
        solving = job.recipe.seen_offset in RULES and not job.recipe.has_offset_by_task
        write_live(self.folder, job.key, report.result, solving=solving)
        self.shared.on_change(self.folder)
        return self._prune_if_trailing(job, report.result, finished=False)

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        if self.spec.pareto and not result.declares_memory:
            raise InputError(f"`--pareto` needs the memory of {self.spec.method.label}. Give it the property `memory`.")
        if self._prune_if_trailing(job, result, finished=True):
            return
        write_json(self.folder / "accuracy" / f"{job.key}.json", {"accuracy": result.accuracy()})
        self.journal.complete(job.key, result)
        self.failures.succeeded()
        self.timings.note(self.group, result.seconds, trial=True, whole=True)
        value = result.metrics[self.spec.objective]
        self.best = max(self.best, value)
        cost = "from a stored run" if reused else duration(result.seconds)
        self._ended(job, f"{self.spec.objective} {value:.2f} (best {self.best:.2f}), {cost}")

    def failed(self, job: Job, failure: Failure) -> None:
        self.journal.fail(job.key, failure)
        self.failures.failed(job.key, failure)
        outcome = "failed, and does not count" if failure.excusable else "failed"
        self._ended(job, f"{outcome} ({failure.headline})", counts=not failure.excusable)
        self._note_if_failed()

    def _prune_if_trailing(self, job: Job, result: Result, finished: bool) -> bool:
        def value_after(task: int) -> float:
            return result.after(task).metrics[self.spec.objective]

        last_task = self.journal.report(job.key, result.scored[0].tasks_done, value_after, finished)
        if not last_task:
            return False
        self.journal.prune(job.key, result.after(last_task))
        self.failures.succeeded()
        self.timings.note(self.group, result.seconds, trial=True, whole=False)
        self._ended(job, f"pruned after task {last_task}")
        return True

    def _note_if_failed(self) -> None:
        found_nothing = self.best == -math.inf and self.done >= self.total
        if not self.running and (self.failures.hopeless or found_nothing):
            self.shared.failed_groups.setdefault(self.group, self)

    def _ended(self, job: Job, outcome: str, counts: bool = True) -> None:
        if counts:
            self.done += 1
        remove_live(self.folder, job.key)
        self.shared.on_change(self.folder)
        self._expect_trials()
        title = f"{self.label}, trial" if self.label else "trial"
        params = assignments(self.running.pop(job.key))
        time_left = self.shared.executor.time_left()
        log.info("[%d/%d%s] %s %d: %s  %s", self.done, self.total, time_left, title, job.key, outcome, params)

    def _expect_trials(self) -> None:
        left = 0 if self.closed else max(0, self.total - self.done)
        self.timings.expect(self.label or self.folder.name, "trial", left)

    def _close(self) -> None:
        self.closed = True
        self._expect_trials()

    def _say_that_the_space_is_exhausted(self) -> None:
        if not self.label:
            points = counted(self.begun, "point")
            log.info("The search ends early, because it has only %s to try. No point is tried twice.", points)

    def _announce_estimate(self, seconds: float, slots: int) -> None:
        remaining = self.total - self.done
        total = seconds * math.ceil(remaining / max(1, slots))
        advice = " For a first look, try `--quick` or `--time-budget`." if total > 3600 and not self.spec.quick else ""
        log.info(
            "Estimate: about %s a trial, so %s for %s, %d at a time.%s",
            duration(seconds),
            duration(total),
            counted(remaining, "trial"),
            min(slots, remaining),
            advice,
        )
