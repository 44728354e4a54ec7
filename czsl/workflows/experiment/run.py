"""Carrying an experiment out. Each repeat of each cell has its own search, its own calibration and its own run."""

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
from czsl.options import Budget
from czsl.protocol.metrics import CHANGED_BY_OFFSET
from czsl.protocol.stream import Stage
from czsl.storage.experiment import Experiment, Repeat
from czsl.storage.journal import Trial
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.training.failure import Failure
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result
from czsl.workflows.batch import run_all
from czsl.workflows.calibrate import Outcome
from czsl.workflows.experiment.conclusions import conclude
from czsl.workflows.experiment.plan import PlannedCell
from czsl.workflows.experiment.spec import ExperimentSpec

log = logging.getLogger(__name__)

SEARCHES_AT_ONCE = 64  # each holds a lock, which is an open file
# Searches side by side, and returns each one's study and what went wrong. The keys are labels.
Tune = Callable[[Mapping[str, StudySpec], Budget], Sequence[tuple[StoredStudy, str | None]]]


@dataclass
class _Part:
    """One repeat of one cell."""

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
    lost: Sequence[Failure] = ()  # of the trials that failed within its budget

    def record(self) -> Repeat:
        assert self.outcome
        assert self.outcome.result
        recipe, run = self.outcome.result.recipe, self.outcome.run
        return Repeat(recipe, self.picked, run, self.study, self.validation, self.outcome.calibration_run)


def folder_of(spec: ExperimentSpec, plan: Sequence[PlannedCell], out: Path) -> Path:
    cells = [
        [
            planned.cell.label,
            planned.cell.column,
            planned.against,
            [each.identity() for each in planned.recipes],
            [p.identity for p in planned.study_specs],
            planned.cell.chooses_offset,
        ]
        for planned in plan
    ]
    return out / "experiments" / f"{safe_name(spec.name)}-{digest([vars(spec.options), cells, library_versions()])[:8]}"


def run_experiment(
    spec: ExperimentSpec, plan: Sequence[PlannedCell], folder: Path, executor: Executor, tune: Tune, seconds: float
) -> Experiment:
    """Runs every cell. A cell that fails does not stop the others. `seconds` is the time budget of the searches."""
    by_cell = [_parts(number, planned) for number, planned in enumerate(plan)]
    parts = [part for own in by_cell for part in own]
    trials, notes = _tune(spec, _valid(parts), executor, tune, seconds)
    _choose_offsets(spec, _valid(parts), folder, executor)
    _score(spec, _valid(parts), folder, executor)

    cells, results = [], []
    for planned, own in zip(plan, by_cell, strict=True):
        error = next((part.error for part in own if part.error), None)
        valid = [] if error else own  # leaving out only the repeats that failed would bias the rest
        selection = planned.cell.selection.replace(f" of {spec.options.trials} trials", f" of {trials} trials")
        cell = replace(planned.cell, selection=selection, error=error, repeats=[part.record() for part in valid])
        if cell.chooses_offset and cell.repeats:
            cell = replace(cell, selection=f"{selection}; {cell.offsets_taken}")
        cells.append(cell)
        if lost := [failure for part in valid for failure in part.lost]:
            notes.append(
                f"{cell.label} lost {len(lost)} of its {trials * len(valid)} trials on {cell.column}, so it was tuned "
                f"less than a row that lost none. The first error: {lost[0].headline}"
            )
        results.append([part.outcome.result for part in valid if part.outcome and part.outcome.result])
    return conclude(spec, plan, cells, results, folder, [*notes, *executor.notes])


def _parts(number: int, planned: PlannedCell) -> list[_Part]:
    where = f"{planned.cell.label} on {planned.cell.column}"
    return [
        _Part(
            number,
            f"{where}, repeat {repeat + 1}",
            recipe,
            planned.study_specs[repeat] if planned.study_specs else None,
            planned.cell.chooses_offset,
        )
        for repeat, recipe in enumerate(planned.recipes)
    ]


def _tune(
    spec: ExperimentSpec, parts: Sequence[_Part], executor: Executor, tune: Tune, seconds: float
) -> tuple[int, list[str]]:
    """Runs the searches and selects. Returns the trials that each selected from, and notes for the reader."""
    options, to_tune = spec.options, [(part, part.study_spec) for part in parts if part.study_spec]
    if to_tune:
        log.info("Searches to run: %d, of %s each.", len(to_tune), counted(options.trials, "trial"))
    for part in parts:
        executor.timings.expect(part.label, "trial", options.trials if part.study_spec else 0)
        executor.timings.expect(part.label, options.on, 1)
    found, trials = list[tuple[StoredStudy, str | None]](), options.trials
    for start in range(0, len(to_tune), SEARCHES_AT_ONCE):
        group = {part.label: study_spec for part, study_spec in to_tune[start : start + SEARCHES_AT_ONCE]}
        found += tune(group, Budget(Seconds(seconds * len(group) / len(to_tune)), trials, pruner=options.pruner))
        for label in group:
            executor.timings.expect(label, "trial", 0)
    notes = []
    if seconds < math.inf:  # a search that has tried its whole space holds back no other
        cut_short = (study for study, error in found if not error and not study.journal.exhausted)
        if (trials := min([trials, *(study.budget_spent() for study in cut_short)])) < options.trials:
            notes.append(
                f"The time budget ran out, so every search selects among its first {counted(trials, 'trial')}."
            )
    for (part, _), (study, error) in zip(to_tune, found, strict=True):
        notes += _take_best(part, study, error, trials)
    return trials, notes


