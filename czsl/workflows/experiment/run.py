"""Carries an experiment out. Each repeat of each cell has its own search, its own choice of offset and its own run."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from czsl.execution.executor import Executor
from czsl.fields import Seconds
from czsl.files import safe_name
from czsl.hashing import digest
from czsl.hpo.study_spec import StudySpec
from czsl.labels import counted
from czsl.libraries import library_versions
from czsl.options import Budget, ExperimentOptions
from czsl.protocol.metrics import CHANGED_BY_OFFSET
from czsl.protocol.stream import Stage
from czsl.spelling import as_flags
from czsl.storage.experiment import Cell, Experiment, Repeat
from czsl.storage.journal import Trial
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.training.failure import Failure
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result
from czsl.workflows.batch import Outcome, run_all
from czsl.workflows.experiment.conclusions import conclude
from czsl.workflows.experiment.design import design_of
from czsl.workflows.experiment.plan import ExperimentPlan, PlannedCell
from czsl.workflows.experiment.spec import ExperimentSpec

log = logging.getLogger(__name__)

SEARCHES_AT_ONCE = 64  # each search holds a lock, which is an open file
# The options that enter an experiment's id. They are listed by name, so that a new option changes no stored id.
_OPTIONS_IN_ID = ("trials", "pruner", "seeds", "orders", "on", "objective", "margin")

Searched = tuple[StoredStudy, str | None]  # a study, and why its search failed
# Runs searches side by side. The keys are their labels.
RunSearches = Callable[[Mapping[str, StudySpec], Budget], Sequence[Searched]]


@dataclass
class _RunningRepeat:
    """One repeat of one cell. Each step of the experiment fills in more of it."""

    cell_number: int
    label: str
    recipe: Recipe
    study_spec: StudySpec | None
    chooses_offset: bool
    picked: Params = field(default_factory=dict)
    study: str | None = None
    validation: float | None = None
    outcome: Outcome | None = None
    error: str | None = None
    lost: Sequence[Failure] = ()  # the failures of the trials within its budget

    @property
    def result(self) -> Result:
        assert self.outcome
        assert self.outcome.result
        return self.outcome.result

    def record(self) -> Repeat:
        assert self.outcome
        return Repeat(
            recipe=self.result.recipe,
            picked=self.picked,
            run=self.outcome.run,
            study=self.study,
            validation=self.validation,
            calibration_run=self.outcome.calibration_run,
        )


def folder_of(plan: ExperimentPlan, out: Path) -> Path:
    options = {name: getattr(plan.spec.options, name) for name in _OPTIONS_IN_ID}
    cells = []
    for planned in plan.cells:
        cell = planned.cell
        recipes = [recipe.identity() for recipe in planned.recipes]
        searches = [study_spec.identity for study_spec in planned.study_specs]
        cells.append([cell.label, cell.column, planned.against, recipes, searches, cell.chooses_offset])
    experiment_id = digest([options, cells, library_versions()])[:8]
    return out / "experiments" / f"{safe_name(plan.spec.name)}-{experiment_id}"


def run_experiment(
    plan: ExperimentPlan, folder: Path, executor: Executor, run_searches: RunSearches, time_budget: float
) -> Experiment:
    """Runs every cell. A cell that fails does not stop the others. `time_budget` is for the searches, in seconds."""
    options = plan.spec.options
    design = design_of(plan)  # now, since the user may edit a metric's file while the experiment runs
    by_cell = [_repeats_of(planned, number) for number, planned in enumerate(plan.cells)]
    repeats = [repeat for own in by_cell for repeat in own]
    trials, notes = _tune(options, _still_valid(repeats), executor, run_searches, time_budget)
    _choose_offsets(options, _still_valid(repeats), folder, executor)
    _score(options.on, _still_valid(repeats), folder, executor)

    cells = []
    results = []
    for planned, own in zip(plan.cells, by_cell, strict=True):
        error = next((as_flags(repeat.error) for repeat in own if repeat.error), None)
        valid = [] if error else own  # leaving out only the repeats that failed would bias the rest
        cell = replace(planned.cell, error=error, repeats=[repeat.record() for repeat in valid])
        cells.append(replace(cell, selection=_selection(plan.spec, planned, cell, trials)))
        results.append([repeat.result for repeat in valid])
        lost = [failure for repeat in valid for failure in repeat.lost]
        if lost:
            notes.append(
                f"{cell.label} lost {len(lost)} of its {trials * len(valid)} trials on {cell.column}, so it was tuned "
                f"less than a row that lost none. The first error: {lost[0].headline}"
            )
    experiment = conclude(plan, cells, results, folder, [*notes, *executor.notes])
    return replace(experiment, design=design)


def _repeats_of(planned: PlannedCell, cell_number: int) -> list[_RunningRepeat]:
    cell = planned.cell
    return [
        _RunningRepeat(
            cell_number=cell_number,
            label=f"{cell.label} on {cell.column}, repeat {number + 1}",
            recipe=recipe,
            study_spec=planned.study_specs[number] if planned.study_specs else None,
            chooses_offset=cell.chooses_offset,
        )
        for number, recipe in enumerate(planned.recipes)
    ]


def _selection(spec: ExperimentSpec, planned: PlannedCell, cell: Cell, trials: int) -> str:
    """Says how a finished cell's configurations were chosen. A time budget may have cut `trials` short."""
    selection = cell.selection
    if planned.study_specs:
        selection = spec.selection_by(planned.study_specs[0].protocol.select_on, trials)
    if cell.chooses_offset and cell.repeats:
        selection += f"; {cell.offsets_taken}"
    return selection


