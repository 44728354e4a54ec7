"""A study's folder under `--out`.

The folder holds the study's specification in `study.json` and its trials in `journal.log`. A tested study also has
`confirmation.json`. The best configuration is the confirmation's winner, or else the trial with the highest score.
"""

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
from czsl.storage.confirmation import StoredConfirmation, scores_of
from czsl.storage.journal import ENDED, Journal, Trial
from czsl.storage.ranking import Rank
from czsl.storage.runs import Store, read_run
from czsl.training.recipe import Params
from czsl.training.result import Result

log = logging.getLogger(__name__)


def mark_in_words(mark: str) -> str:
    """Returns a mark as it is shown to a reader, to whom "confirmed" would read as a win."""
    return {"confirmed": "tested", "unconfirmed": "not tested"}.get(mark, mark)


@dataclass(frozen=True)
class StoredBest:
    study: str
    spec: StudySpec
    trial: int | None  # None for a default that lies outside the space
    result: Result  # the validation run that the best config replays
    confirmation: StoredConfirmation | None
    trials: int  # the number of trials that have ended in the study

    @property
    def value(self) -> float:
        return self.result.metrics[self.spec.objective]

    @property
    def params(self) -> Params:
        return active(self.spec.space, self.result.recipe.params)

    @property
    def standing(self) -> str:
        """The mark that configs and JSON hold. Text for a reader has `shown_marks` instead."""
        if not self.confirmation:
            return "unconfirmed"
        return "confirmed" if self.confirmation.trials >= self.trials else "out of date"

    @property
    def outcome(self) -> str:
        """Whether tuning gained anything. What calibration gained does not count."""
        gain = self.confirmation.gain_from_tuning if self.confirmation else None
        if not gain:
            return "not yet tested"
        if self.standing != "confirmed":
            return "out of date"
        return "gain" if gain.low > 0 else "no gain"

    @property
    def caveat(self) -> str | None:
        if not self.confirmation:
            return "This configuration is not yet tested, so part of its lead may be noise."
        if self.standing == "confirmed":
            return None
        return (
            f"The test is out of date: it covered {counted(self.confirmation.trials, 'trial')}, and the study "
            f"now has {self.trials}. Run `czsl confirm` again."
        )

    @property
    def verdict(self) -> str:
        if not self.confirmation:
            return "The gain over the default is not yet tested. The command czsl confirm tests the gain."
        if self.caveat:
            return f"{self.confirmation.verdict} {self.caveat}"
        return self.confirmation.verdict

    @property
    def marks(self) -> list[str]:
        return [*self.result.marks, self.standing]

    @property
    def shown_marks(self) -> list[str]:
        return [mark_in_words(mark) for mark in self.marks]

    @property
    def config(self) -> dict[str, Any]:
        """The recipe, with a note of where it came from."""
        objective = self.spec.objective
        confirmation = self.confirmation
        note: dict[str, Any] = {
            "study": self.study,
            "trial": self.trial,
            "objective": objective,
            "validation": self.value,
            "device": self.result.device,
            "memory": self.result.capacity if self.result.declares_memory else None,
            "marks": self.marks,
            "trials": self.trials,
        }
        if confirmation:
            stored = confirmation.to_dict()
            note["trials_confirmed"] = confirmation.trials
            note["test_seeds"] = stored["test_seeds"]
            note["gain"] = stored["gain"]
            if parts := confirmation.calibration:
                note["gain_from_calibration"] = asdict(parts.gain_from_calibration)
                note["gain_from_tuning"] = asdict(parts.gain_from_tuning)
            note["verdict"] = self.verdict
            note["test"] = {objective: stored["test"][objective]}
        return {**self.result.config, "result": note}


