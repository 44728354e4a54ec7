"""Decides when failures should stop a search, and which failures do not count against its budget."""

import logging

from czsl.labels import counted
from czsl.storage.study import StoredStudy
from czsl.training.failure import Blame, Failure

log = logging.getLogger(__name__)

# How many consecutive failures of one kind stop a search. A kind that a bad configuration can cause takes more.
PATIENCE: dict[Blame, int] = {"method": 3, "machine": 3, "unknown": 5, "configuration": 10}


class FailureWatch:
    def __init__(self, study: StoredStudy, trials: int) -> None:
        self.study = study
        self.most_excused = max(trials, PATIENCE["method"])
        self.streak: dict[int, Failure] = {}  # by trial
        self.first_of_kind: dict[str, tuple[int, Failure]] = {}
        self.excused = 0
        self.any_success = False

    def succeeded(self) -> None:
        self.streak = {}
        self.any_success = True

    def failed(self, trial: int, failure: Failure) -> None:
        if any(earlier.origin != failure.origin for earlier in self.streak.values()):
            self.streak = {}
        self.streak[trial] = failure
        self.first_of_kind.setdefault(failure.origin, (trial, failure))
        self.excused += failure.excusable

    @property
    def hopeless(self) -> bool:
        """Whether failures should stop the search. No trial starts meanwhile, but a running one may yet succeed."""
        if not self.streak:
            return False
        last = list(self.streak.values())[-1]
        if self.any_success and not last.excusable:  # the method works, so these are the configurations' fault
            return False
        return len(self.streak) >= PATIENCE[last.blame] or self.excused >= self.most_excused

    def conclude(self) -> str | None:
        """What went wrong, if the search stopped early or has found nothing."""
        study = self.study
        name = study.folder.name
        if self.hopeless or (self.streak and not study.leaders()):
            first = next(iter(self.streak.values()))
            if self.hopeless or first.blame != "configuration":
                study.journal.excuse(self.streak)
                return (
                    f"{name} stops, since {counted(len(self.streak), 'trial')} in a row failed in the same way. "
                    "Those trials do not count against `--trials`. Fix the cause, and run the same command again. "
                    f"The first error: {first.message}"
                )
        if not study.leaders():
            errors = (trial.failure.message for trial in study.journal.trials() if trial.failure)
            error = next(errors, "none was recorded")
            return f"Every trial of {name} failed (a larger `--trials` adds new ones). The first error: {error}"
        for trial, failure in self.first_of_kind.values():
            if failure.blame in ("method", "unknown"):
                log.warning("Trial %d failed with %s", trial, failure.message)
        return None