def _tune(
    options: ExperimentOptions,
    repeats: Sequence[_RunningRepeat],
    executor: Executor,
    run_searches: RunSearches,
    time_budget: float,
) -> tuple[int, list[str]]:
    """Runs the searches and selects. Returns how many trials each search selected from, and notes for the reader."""
    to_tune = [(repeat, repeat.study_spec) for repeat in repeats if repeat.study_spec]
    if to_tune:
        log.info("Searches to run: %d, of %s each.", len(to_tune), counted(options.trials, "trial"))
    for repeat in repeats:
        executor.timings.expect(repeat.label, "trial", options.trials if repeat.study_spec else 0)
        executor.timings.expect(repeat.label, options.on, 1)
    searched: list[Searched] = []
    for start in range(0, len(to_tune), SEARCHES_AT_ONCE):
        group = {repeat.label: study_spec for repeat, study_spec in to_tune[start : start + SEARCHES_AT_ONCE]}
        seconds = Seconds(time_budget * len(group) / len(to_tune))
        searched += run_searches(group, Budget(seconds, options.trials, pruner=options.pruner))
        for label in group:
            executor.timings.expect(label, "trial", 0)

    trials = options.trials
    if time_budget < math.inf:
        for study, error in searched:
            if not error and not study.journal.exhausted:  # a search that has tried its whole space holds back no other
                trials = min(trials, study.budget_spent())
    notes = []
    if trials < options.trials:
        notes.append(f"The time budget ran out, so every search selects among its first {counted(trials, 'trial')}.")
    for (repeat, _), (study, error) in zip(to_tune, searched, strict=True):
        repeat.error = error
        if not error:
            notes += _take_best(repeat, study, trials)
    return trials, notes


