"""A search: trials from the sampler, until the study has as many as were asked for."""

import logging
import math
import time
from dataclasses import dataclass

from czsl.files import write_json
from czsl.labels import assignments, duration
from czsl.search.jobs import Job, Queue, Report
from czsl.search.session import Session

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Budget:
    trials: int
    seconds: float = math.inf
    sampler: str = "tpe"
    asha: bool = False


def search(session: Session, budget: Budget) -> None:
    journal, plan = session.study.journal, session.study.plan
    journal.begin(budget.sampler)
    queue = _Trials(session, budget)
    if queue.done >= budget.trials:
        log.info("It has %d trials already. A larger --trials extends it.", queue.done)
        return
    if queue.done:
        log.info("Resuming, with %d of %d trials done.", queue.done, budget.trials)
    elif outside := {name: x for name, x in plan.default_params.items() if plan.space[name].nearest(x) != x}:
        log.info(
            "The default (%s) is outside the space, so the first trial is the nearest point.", assignments(outside)
        )
    try:
        session.run(queue, "val")
    except KeyboardInterrupt:
        journal.requeue_running()
        raise


class _Trials(Queue):
    def __init__(self, session: Session, budget: Budget) -> None:
        self.session, self.budget, self.journal, self.plan = session, budget, session.study.journal, session.study.plan
        self.done, self.total = sum(session.study.counts().values()), budget.trials
        self.started, self.began_at = self.done, math.inf
        leaders = session.study.leaders()
        self.best = leaders[0].result[self.plan.objective] if leaders else -math.inf
        self.params: dict[int, dict[str, object]] = {}

    def next(self) -> Job | None:
        first = self.began_at == math.inf
        self.began_at = min(self.began_at, time.monotonic())
        if self.started >= self.total:
            return None
        if not first and time.monotonic() - self.began_at > self.budget.seconds:
            log.info("The time budget is spent, so no more trials start. The same command goes on from here.")
            return None
        if (asked := self.journal.ask()) is None:
            log.info("Every point of the grid has been tried.")
            return None
        number, self.params[asked[0]] = asked
        self.started += 1
        self.session.changed()
        return Job(number, self.plan.recipe(self.params[number]), estimate_first=first, report_scores=self.budget.asha)

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        if report.estimate:
            self._announce(report.estimate, slots)
        if not report.summary:
            return False
        hopeless = self.journal.should_prune(job.key, report.tasks_done, report.summary[self.plan.objective])
        if not hopeless or self.params[job.key] == self.plan.default_params:  # the default is the baseline
            return False
        self.journal.prune(job.key, report.summary)
        self._ended(job, f"pruned after task {report.tasks_done}")
        return True

    def finished(self, job: Job, report: Report) -> None:
        assert report.summary
        write_json(self.session.study.folder / "accuracy" / f"{job.key}.json", {"accuracy": report.accuracy})
        self.journal.complete(job.key, report.summary)
        value = report.summary[self.plan.objective]
        self.best = max(self.best, value)
        self._ended(
            job, f"{self.plan.objective} {value:.2f} (best {self.best:.2f}), {duration(report.summary['seconds'])}"
        )

    def failed(self, job: Job, error: str) -> None:
        self.journal.fail(job.key, error)
        self._ended(job, f"failed ({error.splitlines()[0]})")

    def _ended(self, job: Job, outcome: str) -> None:
        self.done += 1
        self.session.changed()
        log.info(
            "[%d/%d] trial %d: %s  %s", self.done, self.total, job.key, outcome, assignments(self.params.pop(job.key))
        )

    def _announce(self, seconds: float, slots: int) -> None:
        remaining = self.total - self.done
        total = seconds * math.ceil(remaining / max(1, slots))
        advice = " For a first look, try --quick or --time-budget." if total > 3600 and not self.plan.quick else ""
        log.info(
            "Estimate: about %s a trial, so %s for %d trials, %d at a time.%s",
            *(duration(seconds), duration(total), remaining, min(slots, remaining), advice),
        )
