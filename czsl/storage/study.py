"""A study's folder under `--out`: its plan, its trials, its confirmation, and the best configuration in it."""

import functools
import logging
import math
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from czsl import upgrade
from czsl.errors import DamagedError, InputError, canonical
from czsl.files import read_json, write_json
from czsl.hpo.samplers import importances
from czsl.hpo.space import active
from czsl.hpo.study_spec import StudySpec
from czsl.labels import counted
from czsl.libraries import other_libraries
from czsl.protocol.calibration import POOLED_TASKS
from czsl.protocol.metrics import TRANSFER_METRICS
from czsl.storage.confirmation import StoredConfirmation, scores_of
from czsl.storage.journal import ENDED, Journal, Trial
from czsl.storage.runs import Store, read_run
from czsl.training.recipe import Params
from czsl.training.result import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredBest:
    study: str
    spec: StudySpec
    trial: int | None  # None for a default that lies outside the space
    result: Result  # the validation run that its config replays
    confirmation: StoredConfirmation | None
    trials: int  # those that have ended in the study

    @property
    def value(self) -> float:
        return self.result.metrics[self.spec.objective]

    @property
    def params(self) -> Params:
        return active(self.spec.space, self.result.recipe.params)

    @property
    def standing(self) -> str:
        if not self.confirmation:
            return "unconfirmed"
        return "confirmed" if self.confirmation.trials >= self.trials else "out of date"

    @property
    def outcome(self) -> str:
        """Whether tuning gained anything. What calibration gained does not count."""
        if not self.confirmation or not (gain := self.confirmation.gain_from_tuning):
            return "not yet tested"
        return "out of date" if self.standing != "confirmed" else "gain" if gain.low > 0 else "no gain"

    @property
    def caveat(self) -> str | None:
        if not self.confirmation:
            return "Part of its lead may be noise."
        if self.standing == "confirmed":
            return None
        return (
            f"The confirmation is out of date: it covered {counted(self.confirmation.trials, 'trial')}, and the study "
            f"now has {self.trials}. Run `czsl confirm` again."
        )

    @property
    def verdict(self) -> str:
        if not self.confirmation:
            return "Its gain over the default is not yet tested: czsl confirm tests it."
        return " ".join(filter(None, [self.confirmation.verdict, self.caveat]))

    @property
    def marks(self) -> list[str]:
        return [*self.result.marks, self.standing]

    @property
    def config(self) -> dict[str, Any]:
        """The recipe, with a note of where it came from."""
        objective, confirmation = self.spec.objective, self.confirmation
        note: dict[str, Any] = {
            "study": self.study,
            "trial": self.trial,
            "objective": objective,
            "validation": self.value,
        }
        note |= {
            "device": self.result.device,
            "memory": self.result.capacity if self.result.declares_memory else None,
            "marks": self.marks,
            "trials": self.trials,
        }
        if confirmation:
            stored = confirmation.to_dict()
            note |= {"trials_confirmed": confirmation.trials, **{key: stored[key] for key in ("test_seeds", "gain")}}
            if parts := confirmation.calibration:
                note |= {key: asdict(getattr(parts, key)) for key in ("gain_from_calibration", "gain_from_tuning")}
            note["verdict"] = self.verdict
            note["test"] = {objective: stored["test"][objective]}
        return {**self.result.config, "result": note}


