"""Carrying an experiment out: tune each cell, calibrate it, and then score them all on the same seeds."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from czsl.execution.executor import Executor
from czsl.experiments.batch import run_all
from czsl.experiments.conclusions import conclude
from czsl.experiments.design import Design
from czsl.experiments.layout import Slot, seeds_of
from czsl.files import safe_name
from czsl.hashing import digest
from czsl.labels import counted
from czsl.studies.experiment import Experiment, Order
from czsl.studies.journal import Trial
from czsl.studies.plan import Plan
from czsl.studies.study import Study
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)

Tune = Callable[[Plan], tuple[Study, str | None]]  # searches, and returns the study and what went wrong


@dataclass
class _Part:
    """One class order of one cell."""

    slot: int
    order: int
    label: str
    recipe: Recipe
    picked: Params = field(default_factory=dict)
    study: str | None = None
    runs: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    error: str | None = None


def folder_of(design: Design, slots: Sequence[Slot], out: Path) -> Path:
    cells = [
        [
            slot.cell.label,
            slot.cell.column,
            [each.identity() for each in slot.recipes],
            [p.identity for p in slot.plans],
        ]
        for slot in slots
    ]
    return out / "experiments" / f"{safe_name(design.name)}-{digest([vars(design.scheme), cells])[:8]}"


def run_experiment(design: Design, slots: Sequence[Slot], folder: Path, executor: Executor, tune: Tune) -> Experiment:
    """A cell that fails does not stop the others."""
    parts, notes = [], []
    for number, slot in enumerate(slots):
        for order, recipe in enumerate(slot.recipes):
            where = f", order {recipe.protocol.order_seed}" if len(slot.recipes) > 1 else ""
            parts.append(part := _Part(number, order, f"{slot.cell.label} on {slot.cell.column}{where}", recipe))
            if slot.plans:
                notes += _tuned(part, *tune(slot.plans[order]), design.scheme.trials)
    if design.scheme.on == "test":
        _calibrate([part for part in _sound(parts) if "seen_offset" not in part.picked], folder, executor)
    _score(design, _sound(parts), folder, executor)

    by_slot: list[list[_Part]] = [[] for _ in slots]
    for part in parts:
        by_slot[part.slot].append(part)
    cells, results = [], []
    for slot, own in zip(slots, by_slot, strict=True):
        error = next((part.error for part in own if part.error), None)
        sound = [] if error else own  # leaving out only the seeds that failed would bias the rest
        orders = [
            Order(_settled(part, seeds_of(design, part.order)[0]), part.picked, part.runs, part.study) for part in sound
        ]
        cells.append(replace(slot.cell, error=error, orders=orders))
        results.append([part.results for part in sound])
    experiment = conclude(design, slots, cells, results, folder, notes)
    experiment.save()
    return experiment


def _tuned(part: _Part, study: Study, error: str | None, budget: int) -> list[str]:
    """A study may hold more trials than this budget, or a confirmation. Its rivals had neither."""
    trials: list[Trial] = [trial for trial in study.journal.trials() if trial.spends_budget][:budget]
    if error or not (complete := [trial for trial in trials if trial.state == "complete"]):
        part.error = error or f"None of the first {counted(budget, 'trial')} of {study.folder.name} finished."
        return []
    params = max(complete, key=study.score).outcome.recipe.params
    part.picked, part.study = {name: params[name] for name in (*study.plan.space, "seen_offset")}, study.folder.name
    if any(trial.carried_over or trial.state == "pruned" for trial in trials):
        return [
            f"The search of {part.label} ran earlier with --start-from or --asha, so its budget is not quite equal."
        ]
    return []


def _calibrate(parts: Sequence[_Part], folder: Path, executor: Executor) -> None:
    if parts := [part for part in parts if part.recipe.params["seen_offset"] == "auto"]:
        log.info("Solving for %s on validation images.", counted(len(parts), "seen offset"))
        outcomes = run_all(executor, folder, [(part.label, part.recipe) for part in parts], "val")
        for part, outcome in zip(parts, outcomes, strict=True):
            part.error = outcome.failure.message if outcome.failure else None
            part.picked = {"seen_offset": outcome.result.offset} if outcome.result else {}


def _score(design: Design, parts: Sequence[_Part], folder: Path, executor: Executor) -> None:
    wanted = [(part, seed) for part in parts for seed in seeds_of(design, part.order)]
    log.info("Scoring %s on %s images.", counted(len(wanted), "run"), design.scheme.on)
    labelled = [(f"{part.label}, seed {seed}", _settled(part, seed)) for part, seed in wanted]
    for (part, _), outcome in zip(wanted, run_all(executor, folder, labelled, design.scheme.on), strict=True):
        part.runs.append(outcome.run)
        if outcome.result:
            part.results.append(outcome.result)
        elif outcome.failure:
            part.error = part.error or outcome.failure.message


def _settled(part: _Part, seed: int) -> Recipe:
    return replace(part.recipe.with_params(part.picked), seed=seed)


def _sound(parts: Sequence[_Part]) -> list[_Part]:
    """In an order that keeps those on one stream together, since a worker holds one at a time."""
    failed, streams = {part.slot for part in parts if part.error}, dict[object, list[_Part]]()
    for part in parts:
        if part.slot not in failed:
            streams.setdefault((part.recipe.data, part.recipe.protocol), []).append(part)
    return [part for group in streams.values() for part in group]
