"""Carrying an experiment out. Each repeat of each cell has its own search, its own calibration and its own run."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from czsl.execution.executor import Executor
from czsl.experiments.batch import run_all
from czsl.experiments.calibration import Outcome
from czsl.experiments.conclusions import conclude
from czsl.experiments.design import Design
from czsl.experiments.layout import Slot
from czsl.files import safe_name
from czsl.hashing import digest
from czsl.labels import counted
from czsl.methods.core.libraries import library_versions
from czsl.studies.experiment import Experiment, Repeat
from czsl.studies.plan import Plan
from czsl.studies.study import Study
from czsl.training.recipe import Params, Recipe

log = logging.getLogger(__name__)

SEARCHES_AT_ONCE = 64  # each holds a lock, which is an open file
# Searches side by side, and returns each one's study and what went wrong. The keys are labels.
Tune = Callable[[Mapping[str, Plan]], Sequence[tuple[Study, str | None]]]


@dataclass
class _Part:
    """One repeat of one cell."""

    slot: int
    label: str
    recipe: Recipe
    plan: Plan | None
    picked: Params = field(default_factory=dict)
    study: str | None = None
    validation: float | None = None
    outcome: Outcome | None = None
    error: str | None = None

    def record(self) -> Repeat:
        assert self.outcome
        assert self.outcome.result
        recipe, run = self.outcome.result.recipe, self.outcome.run
        return Repeat(recipe, self.picked, run, self.study, self.validation, self.outcome.calibration_run)


def folder_of(design: Design, slots: Sequence[Slot], out: Path) -> Path:
    cells = [
        [
            slot.cell.label,
            slot.cell.column,
            slot.against,
            [each.identity() for each in slot.recipes],
            [p.identity for p in slot.plans],
        ]
        for slot in slots
    ]
    return (
        out / "experiments" / f"{safe_name(design.name)}-{digest([vars(design.scheme), cells, library_versions()])[:8]}"
    )


def run_experiment(design: Design, slots: Sequence[Slot], folder: Path, executor: Executor, tune: Tune) -> Experiment:
    """A cell that fails does not stop the others."""
    by_slot = [_parts(number, slot) for number, slot in enumerate(slots)]
    parts, notes = [part for own in by_slot for part in own], []
    to_tune = [(part, part.plan) for part in _sound(parts) if part.plan]
    if to_tune:
        log.info("Searches to run: %d, of %s each.", len(to_tune), counted(design.scheme.trials, "trial"))
    for start in range(0, len(to_tune), SEARCHES_AT_ONCE):
        group = to_tune[start : start + SEARCHES_AT_ONCE]
        for (part, _), (study, error) in zip(group, tune({part.label: plan for part, plan in group}), strict=True):
            notes += _take_pick(part, study, error, design.scheme.trials)
    _score(design, _sound(parts), folder, executor)

    cells, results = [], []
    for slot, own in zip(slots, by_slot, strict=True):
        error = next((part.error for part in own if part.error), None)
        sound = [] if error else own  # leaving out only the repeats that failed would bias the rest
        cells.append(replace(slot.cell, error=error, repeats=[part.record() for part in sound]))
        results.append([part.outcome.result for part in sound if part.outcome and part.outcome.result])
    experiment = conclude(design, slots, cells, results, folder, notes)
    experiment.save()
    return experiment


def _parts(number: int, slot: Slot) -> list[_Part]:
    where = f"{slot.cell.label} on {slot.cell.column}"
    return [
        _Part(number, f"{where}, repeat {repeat + 1}", recipe, slot.plans[repeat] if slot.plans else None)
        for repeat, recipe in enumerate(slot.recipes)
    ]


def _take_pick(part: _Part, study: Study, error: str | None, budget: int) -> list[str]:
    """A study may hold more trials than this budget, or a confirmation. Its rivals had neither."""
    trials = [trial for trial in study.journal.trials() if trial.spends_budget][:budget]
    if error or not (complete := [trial for trial in trials if trial.state == "complete"]):
        part.error = error or f"None of the first {counted(budget, 'trial')} of {study.folder.name} finished."
        return []
    best = max(complete, key=study.score)
    part.picked, part.study, part.validation = best.params, study.folder.name, study.score(best)
    # The trial's offset serves if its run is this one's validation run. Otherwise it is solved for again.
    part.recipe = replace(part.recipe.with_params(best.params), solved=best.outcome.recipe.solved)
    if any(trial.carried_over or trial.state == "pruned" for trial in trials):
        return [
            f"The search of {part.label} ran earlier with --start-from or --asha, so its budget is not quite equal."
        ]
    return []


def _score(design: Design, parts: Sequence[_Part], folder: Path, executor: Executor) -> None:
    log.info("Scoring %s on %s images.", counted(len(parts), "run"), design.scheme.on)
    labelled = [(part.label, part.recipe) for part in parts]
    for part, outcome in zip(parts, run_all(executor, folder, labelled, design.scheme.on, "mHA"), strict=True):
        part.outcome, part.error = outcome, outcome.failure.message if outcome.failure else None


def _sound(parts: Sequence[_Part]) -> list[_Part]:
    """In an order that keeps those on one stream together, since a worker holds one at a time."""
    failed, streams = {part.slot for part in parts if part.error}, dict[object, list[_Part]]()
    for part in parts:
        if part.slot not in failed:
            streams.setdefault((part.recipe.data, part.recipe.protocol), []).append(part)
    return [part for group in streams.values() for part in group]