class StoredStudy:
    def __init__(self, folder: Path) -> None:
        self.folder, self.stored = folder, read_json(folder / "study.json")
        try:
            self.spec = StudySpec.from_dict(self.stored)
            self.token: str = self.stored["token"]  # tells it from the same search elsewhere, on a shared MLflow server
        except (KeyError, TypeError, AttributeError, InputError) as error:
            raise DamagedError(f"{folder / 'study.json'} is damaged ({error!r}).") from error
        self.name: str | None = self.stored.get("name")  # the user's
        self.repeat: bool = self.stored.get("repeat", False)  # whether only a comparison has asked for it
        self.used: float = self.stored.get("used") or (folder / "study.json").stat().st_mtime
        self.provenance: dict[str, str] = self.stored.get("provenance", {})
        self._warned: set[str] = set()

    @functools.cached_property
    def journal(self) -> Journal:
        return Journal(self.folder / "journal.log", self.spec)

    @property
    def id(self) -> str:
        return self.folder.name.rpartition("-")[2]

    @property
    def out(self) -> Path:
        return self.folder.parents[1]

    @property
    def intact(self) -> bool:
        """Whether all of it can be read."""
        self.journal.trials()
        return not self.journal.damaged and (
            self.confirmation() is not None or not any(self.folder.glob("confirmation.json"))
        )

    def other_libraries(self) -> str:
        """The versions of torch and NumPy that it began with, in words, unless they are today's."""
        of_trials = (dict(trial.outcome.versions) for trial in self.leaders()) if "libraries" not in self.stored else ()
        return other_libraries(self.stored.get("libraries") or next(iter(of_trials), {}))

    def counts(self) -> dict[str, int]:
        states = Counter(trial.state for trial in self.journal.trials())
        return {state: states[state] for state in ENDED}

    def contents(self) -> str:
        return f"{sum(self.counts().values())} trials: {self.spec.describe()}"

    def budget_spent(self) -> int:
        return sum(trial.spends_budget for trial in self.journal.trials())

    def score(self, trial: Trial) -> float:
        return trial.outcome.metrics[self.spec.objective]

    def leaders(self) -> list[Trial]:
        """Trials that finished every task, the best first. The earlier of two equals leads."""
        return sorted(
            (trial for trial in self.journal.trials() if trial.state == "complete"), key=self.score, reverse=True
        )

    def importances(self) -> dict[str, float] | None:
        """Each searched hyperparameter's share of the variation in the score, by Optuna. None with too few trials."""
        return importances(self.spec.space, [(trial.params, self.score(trial)) for trial in self.leaders()])

    def default_trial(self) -> Trial | None:
        default = self.spec.default_params
        return next((trial for trial in self.leaders() if trial.params == default), None)

    def pareto_front(self) -> list[Trial]:
        """Trials that no other beats with as little memory, the smallest first."""
        front: list[Trial] = []
        for trial in sorted(self.leaders(), key=lambda trial: trial.outcome.capacity):
            if not front or self.score(trial) > self.score(front[-1]):
                front.append(trial)
        return front

    def best(self, memory_budget: float = math.inf) -> StoredBest | None:
        name, confirmation, trials = self.folder.name, self.confirmation(), sum(self.counts().values())
        if confirmation and confirmation.result.capacity <= memory_budget:
            return StoredBest(name, self.spec, confirmation.trial, confirmation.result, confirmation, trials)
        trial = next((trial for trial in self.leaders() if trial.outcome.capacity <= memory_budget), None)
        return StoredBest(name, self.spec, trial.number, trial.outcome, None, trials) if trial else None

    def confirmation(self) -> StoredConfirmation | None:
        if not (path := self.folder / "confirmation.json").exists():
            return None
        try:
            stored = read_json(path)
        except DamagedError as error:
            self._warn(f"{error} The study counts as unconfirmed until `czsl confirm` has run again.")
            return None
        confirmation = StoredConfirmation.from_dict({"objective": self.spec.objective, **upgrade.confirmation(stored)})
        return self._corrected(confirmation) if upgrade.has_wrong_transfer(stored) else confirmation

    def save_confirmation(self, confirmation: StoredConfirmation) -> None:
        write_json(self.folder / "confirmation.json", confirmation.to_dict())

    def confirmation_runs(self, confirmation: StoredConfirmation, side: str) -> list[Result]:
        """Loads the confirmation's runs. If one is lost, it warns and returns none."""
        try:
            results = [read_run(self._run_path(run)) for run in confirmation.runs[side]]
        except DamagedError as error:
            self._warn(f"{error} What rests on it is left out until `czsl confirm` has run again.")
            return []
        if side not in confirmation.offsets:
            return results
        scored = []
        for result, offset in zip(results, confirmation.offsets[side], strict=True):
            # Another command may have stored the run, with other validation images or another rule.
            recipe = result.recipe.as_repeat(result.recipe.seed) if confirmation.own_splits else result.recipe
            recipe = replace(recipe, pooled_tasks=POOLED_TASKS if confirmation.own_splits else recipe.pooled_tasks)
            if offset is not None:
                result = replace(result, recipe=recipe).at_offset(confirmation.rules[side], offset)
            scored.append(result)
        return scored

    def runs(self) -> set[str]:
        """The digests of the stored runs that it refers to."""
        confirmation = self.confirmation()
        groups = confirmation.runs.values() if confirmation else []
        return {trial.run for trial in self.journal.trials() if trial.run} | {run for group in groups for run in group}

    def _run_path(self, run: str) -> Path:
        return upgrade.run_inside(self.folder, run) or Store(self.out).path(run)

    def _corrected(self, confirmation: StoredConfirmation) -> StoredConfirmation:
        """Computes BWT and forgetting again from the stored runs."""
        changes: dict[str, Any] = {}
        for side, name in (("winner", "test"), ("default", "default")):
            results = self.confirmation_runs(confirmation, side)
            changes[name] = (
                scores_of(results) if results else {**getattr(confirmation, name), **dict.fromkeys(TRANSFER_METRICS)}
            )
            if side == "default":
                changes["rules"] = {**confirmation.rules, side: self.spec.default.seen_offset}
        return replace(confirmation, **changes)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def stored_studies(out: Path) -> list[StoredStudy]:
    """Returns a folder's studies. One that cannot be read is skipped, so that the others still open."""
    studies = []
    for path in sorted(out.glob("studies/*/study.json")):
        try:
            studies.append(StoredStudy(path.parent))
        except DamagedError as error:
            log.warning("%s That study is left out. Repeating its search repairs it.", error)
        except InputError as error:
            log.warning("%s That study is left out.", error)
    latest = {canonical(each.name): each for each in sorted(studies, key=lambda each: each.stored.get("named", 0))}
    for study in studies:
        if latest[canonical(study.name)] is not study:  # a name means the study that it was last given to
            study.name = None
    return studies
