"""The Optuna journal, which is the only record of a search's trials."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.storages.journal import JournalStorage
from optuna.trial import FrozenTrial, TrialState

from czsl.hashing import derive_seed
from czsl.hpo import samplers
from czsl.hpo.study_spec import StudySpec
from czsl.storage.journal_file import JournalFile
from czsl.training.failure import Failure
from czsl.training.recipe import Params
from czsl.training.result import Result

State = Literal["running", "complete", "pruned", "failed", "interrupted"]
ENDED: tuple[State, ...] = ("complete", "pruned", "failed")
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
    params: Params
    result: Result | None  # over the tasks that it finished; None if it failed
    failure: Failure | None
    run: str | None  # the digest under which its output and its run are stored
    started: datetime | None
    ended: datetime | None
    excused: bool = False  # it failed through no fault of its configuration
    carried_over: bool = False  # its parameters came from `--start-from`

    @property
    def spends_budget(self) -> bool:
        return self.state in ENDED and not self.excused

    @property
    def outcome(self) -> Result:
        """The result of a trial that is known to have one."""
        assert self.result
        return self.result


class Journal:
    """A study's trials. Anyone may read it. Only the holder of the study's lock may write."""

    def __init__(self, path: Path, spec: StudySpec) -> None:
        self.path, self.spec = path, spec
        self._file = JournalFile(path)
        self._storage = JournalStorage(self._file)
        self._open: dict[int, optuna.Trial] = {}
        self._ended: dict[int, Trial] = {}

    @property
    def damaged(self) -> bool:
        return self._file.damaged

    def trials(self) -> list[Trial]:
        frozen, excused = self._frozen(), set(self._excused())
        cut_off = {trial.user_attrs.get("rerun_of") for trial in frozen}
        trials = [self._trial(trial) for trial in frozen if trial.state != TrialState.WAITING]
        trials = [replace(trial, state="interrupted") if trial.number in cut_off else trial for trial in trials]
        return [replace(trial, excused=True) if trial.number in excused else trial for trial in trials]

    def begin(self, sampler: str = "tpe", budget: int = 40, carried_over: Iterable[Params] = ()) -> None:
        """Gets ready to write. With the seed of the last start, the sampler would repeat its first configurations."""
        spec, lost = self.spec, self._connect(sampler, budget)
        first = {name: spec.space[name].nearest(value) for name, value in spec.default_params.items()}
        self._excused_before = {trial.number for trial in self.trials() if trial.excused}
        self._requeue_running()
        for params in (first, *lost):
            if params not in self._tried():
                self._study.enqueue_trial(params)
        for start in carried_over:
            if start not in self._tried():
                self._study.enqueue_trial(dict(start), user_attrs={"carried_over": True})
        self._grid = samplers.grid_points(spec.space, spec.seed) if sampler == "grid" else None

    def interrupt(self) -> None:
        """Reads the file afresh, since a signal may have come in the middle of a write."""
        self._connect("random")
        self._requeue_running()

    def ask(self) -> tuple[int, Params] | None:
        """The next trial's number and parameters, or None when a grid is exhausted."""
        if self._grid is not None and not any(trial.state == TrialState.WAITING for trial in self._frozen()):
            tried = self._tried()
            if (point := next((point for point in self._grid if point not in tried), None)) is None:
                return None
            self._study.enqueue_trial(point)
        with samplers.quietly():
            trial = self._study.ask({name: samplers.distribution(each) for name, each in self.spec.space.items()})
        self._open[trial.number] = trial
        return trial.number, trial.params

    def name_run(self, number: int, run: str) -> None:
        self._open[number].set_user_attr("run", run)

    def should_prune(self, number: int, tasks_done: int, value: float) -> bool:
        trial = self._open[number]
        if tasks_done not in self._frozen()[number].intermediate_values:  # a restarted worker repeats tasks
            trial.report(value, tasks_done)
        return trial.should_prune()

    def complete(self, number: int, result: Result) -> None:
        score = result.metrics[self.spec.objective]
        values = [score, result.capacity] if self.spec.pareto else [score]
        self._study.tell(self._close(number, result=result.summary()), values)

    def prune(self, number: int, result: Result) -> None:
        self._study.tell(self._close(number, result=result.summary()), state=TrialState.PRUNED)

    def fail(self, number: int, failure: Failure) -> None:
        self._study.tell(self._close(number, error=failure.message, blame=failure.blame), state=TrialState.FAIL)

    def excuse(self, numbers: Iterable[int]) -> None:
        self._study.set_user_attr("excused", sorted({*self._excused(), *numbers}))

    def _connect(self, sampler: str, budget: int = 0) -> list[dict[str, Any]]:
        """Returns the parameters of trials that a damaged file has lost. Their runs are stored, and cost nothing."""
        spec, beyond = self.spec, JournalFile(self.path).cut_back()
        self._storage, self._open, self._ended = JournalStorage(JournalFile(self.path)), {}, {}
        existing = self._storage.get_all_studies()
        with samplers.quietly():
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=existing[0].study_name if existing else self.path.parent.name,
                sampler=samplers.make_sampler(sampler, derive_seed(spec.seed, "sampler", len(self._frozen())), budget),
                pruner=samplers.make_pruner(spec.protocol.tasks),
                directions=["maximize", "minimize"] if spec.pareto else ["maximize"],
                load_if_exists=True,
            )
        attributes = (record.get("user_attr", {}) for record in beyond)
        return [each["params"] for each in attributes if "params" in each]

    def _requeue_running(self) -> None:
        """Fails each trial that was cut off and queues it again, in an order that survives being cut off itself."""
        frozen = self._frozen()
        requeued = {trial.user_attrs.get("rerun_of") for trial in frozen}
        for trial in frozen:
            if trial.state == TrialState.RUNNING:
                if trial.number not in requeued:
                    self._study.enqueue_trial(_params(trial), user_attrs={"rerun_of": trial.number})
                self._study.tell(trial.number, state=TrialState.FAIL)

    def _tried(self) -> list[dict[str, Any]]:
        """Returns the parameters already tried.

        A trial that failed earlier through no fault of its own is tried again.
        """
        frozen = self._frozen()
        void = self._excused_before | {trial.user_attrs.get("rerun_of") for trial in frozen}
        return [_params(trial) for trial in frozen if trial.number not in void]

    def _close(self, number: int, **attributes: object) -> optuna.Trial:
        trial = self._open.pop(number)
        for key, value in {"params": trial.params, **attributes}.items():
            trial.set_user_attr(key, value)
        return trial

    def _trial(self, frozen: FrozenTrial) -> Trial:
        if frozen.number in self._ended:
            return self._ended[frozen.number]
        stored, state, failure = frozen.user_attrs, _STATES[frozen.state], None
        if "error" in stored:
            failure = Failure.from_text(stored["error"])
            failure = replace(failure, blame=stored.get("blame", failure.blame))
        result = Result.from_summary(stored["result"], "val") if "result" in stored else None
        if result and isinstance(frozen.params.get("seen_offset"), float):  # it was searched, and only looks solved
            result = replace(result, recipe=replace(result.recipe.with_params(frozen.params), solved=None))
        trial = Trial(
            frozen.number,
            state,
            frozen.params,
            result,
            failure,
            stored.get("run"),
            frozen.datetime_start,
            frozen.datetime_complete,
            excused=failure is not None and failure.excusable,
            carried_over=stored.get("carried_over", False),
        )
        if state != "running":
            self._ended[frozen.number] = trial
        return trial

    def _excused(self) -> list[int]:
        studies = self._storage.get_all_studies()
        return studies[0].user_attrs.get("excused", []) if studies else []

    def _frozen(self) -> list[FrozenTrial]:
        studies = self._storage.get_all_studies()
        if not studies:
            return []
        return self._storage.get_all_trials(self._storage.get_study_id_from_name(studies[0].study_name), deepcopy=False)


def _params(trial: FrozenTrial) -> dict[str, Any]:
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}
