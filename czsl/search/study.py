"""A study's folder under `--out`: its plan, its trials, its confirmation, and the best configuration in it."""

import json
import logging
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from czsl.errors import InputError
from czsl.files import read_json, replacing, to_yaml, write_json
from czsl.labels import marks
from czsl.protocol.evaluation import Evaluation
from czsl.search.journal import COUNTED, Journal, Trial, drop_torn_line
from czsl.search.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Best:
    plan: Plan
    trial: int | None  # None for a default that lies outside the space
    result: dict[str, Any]  # the validation run that its config replays
    confirmation: dict[str, Any] | None

    @property
    def value(self) -> float:
        return self.result[self.plan.objective]

    @property
    def params(self) -> dict[str, Any]:
        return {name: self.result["config"]["params"][name] for name in self.plan.space}

    @property
    def marks(self) -> list[str]:
        return marks(self.result, confirmed=self.confirmation is not None)

    @property
    def config(self) -> dict[str, Any]:
        """The recipe, with a note of where it came from."""
        plan, confirmation = self.plan, self.confirmation
        note: dict[str, Any] = {
            "study": plan.name,
            "trial": self.trial,
            "objective": plan.objective,
            "validation": self.value,
        }
        note |= {"device": self.result["device"], "memory": self.result["capacity"], "marks": self.marks}
        if confirmation:
            note |= {key: confirmation[key] for key in ("test_seeds", "gain", "verdict")}
            note["test"] = {plan.objective: confirmation["test"][plan.objective]}
        return {**self.result["config"], "result": note}

    def to_yaml(self) -> str:
        return "# czsl train --config THIS_FILE (add --on val to replay the validation score)\n" + to_yaml(self.config)


class Study:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        stored = read_json(folder / "study.json")
        self.plan = Plan.from_dict(stored)
        self.token: str = stored["token"]  # tells it from the same search in another folder, on a shared MLflow server
        self.journal = Journal(folder / "journal.log", self.plan)

    @property
    def out(self) -> Path:
        return self.folder.parents[1]

    def counts(self) -> dict[str, int]:
        states = Counter(trial.state for trial in self.journal.trials())
        return {state: states[state] for state in COUNTED}

    def leaders(self) -> list[Trial]:
        """Trials that finished every task, the best first. The earlier of two equals leads."""
        complete = [trial for trial in self.journal.trials() if trial.state == "complete"]
        return sorted(complete, key=lambda trial: -trial.result[self.plan.objective])

    def default_trial(self) -> Trial | None:
        return next((trial for trial in self.leaders() if trial.params == self.plan.default_params), None)

    def pareto_front(self) -> list[Trial]:
        """Trials that no other beats with as little memory, the smallest first."""
        front: list[Trial] = []
        for trial in sorted(self.leaders(), key=lambda trial: trial.result["capacity"]):
            if not front or trial.result[self.plan.objective] > front[-1].result[self.plan.objective]:
                front.append(trial)
        return front

    def best(self, memory_budget: float = np.inf) -> Best | None:
        confirmation = self.confirmation()
        if confirmation and confirmation["result"]["capacity"] <= memory_budget:
            return Best(self.plan, confirmation["trial"], confirmation["result"], confirmation)
        trial = next((trial for trial in self.leaders() if trial.result["capacity"] <= memory_budget), None)
        return Best(self.plan, trial.number, trial.result, None) if trial else None

    def confirmation(self) -> dict[str, Any] | None:
        path = self.folder / "confirmation.json"
        return read_json(path) if path.exists() else None

    def save_confirmation(self, record: dict[str, Any]) -> None:
        write_json(self.folder / "confirmation.json", record)

    def run_path(self, name: str) -> Path:
        return self.folder / "runs" / f"{name}.npz"

    def save_run(self, name: str, summary: dict[str, Any], arrays: dict[str, Any]) -> None:
        with replacing(self.run_path(name)) as temporary:
            np.savez_compressed(temporary, summary=json.dumps(summary), **arrays)

    def load_run(self, name: str) -> tuple[dict[str, Any], Evaluation]:
        """A run of the confirmation."""
        with np.load(self.run_path(name)) as arrays:
            return json.loads(arrays["summary"].item()), Evaluation.from_arrays(dict(arrays))


def study_folders(out: Path) -> list[Path]:
    return sorted(path.parent for path in out.glob("studies/*/study.json"))


@contextmanager
def open_study(out: Path, plan: Plan) -> Iterator[Study]:
    """For writing. The lock ends with the process, however that ends."""
    folder = out / "studies" / plan.name
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"The study {plan.name} is already running in {out}. Wait for it to end, or give another --out."
        ) from error
    try:
        path = folder / "study.json"
        if not path.exists():
            _announce_if_beside_another(out, plan)
            write_json(path, {**plan.to_dict(), "token": uuid.uuid4().hex})
        elif Plan.from_dict(stored := read_json(path)) != plan:  # as when the data has moved
            write_json(path, {**stored, **plan.to_dict()})
        drop_torn_line(folder / "journal.log")
        yield Study(folder)
    finally:
        lock.release()


def _announce_if_beside_another(out: Path, plan: Plan) -> None:
    others = [Plan.from_dict(read_json(folder / "study.json")) for folder in study_folders(out)]
    differences = {
        other.name: [part for part, value in plan.identity.items() if other.identity[part] != value]
        for other in others
        if other.family == plan.family
    }
    if differences:
        nearest = min(differences, key=lambda name: len(differences[name]))
        log.info("A new study starts beside %s, which differs in: %s.", nearest, ", ".join(differences[nearest]))
