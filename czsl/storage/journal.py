"""The Optuna journal, which is the only record of a search's trials.

A running trial exists in two Optuna studies. The proposer's study samples the trial's parameters and decides on
pruning. The journal's study only records the trial, in a file to which lines are appended. When a search resumes, the
recorded trials are replayed to a new proposer. A trial that was cut off is marked as failed and is queued again, and
the new trial names the old trial in its attribute `rerun_of`.
"""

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
from czsl.spelling import as_flags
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
    result: Result | None  # over the tasks that the trial finished; None if the trial failed
    failure: Failure | None
    run: str | None  # the digest under which its output and its run are stored
    started: datetime | None
    ended: datetime | None
    excused: bool = False  # whether the trial failed through no fault of its configuration
    carried_over: bool = False  # whether the trial's parameters came from `--start-from`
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
    """A study's trials. Any process may read the journal. Only the holder of the study's lock may write."""

    def __init__(self, path: Path, spec: StudySpec) -> None:
        self.path = path
        self.spec = spec
        self._file = JournalFile(path)
        self._storage = JournalStorage(self._file)
        self._open: dict[int, _Running] = {}
        self._ended: dict[int, Trial] = {}  # a cache, since a trial that has ended does not change

    @property
    def damaged(self) -> bool:
        return self._file.damaged

    def trials(self) -> list[Trial]:
        frozen_trials = self._frozen_trials()
        excused = set(self._excused())
        cut_off = {frozen.user_attrs.get("rerun_of") for frozen in frozen_trials}
        trials = []
        for frozen in frozen_trials:
            if frozen.state == TrialState.WAITING:
                continue
            trial = self._trial(frozen)
            if trial.number in cut_off:
                trial = replace(trial, state="interrupted")
            if trial.number in excused:
                trial = replace(trial, excused=True)
            trials.append(trial)
        return trials

    def begin(self, budget: Budget = Budget(), carried_over: Iterable[Params] = ()) -> None:
        """Gets ready to write. A trial that failed through no fault of its own will be tried again."""
        lost_params = self._connect()
        self._proposer = Proposer(self.spec, budget)
        self._requeue_running()
        frozen_trials = self._frozen_trials()
        for trial in self.trials():
            if not trial.spends_budget:
                continue
            record = frozen_trials[trial.number]
            proposal = self._proposer.replay(trial.params, sampled="sampled" in record.user_attrs)
            self._proposer.prunes_at(proposal, trial.by_task)
            self._proposer.tell(proposal, record.state, record.values)
        # The parameters to try before any are sampled, each with the attributes that its trial gets.
        self._starting_points: list[tuple[Params, dict[str, bool]]] = [(self.spec.first_params, {})]
        self._starting_points += [(params, {}) for params in lost_params]
        self._starting_points += [(params, {"carried_over": True}) for params in carried_over]

    def interrupt(self) -> None:
        """Queues the running trials again.

        The file is first read afresh, since a signal may have come in the middle of a write.
        """
        self._connect()
        self._requeue_running()

    def ask(self) -> tuple[int, Params] | None:
        """The next trial's number and parameters, or None when every point has been tried."""
        proposal = self._start_waiting_trial() or self._enqueue_new_trial()
        if not proposal:
            return None
        with samplers.quietly():
            self._study.sampler = optuna.samplers.PartialFixedSampler(proposal.params, self._unused_sampler)
            record = self._study.ask(proposal.distributions)
        self._open[record.number] = _Running(record, proposal)
        return record.number, proposal.params

    @property
    def exhausted(self) -> bool:
        """Whether every point has been tried. Reading this uses up a proposal, so wait until the search has ended."""
        return self._proposer.propose() is None

    def name_run(self, number: int, run: str) -> None:
        self._open[number].record.set_user_attr("run", run)

    def report(self, number: int, tasks_done: int, value: Callable[[int], float], last: bool = False) -> int | None:
        """Tells the pruner a trial's values so far, and returns the task after which the trial should stop, if any.

        A trial that comes from a checkpoint or a stored run is judged after each task too, as a fresh trial would be.

        Args:
            number: The trial's number.
            tasks_done: How many tasks the trial has finished.
            value: A function that returns the trial's value after a given task. Tasks count from 1.
            last: Whether `tasks_done` is the final task. A trial is not stopped after its final task.
        """
        running = self._open[number]
        for task in range(len(running.by_task) + 1, tasks_done + 1):
            running.by_task[task] = value(task)
            stops = self._proposer.prunes_at(running.proposal, {task: running.by_task[task]})
            is_final_task = last and task == tasks_done
            if stops and not is_final_task:
                return task
        return None

    def complete(self, number: int, result: Result) -> None:
        score = result.metrics[self.spec.objective]
        values = [score, result.capacity] if self.spec.pareto else [score]
        self._close(number, TrialState.COMPLETE, values, result=result.summary())

    def prune(self, number: int, result: Result) -> None:
        self._close(number, TrialState.PRUNED, result=result.summary())

    def fail(self, number: int, failure: Failure) -> None:
        self._close(number, TrialState.FAIL, error=as_flags(failure.message), blame=failure.blame)

    def excuse(self, numbers: Iterable[int]) -> None:
        """Marks trials as failed through no fault of their configuration, so that they spend no budget."""
        excused = set(self._excused()) | set(numbers)
        self._study.set_user_attr("excused", sorted(excused))

    def in_memory(self) -> optuna.Study:
        """Returns a copy of the study, with each trial's values by task. Interrupted trials show as failed in it."""
        with samplers.quietly():
            study = optuna.create_study(study_name=self.path.parent.name, directions=self.spec.directions)
            trials = {trial.number: trial for trial in self.trials()}
            for frozen in copy.deepcopy(self._frozen_trials()):
                if trial := trials.get(frozen.number):
                    frozen.intermediate_values = {} if self.spec.pareto else dict(trial.by_task)
                    metrics = trial.result.metrics if trial.result else {}
                    frozen.user_attrs = {"state": trial.state, **metrics}
                    frozen.system_attrs = {}
                study.add_trial(frozen)
            metric_names = [self.spec.objective, "memory"]
            study.set_metric_names(metric_names[: len(study.directions)])
        return study

    def _connect(self) -> list[dict[str, Any]]:
        """Cuts any damage off the file, and opens the file for writing.

        Returns the parameters of the trials that were lost with the damage. The runs of those trials are still stored,
        so trying the parameters again costs nothing.
        """
        lost_records = JournalFile(self.path).cut_back()
        self._file = JournalFile(self.path)
        self._storage = JournalStorage(self._file)
        self._open = {}
        self._ended = {}
        existing = self._storage.get_all_studies()
        self._unused_sampler = optuna.samplers.RandomSampler(0)
        with samplers.quietly():
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=existing[0].study_name if existing else self.path.parent.name,
                sampler=self._unused_sampler,
                directions=self.spec.directions,
                load_if_exists=True,
            )
        attributes = (record.get("user_attr", {}) for record in lost_records)
        return [each["params"] for each in attributes if "params" in each]

    def _start_waiting_trial(self) -> optuna.Trial | None:
        """Starts, in the proposer, the first valid trial that waits in the journal. Returns None if no trial waits.

        A trial waits because it was cut off, or because the user queued it with Optuna.
        """
        while waiting := self._study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            trial = waiting[0]
            try:
                params = self._checked(_params(trial))
                return self._proposer.replay(params, sampled="sampled" in trial.user_attrs)
            except InputError as error:
                log.warning("Trial %d, which was queued with Optuna, is refused: %s", trial.number, error)
                self.excuse([trial.number])
                record = self._study.ask()
                record.set_user_attr("error", f"It was queued with Optuna: {error}")
                self._study.tell(record, state=TrialState.FAIL)
        return None

    def _enqueue_new_trial(self) -> optuna.Trial | None:
        """Queues the first untried starting point, or else a sampled point. Returns None if no point is left."""
        untried = (point for point in self._starting_points if self._proposer.is_new(point[0]))
        params, attributes = next(untried, (None, {"sampled": True}))
        proposal = self._proposer.propose() if params is None else self._proposer.take(params)
        if proposal:
            self._study.enqueue_trial(proposal.params, user_attrs=attributes)
        return proposal

    def _checked(self, params: Params) -> Params:
        for name, value in params.items():
            if name not in self.spec.space:
                raise InputError(f"'{name}' is not among those searched: {', '.join(self.spec.space)}.")
            if not isinstance(value, str | int | float | None) or self.spec.space[name].nearest(value) != value:
                raise InputError(f"{name}={value} is outside the space, which has {self.spec.space[name]}.")
        config_class = self.spec.method.load().config_class
        return fields.parse_all(config_class, params)

    def _requeue_running(self) -> None:
        """Queues each trial that was cut off again, and then marks the old trial as failed.

        In this order no trial is lost, even if this method is itself cut off between the two writes.
        """
        frozen_trials = self._frozen_trials()
        requeued = {trial.user_attrs.get("rerun_of") for trial in frozen_trials}
        for trial in frozen_trials:
            if trial.state != TrialState.RUNNING:
                continue
            if trial.number not in requeued:
                origin = {key: True for key in ("sampled", "carried_over") if trial.user_attrs.get(key)}
                self._study.enqueue_trial(_params(trial), user_attrs={**origin, "rerun_of": trial.number})
            self._study.tell(trial.number, state=TrialState.FAIL)

    def _close(self, number: int, state: TrialState, values: list[float] | None = None, **notes: object) -> None:
        running = self._open.pop(number)
        attributes = {"params": running.record.params, "by_task": list(running.by_task.values()), **notes}
        for key, value in attributes.items():
            running.record.set_user_attr(key, value)
        self._study.tell(running.record, values, state)
        self._proposer.tell(running.proposal, state, values)

    def _trial(self, frozen: FrozenTrial) -> Trial:
        if frozen.number in self._ended:
            return self._ended[frozen.number]
        stored = upgrade.trial(frozen.user_attrs, frozen.params)
        state = _STATES[frozen.state]
        failure = None
        if "error" in stored:
            error_name, _, _ = stored["error"].partition(":")
            failure = Failure(stored["error"], cast(Blame, upgrade.blame(stored)), error_name)
        result = Result.from_summary(stored["result"], "val") if "result" in stored else None
        trial = Trial(
            number=frozen.number,
            state=state,
            params=frozen.params,
            result=result,
            failure=failure,
            run=stored.get("run"),
            started=frozen.datetime_start,
            ended=frozen.datetime_complete,
            excused=failure is not None and failure.excusable,
            carried_over=stored.get("carried_over", False),
            by_task=upgrade.values_by_task(stored, frozen.intermediate_values),
        )
        if state != "running":
            self._ended[frozen.number] = trial
        return trial

    def _excused(self) -> list[int]:
        studies = self._storage.get_all_studies()
        return studies[0].user_attrs.get("excused", []) if studies else []

    def _frozen_trials(self) -> list[FrozenTrial]:
        studies = self._storage.get_all_studies()
        if not studies:
            return []
        study_id = self._storage.get_study_id_from_name(studies[0].study_name)
        return self._storage.get_all_trials(study_id, deepcopy=False)


def _params(trial: FrozenTrial) -> dict[str, Any]:
    return {**trial.system_attrs.get("fixed_params", {}), **trial.params}