class StoredStudy:
    def __init__(self, folder: Path) -> None:
        path = folder / "study.json"
        self.folder = folder
        self.stored = upgrade.study(read_json(path), path)
        try:
            self.spec = StudySpec.from_dict(self.stored)
            # On a shared MLflow server, the token tells this study from the same search in another results folder.
            self.token: str = self.stored["token"]
        except (KeyError, TypeError, AttributeError, InputError) as error:
            raise DamagedError(f"{path} is damaged ({error!r}).") from error
        self.name: str | None = self.stored.get("name")  # the name that the user gave
        self.repeat: bool = self.stored["repeat"]  # whether only a comparison has asked for this study
        self.used: float = self.stored["used"]
        self.provenance: dict[str, str] = self.stored["provenance"]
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
    def started(self) -> float:
        """When the first trial began."""
        times = [trial.started.timestamp() for trial in self.journal.trials() if trial.started]
        return min(times, default=self.used)

    @property
    def intact(self) -> bool:
        """Whether the whole journal, and the confirmation if there is one, can be read."""
        self.journal.trials()  # damage is noticed only when the journal is read
        if self.journal.damaged:
            return False
        return self.confirmation() is not None or not any(self.folder.glob("confirmation.json"))

    def other_libraries(self) -> str:
        """Names the versions of torch and NumPy that the study began with. The text is empty if they are today's."""

        def versions_of_best_trial() -> dict[str, str]:
            leaders = self.leaders()
            return dict(leaders[0].outcome.versions) if leaders else {}

        return other_libraries(upgrade.libraries(self.stored, versions_of_best_trial))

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
        """Returns the trials that finished every task, the best first. In a tie, the earlier trial comes first."""
        complete = [trial for trial in self.journal.trials() if trial.state == "complete"]
        return sorted(complete, key=self.score, reverse=True)

    def importances(self) -> dict[str, float] | None:
        """Each searched hyperparameter's share of the variation in the score, by Optuna. None with too few trials."""
        scored_params = [(trial.params, self.score(trial)) for trial in self.leaders()]
        return importances(self.spec.space, scored_params)

    def default_trial(self) -> Trial | None:
        default = self.spec.default_params
        return next((trial for trial in self.leaders() if trial.params == default), None)

    def pareto_front(self) -> list[Trial]:
        """Returns the trials that no other trial beats with the same or less memory, in order of rising memory."""
        front: list[Trial] = []
        for trial in sorted(self.leaders(), key=lambda trial: trial.outcome.capacity):
            if not front or self.score(trial) > self.score(front[-1]):
                front.append(trial)
        return front

    def best(self, memory_budget: float = math.inf) -> StoredBest | None:
        """Returns the tested configuration if it fits the memory budget, or else the best trial that fits."""
        name = self.folder.name
        confirmation = self.confirmation()
        trials = sum(self.counts().values())
        if confirmation and confirmation.result.capacity <= memory_budget:
            return StoredBest(name, self.spec, confirmation.trial, confirmation.result, confirmation, trials)
        for trial in self.leaders():
            if trial.outcome.capacity <= memory_budget:
                return StoredBest(name, self.spec, trial.number, trial.outcome, confirmation=None, trials=trials)
        return None

    def rank(self, memory_budget: float = math.inf) -> Rank:
        """Returns what `ranking.py` compares. The study must have a configuration that fits the memory budget."""
        best = self.best(memory_budget)
        assert best
        return Rank.of(best.config, self.repeat, self.started, self.used)

    def confirmation(self) -> StoredConfirmation | None:
        path = self.folder / "confirmation.json"
        if not path.exists():
            return None
        try:
            stored = read_json(path)
        except DamagedError as error:
            self._warn(f"{error} The study counts as not tested until `czsl confirm` has run again.")
            return None
        upgraded = upgrade.confirmation(stored, self.spec.objective, self.spec.default.seen_offset)
        confirmation = StoredConfirmation.from_dict(upgraded)
        changes: dict[str, Any] = {}
        for name, side in upgrade.rescored_sides(stored).items():
            if results := self.confirmation_runs(confirmation, side):
                changes[name] = scores_of(results)
        return replace(confirmation, **changes)

    def save_confirmation(self, confirmation: StoredConfirmation) -> None:
        write_json(self.folder / "confirmation.json", confirmation.to_dict())

    def confirmation_runs(self, confirmation: StoredConfirmation, side: str) -> list[Result]:
        """Loads the runs of one side, such as "winner". If a run is lost, this warns and returns an empty list."""
        try:
            results = [read_run(self._run_path(run)) for run in confirmation.runs[side]]
        except DamagedError as error:
            self._warn(f"{error} The results that need this run are left out until `czsl confirm` has run again.")
            return []
        if side not in confirmation.offsets:
            return results
        scored = []
        for result, offset in zip(results, confirmation.offsets[side], strict=True):
            # Another command may have stored the run, with other validation images or another rule.
            recipe = replace(result.recipe, pooled_tasks=confirmation.pooled_tasks)
            if confirmation.own_splits:
                protocol = replace(recipe.protocol, validation_seed=recipe.seed)
                recipe = replace(recipe, protocol=protocol)
            if offset is not None:
                result = replace(result, recipe=recipe).at_offset(confirmation.rules[side], offset)
            scored.append(result)
        return scored

    def runs(self) -> set[str]:
        """The digests of the stored runs that the study refers to."""
        confirmation = self.confirmation()
        runs = {trial.run for trial in self.journal.trials() if trial.run}
        if confirmation:
            for runs_of_side in confirmation.runs.values():
                runs.update(runs_of_side)
        return runs

    def _run_path(self, run: str) -> Path:
        return upgrade.run_inside(self.folder, run) or Store(self.out).path(run)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def stored_studies(out: Path) -> list[StoredStudy]:
    """Returns a folder's studies. A study that cannot be read is skipped, so that the others still open."""
    studies = []
    for path in sorted(out.glob("studies/*/study.json")):
        try:
            studies.append(StoredStudy(path.parent))
        except DamagedError as error:
            log.warning("%s That study is left out. Repeating its search repairs it.", error)
        except InputError as error:
            log.warning("%s That study is left out.", error)
    # If several studies were given the same name, only the study that got the name last keeps it.
    in_order_of_naming = sorted(studies, key=lambda study: study.stored.get("named", 0))
    holders = {canonical(study.name): study for study in in_order_of_naming}
    for study in studies:
        if holders[canonical(study.name)] is not study:
            study.name = None
    return studies