def _take_best(part: _Part, study: StoredStudy, error: str | None, budget: int) -> list[str]:
    """Selects the best trial within the budget.

    A study may hold more trials, or a confirmation, which its rivals lack.
    """
    trials = [trial for trial in study.journal.trials() if trial.spends_budget][:budget]
    if error or not (complete := [trial for trial in trials if trial.state == "complete"]):
        part.error = error or f"None of the first {counted(budget, 'trial')} of {study.folder.name} finished."
        return []
    scores = [_best_score(study, trial) if part.chooses_offset else study.score(trial) for trial in complete]
    best = complete[scores.index(max(scores))]
    part.picked, part.study, part.validation = best.params, study.folder.name, max(scores)
    # The trial's offset serves if its run is this one's validation run. Otherwise it is solved for again.
    part.recipe = replace(part.recipe.with_params(best.params), solved=best.outcome.recipe.solved)
    part.lost = [trial.failure for trial in trials if trial.failure]
    if any(trial.carried_over or (trial.state == "pruned" and not study.spec.pruner) for trial in trials):
        return [
            f"The search of {part.label} ran earlier with --start-from or --asha, so its budget is not quite equal."
        ]
    return []


def _best_score(study: StoredStudy, trial: Trial) -> float:
    """Returns a trial's score under `past` or with no offset, whichever is higher."""
    run = Store(study.out).find(str(trial.run), trial.outcome.recipe.with_params({"seen_offset": 0.0}))
    return max(study.score(trial), run.metrics[study.spec.objective]) if run else study.score(trial)


def _choose_offsets(spec: ExperimentSpec, parts: Sequence[_Part], folder: Path, executor: Executor) -> None:
    """Gives each repeat `past` or no offset, whichever scores higher on that repeat's validation images.

    An offset rescues a method that favours seen classes, but it harms a method that is already balanced.
    """
    choosing = [part for part in parts if part.chooses_offset and part.recipe.can_validate]
    labelled = [(part.label, _choosing_run(part.recipe, spec.options.on)) for part in choosing]
    if labelled:
        log.info("Choosing the seen offset of %s on validation images.", counted(len(labelled), "run"))
    uncalibrated = [part for part in parts if part.chooses_offset and not part.recipe.can_validate]
    for part, outcome in zip(choosing, run_all(executor, folder, labelled, "val", "mHA"), strict=True):
        if outcome.failure:
            part.error = outcome.failure.message
        elif outcome.result and not _offset_helps(outcome.result, spec.options.objective):
            uncalibrated.append(part)
    for part in uncalibrated:
        part.recipe = replace(part.recipe.with_params({"seen_offset": 0.0}), solved=None)


def _choosing_run(recipe: Recipe, on: Stage) -> Recipe:
    """Returns the recipe of the validation run that decides. Under --select-on prefix, later tasks must have no say."""
    return recipe if on == "val" or recipe.protocol.select_on == "prefix" else recipe.for_calibration()


def _offset_helps(calibrated: Result, objective: str) -> bool:
    """Whether `past` scores higher than no offset. mHA decides for an objective that no offset changes."""
    metric = objective if objective in CHANGED_BY_OFFSET else "mHA"
    return calibrated.metrics[metric] > calibrated.at_offset(0.0).metrics[metric]


def _score(spec: ExperimentSpec, parts: Sequence[_Part], folder: Path, executor: Executor) -> None:
    log.info("Scoring %s on %s images.", counted(len(parts), "run"), spec.options.on)
    labelled = [(part.label, part.recipe) for part in parts]
    for part, outcome in zip(parts, run_all(executor, folder, labelled, spec.options.on, "mHA"), strict=True):
        part.outcome, part.error = outcome, outcome.failure.message if outcome.failure else None


def _valid(parts: Sequence[_Part]) -> list[_Part]:
    """Returns the repeats of cells that have not failed, grouped by stream, since a worker holds one at a time."""
    failed = {part.cell_number for part in parts if part.error}
    streams: dict[object, list[_Part]] = {}
    for part in parts:
        if part.cell_number not in failed:
            streams.setdefault((part.recipe.data, part.recipe.protocol), []).append(part)
    return [part for group in streams.values() for part in group]
