"""The Optuna journal, which is the only record of a search's trials."""

import copy
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, cast

import optuna
from optuna.storages.journal import JournalStorage
from optuna.trial import FrozenTrial, TrialState

from czsl import fields, upgrade
from czsl.errors import InputError
from czsl.hpo import samplers
from czsl.hpo.proposer import Proposer
from czsl.hpo.study_spec import StudySpec
from czsl.options import Budget
from czsl.storage.journal_file import JournalFile
from czsl.training.failure import Blame, Failure
from czsl.training.recipe import Params
from czsl.training.result import Result

log = logging.getLogger(__name__)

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
    by_task: Mapping[int, float] = field(default_factory=dict)  # the values that a pruner is told

    @property
    def spends_budget(self) -> bool:
        return self.state in ENDED and not self.excused

    @property
    def outcome(self) -> Result:
        """The result of a trial that is known to have one."""
        assert self.result
        return self.result


@dataclass(frozen=True)
class _Running:
    record: optuna.Trial  # in the journal
    proposal: optuna.Trial  # in the proposer's study
    by_task: dict[int, float] = field(default_factory=dict)


class Journal:
    """A study's trials. Anyone may read it. Only the holder of the study's lock may write."""

    def __init__(self, path: Path, spec: StudySpec) -> None:
        self.path, self.spec = path, spec
        self._file = JournalFile(path)
        self._storage = JournalStorage(self._file)
        self._open: dict[int, _Running] = {}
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

    def begin(self, budget: Budget = Budget(), carried_over: Iterable[Params] = ()) -> None:
        """Gets ready to write. A trial that failed through no fault of its own will be tried again."""
        lost, self._proposer = self._connect(), Proposer(self.spec, budget)
        self._requeue_running()
        frozen = self._frozen()
        for trial in (trial for trial in self.trials() if trial.spends_budget):
            record = frozen[trial.number]
            proposal = self._proposer.replay(trial.params, "sampled" in record.user_attrs)
            self._proposer.prunes_at(proposal, trial.by_task)
            self._proposer.tell(proposal, record.state, record.values)
        self._first: list[tuple[Params, dict[str, bool]]] = [(params, {}) for params in (self.spec.first_params, *lost)]
        self._first += [(params, {"carried_over": True}) for params in carried_over]

    def interrupt(self) -> None:
        """Reads the file afresh, since a signal may have come in the middle of a write."""
        self._connect()
        self._requeue_running()

    def ask(self) -> tuple[int, Params] | None:
        """The next trial's number and parameters, or None when every point has been tried."""
        if not (proposal := self._queued()):
            params, notes = next(
                (each for each in self._first if self._proposer.is_new(each[0])), (None, {"sampled": True})
            )
            if not (proposal := self._proposer.propose() if params is None else self._proposer.take(params)):
                return None
            self._study.enqueue_trial(proposal.params, user_attrs=notes)
        with samplers.quietly():
            self._study.sampler = optuna.samplers.PartialFixedSampler(proposal.params, self._unused_sampler)
            record = self._study.ask(proposal.distributions)
        self._open[record.number] = _Running(record, proposal)
        return record.number, proposal.params

    @property
    def exhausted(self) -> bool:
        """Whether every point has been tried. Ask only once the search has ended, since it uses up a proposal."""
        return self._proposer.propose() is None

    def name_run(self, number: int, run: str) -> None:
        self._open[number].record.set_user_attr("run", run)

    def report(self, number: int, tasks_done: int, value: Callable[[int], float], last: bool = False) -> int | None:
        """Takes a trial's values so far, and returns the task after which it should stop, if any.

        A trial that comes from a checkpoint or a stored run is judged after each task too, as a fresh one would be.
        """
        running = self._open[number]
        for task in range(len(running.by_task) + 1, tasks_done + 1):
            running.by_task[task] = value(task)
            stops = self._proposer.prunes_at(running.proposal, {task: running.by_task[task]})
            if stops and not (last and task == tasks_done):
                return task
        return None

    def complete(self, number: int, result: Result) -> None:
        score = result.metrics[self.spec.objective]
        values = [score, result.capacity] if self.spec.pareto else [score]
        self._close(number, TrialState.COMPLETE, values, result=result.summary())

    def prune(self, number: int, result: Result) -> None:
        self._close(number, TrialState.PRUNED, result=result.summary())

    def fail(self, number: int, failure: Failure) -> None:
        self._close(number, TrialState.FAIL, error=failure.message, blame=failure.blame)

    def excuse(self, numbers: Iterable[int]) -> None:
        self._study.set_user_attr("excused", sorted({*self._excused(), *numbers}))

    def in_memory(self) -> optuna.Study:
        """A copy, with each trial's values by task. An interrupted trial is a failed one there."""
        with samplers.quietly():
            study = optuna.create_study(study_name=self.path.parent.name, directions=self.spec.directions)
            trials = {trial.number: trial for trial in self.trials()}
            for frozen in copy.deepcopy(self._frozen()):
                if trial := trials.get(frozen.number):
                    frozen.intermediate_values = {} if self.spec.pareto else dict(trial.by_task)
                    frozen.user_attrs = {"state": trial.state, **(trial.result.metrics if trial.result else {})}
                    frozen.system_attrs = {}
                study.add_trial(frozen)
            study.set_metric_names([self.spec.objective, "memory"][: len(study.directions)])
        return study

    def _connect(self) -> list[dict[str, Any]]:
        """Returns the parameters of trials that a damaged file has lost. Their runs are stored, and cost nothing."""
        beyond = JournalFile(self.path).cut_back()
        self._storage, self._open, self._ended = JournalStorage(JournalFile(self.path)), {}, {}
        existing, self._unused_sampler = self._storage.get_all_studies(), optuna.samplers.RandomSampler(0)
        with samplers.quietly():
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=existing[0].study_name if existing else self.path.parent.name,
                sampler=self._unused_sampler,
                directions=self.spec.directions,
                load_if_exists=True,
            )
        attributes = (record.get("user_attr", {}) for record in beyond)
        return [each["params"] for each in attributes if "params" in each]

    def _queued(self) -> optuna.Trial | None:
        """Starts the trial that waits in the journal: one that was cut off, or one that the user queued with Optuna."""
        while waiting := self._study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            try:
                return self._proposer.replay(self._checked(_params(waiting[0])), "sampled" in waiting[0].user_attrs)
            except InputError as error:
                log.warning("Trial %d, which was queued with Optuna, is refused: %s", waiting[0].number, error)
                self.excuse([waiting[0].number])
                (record := self._study.ask()).set_user_attr("error", f"It was queued with Optuna: {error}")
                self._study.tell(record, state=TrialState.FAIL)
        return None

    def _checked(self, params: Params) -> Params:
        for name, value in params.items():
            if name not in self.spec.space:
                raise InputError(f"'{name}' is not among those searched: {', '.join(self.spec.space)}.")
            if not isinstance(value, str | int | float | None) or self.spec.space[name].nearest(value) != value:
                raise InputError(f"{name}={value} is outside the space, which has {self.spec.space[name]}.")
        return fields.parse_all(self.spec.method.load().config_class, params)

    def _requeue_running(self) -> None:
        """Fails each trial that was cut off and queues it again, in an order that survives being cut off itself."""
        frozen = self._frozen()
        requeued = {trial.user_attrs.get("rerun_of") for trial in frozen}
        for trial in frozen:
            if trial.state == TrialState.RUNNING:
                if trial.number not in requeued:
                    origin = {key: True for key in ("sampled", "carried_over") if trial.user_attrs.get(key)}
                    self._study.enqueue_trial(_params(trial), user_attrs={**origin, "rerun_of": trial.number})
                self._study.tell(trial.number, state=TrialState.FAIL)

    def _close(self, number: int, state: TrialState, values: list[float] | None = None, **notes: object) -> None:
        running = self._open.pop(number)
        for key, value in {"params": running.record.params, "by_task": [*running.by_task.values()], **notes}.items():
            running.record.set_user_attr(key, value)
        self._study.tell(running.record, values, state)
        self._proposer.tell(running.proposal, state, values)

    def _trial(self, frozen: FrozenTrial) -> Trial:
        if frozen.number in self._ended:
            return self._ended[frozen.number]
        stored, state, failure = frozen.user_attrs, _STATES[frozen.state], None
        if "error" in stored:
            failure = Failure.from_text(stored["error"])
            failure = replace(
                failure, blame=cast(Blame, upgrade.blame(failure.message, stored.get("blame", failure.blame)))
            )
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
            by_task=dict(enumerate(stored["by_task"], start=1)) if "by_task" in stored else frozen.intermediate_values,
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