def _take_best(repeat: _RunningRepeat, study: StoredStudy, budget: int) -> list[str]:
    """Selects the best of the first `budget` trials, and returns notes for the reader.

    A study may hold more trials, or a confirmation, but its rivals do not. So those have no say.
    """
    trials = [trial for trial in study.journal.trials() if trial.spends_budget][:budget]
    complete = [trial for trial in trials if trial.state == "complete"]
    if not complete:
        repeat.error = f"None of the first {counted(budget, 'trial')} of {study.folder.name} finished."
        return []
    scores = [_better_score(study, trial) if repeat.chooses_offset else study.score(trial) for trial in complete]
    best = complete[scores.index(max(scores))]
    repeat.picked = best.params
    repeat.study = study.folder.name
    repeat.validation = max(scores)
    # The trial's offset serves if the trial is this repeat's validation run. Otherwise it is solved for again.
    repeat.recipe = replace(repeat.recipe.with_params(best.params), solved=best.outcome.recipe.solved)
    repeat.lost = [trial.failure for trial in trials if trial.failure]
    if any(trial.carried_over or (trial.state == "pruned" and not study.spec.pruner) for trial in trials):
        return [
            f"The search of {repeat.label} ran earlier with `--start-from` or `--asha`, so its budget is not quite "
            "equal."
        ]
    return []


def _better_score(study: StoredStudy, trial: Trial) -> float:
    """Returns a trial's score under `past` or with no offset, whichever is higher."""
    run = Store(study.out).find(str(trial.run), trial.outcome.recipe.with_params({"seen_offset": 0.0}))
    return max(study.score(trial), run.metrics[study.spec.objective]) if run else study.score(trial)


def _choose_offsets(
    options: ExperimentOptions, repeats: Sequence[_RunningRepeat], folder: Path, executor: Executor
) -> None:
    """Gives each repeat `past` or no offset, whichever scores higher on that repeat's validation images.

    An offset rescues a method that favours seen classes, but it harms a method that is already balanced.
    """
    choosing = [repeat for repeat in repeats if repeat.chooses_offset and repeat.recipe.can_validate]
    uncalibrated = [repeat for repeat in repeats if repeat.chooses_offset and not repeat.recipe.can_validate]
    labelled = [(repeat.label, _deciding_run(repeat.recipe, options.on)) for repeat in choosing]
    if labelled:
        log.info("Choosing the seen offset of %s on validation images.", counted(len(labelled), "run"))
    outcomes = run_all(executor, folder, labelled, "val", "mHA")
    for repeat, outcome in zip(choosing, outcomes, strict=True):
        if outcome.failure:
            repeat.error = outcome.failure.message
        elif outcome.result and not _offset_helps(outcome.result, options.objective):
            uncalibrated.append(repeat)
    for repeat in uncalibrated:
        repeat.recipe = replace(repeat.recipe.with_params({"seen_offset": 0.0}), solved=None)


def _deciding_run(recipe: Recipe, on: Stage) -> Recipe:
    """Returns the recipe of the validation run that decides. Under --select-on prefix, later tasks must have no say."""
    return recipe if on == "val" or recipe.protocol.select_on == "prefix" else recipe.for_calibration()


def _offset_helps(calibrated: Result, objective: str) -> bool:
    """Whether `past` scores higher than no offset. mHA decides for an objective that no offset changes."""
    metric = objective if objective in CHANGED_BY_OFFSET else "mHA"
    return calibrated.metrics[metric] > calibrated.at_offset(0.0).metrics[metric]


def _score(stage: Stage, repeats: Sequence[_RunningRepeat], folder: Path, executor: Executor) -> None:
    log.info("Scoring %s on %s images.", counted(len(repeats), "run"), stage)
    labelled = [(repeat.label, repeat.recipe) for repeat in repeats]
    outcomes = run_all(executor, folder, labelled, stage, "mHA")
    for repeat, outcome in zip(repeats, outcomes, strict=True):
        repeat.outcome = outcome
        if outcome.failure:
            repeat.error = outcome.failure.message


def _still_valid(repeats: Sequence[_RunningRepeat]) -> list[_RunningRepeat]:
    """Returns the repeats of cells that have not failed. They are grouped by stream, since a worker holds only one."""
    failed = {repeat.cell_number for repeat in repeats if repeat.error}
    by_stream: dict[object, list[_RunningRepeat]] = {}
    for repeat in repeats:
        if repeat.cell_number not in failed:
            by_stream.setdefault((repeat.recipe.data, repeat.recipe.protocol), []).append(repeat)
    return [repeat for group in by_stream.values() for repeat in group]
