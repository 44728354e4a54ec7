"""The Optuna journal, which is the only record of a search's trials."""

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from czsl.errors import CzslError
from czsl.hashing import derive_seed
from czsl.search import samplers
from czsl.search.plan import Plan

State = Literal["running", "complete", "pruned", "failed", "interrupted"]
COUNTED: tuple[State, ...] = ("complete", "pruned", "failed")
_STATES: dict[TrialState, State] = {
    TrialState.RUNNING: "running",
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}


@dataclass(frozen=True)
class Trial:
    number: int
    state: State
    params: dict[str, Any]
    result: dict[str, Any]  # a run's summary, over the tasks that it finished; empty if it failed
    error: str | None
    started: datetime | None
    ended: datetime | None


class Journal:
    """Anyone may read it. Only the holder of the study's lock may write."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        try:
            self._storage = JournalStorage(JournalFileBackend(str(path), lock_obj=_NoLock()))  # type: ignore[arg-type]
        except ValueError as error:
            raise CzslError(f"{path} is damaged ({error}). Restore it from a copy, or move its folder away.") from error
        self._open: dict[int, optuna.Trial] = {}

    def trials(self) -> list[Trial]:
        frozen = self._frozen()
        interrupted = {trial.user_attrs.get("rerun_of") for trial in frozen}
        return [
            Trial(
                trial.number,
                "interrupted" if trial.number in interrupted else _STATES[trial.state],
                trial.params,
                trial.user_attrs.get("result", {}),
                trial.user_attrs.get("error"),
                trial.datetime_start,
                trial.datetime_complete,
            )
            for trial in frozen
            if trial.state != TrialState.WAITING
        ]

    def begin(self, sampler: str = "tpe") -> None:
        """Gets ready to write. With the seed of the last start, the sampler would repeat its first configurations."""
        plan = self.plan
        self._study = optuna.create_study(
            storage=self._storage,
            study_name=plan.name,
            sampler=samplers.make_sampler(sampler, derive_seed(plan.seed, "sampler", len(self._frozen()))),
            pruner=samplers.make_pruner(plan.protocol.tasks),
            directions=["maximize", "minimize"] if plan.pareto else ["maximize"],
            load_if_exists=True,
        )
        self._grid = samplers.grid_points(plan.space, plan.seed) if sampler == "grid" else None
        if not self._frozen():
            self._study.enqueue_trial({name: plan.space[name].nearest(x) for name, x in plan.default_params.items()})
        self.requeue_running()

    def requeue_running(self) -> None:
        """Fails each trial that was cut off and queues it again, in an order that survives being cut off itself."""
        frozen = self._frozen()
        requeued = {trial.user_attrs.get("rerun_of") for trial in frozen}
        for trial in frozen:
            if trial.state == TrialState.RUNNING:
                if trial.number not in requeued:
                    params = {**trial.system_attrs.get("fixed_params", {}), **trial.params}
                    self._study.enqueue_trial(params, user_attrs={"rerun_of": trial.number})
                self._study.tell(trial.number, state=TrialState.FAIL)
        self._open.clear()

    def ask(self) -> tuple[int, dict[str, Any]] | None:
        """The next trial's number and parameters, or None when a grid is exhausted."""
        if self._grid is not None and not any(trial.state == TrialState.WAITING for trial in self._frozen()):
            tried = [trial.params for trial in self._frozen()]
            if (point := next((point for point in self._grid if point not in tried), None)) is None:
                return None
            self._study.enqueue_trial(point)
        trial = self._study.ask({name: samplers.distribution(d) for name, d in self.plan.space.items()})
        self._open[trial.number] = trial
        return trial.number, trial.params

    def should_prune(self, number: int, tasks_done: int, value: float) -> bool:
        trial = self._open[number]
        if tasks_done not in self._frozen()[number].intermediate_values:  # a restarted worker repeats tasks
            trial.report(value, tasks_done)
        return trial.should_prune()

    def complete(self, number: int, result: dict[str, Any]) -> None:
        values = [result[self.plan.objective], result["capacity"]][: 1 + self.plan.pareto]
        self._study.tell(self._close(number, "result", result), values)

    def prune(self, number: int, result: dict[str, Any]) -> None:
        self._study.tell(self._close(number, "result", result), state=TrialState.PRUNED)

    def fail(self, number: int, error: str) -> None:
        self._study.tell(self._close(number, "error", error), state=TrialState.FAIL)

    def _close(self, number: int, key: str, value: object) -> optuna.Trial:
        self._open[number].set_user_attr(key, value)
        return self._open.pop(number)

    def _frozen(self) -> list[FrozenTrial]:
        studies = self._storage.get_all_studies()
        if not studies:
            return []
        return self._storage.get_all_trials(self._storage.get_study_id_from_name(studies[0].study_name), deepcopy=False)


def drop_torn_line(path: Path) -> None:
    """A kill or a full disk can leave half a line, which would spoil the next one."""
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


class _NoLock:
    """Optuna's own lock is a file that outlives a killed writer. The study's lock already admits only one."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
