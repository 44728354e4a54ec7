"""How many runs a search or an experiment takes, and about how long, without carrying it out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from czsl.data import source as sources
from czsl.hashing import digest
from czsl.hpo.pruning import cost_share
from czsl.hpo.study_spec import StudySpec
from czsl.options import Budget, ConfirmOptions
from czsl.protocol.stream import Stream, build_stream
from czsl.storage.experiment import Cell
from czsl.training.estimate import rough_seconds
from czsl.training.recipe import Recipe
from czsl.workflows.experiment.plan import PlannedCell
from czsl.workflows.experiment.spec import ExperimentSpec


@dataclass(frozen=True)
class Cost:
    cell: Cell
    runs: int
    seconds: float | None  # for them all, one at a time; None if it cannot be timed from a few batches


def forecast(spec: ExperimentSpec, plan: Sequence[PlannedCell], device: str, threads: int) -> list[Cost]:
    """Counts and times the runs.

    A trial is taken to cost what its default does. Stored runs are counted too, and will cost nothing.
    """
    options, costs, timed = spec.options, [], dict[str, float | None]()
    streams: dict[object, Stream] = {}

    def seconds(recipe: Recipe) -> float | None:
        if (name := digest(recipe.identity())) not in timed:
            if (key := (recipe.data, recipe.protocol)) not in streams:
                streams.clear()
                streams[key] = build_stream(sources.load(recipe.data, warn=False)[0], recipe.protocol, "test")
            timed[name] = rough_seconds(recipe, streams[key], torch.device(device), threads)
        return timed[name]

    for planned in plan:
        if not planned.recipes:
            costs.append(Cost(planned.cell, 0, 0))
            continue
        recipe, default = planned.recipes[0], planned.study_specs[0].default if planned.study_specs else None
        # In one repeat: their count, and the cost of each in whole runs.
        runs: list[tuple[Recipe, int, float]] = [(recipe, 1, recipe.folds if options.on == "val" else 1)]
        if default:
            share = cost_share(default.protocol) if options.pruner == "asha" else 1
            runs.append((default, options.trials, recipe.folds * share))
        if options.on == "test" and planned.validates(recipe) and default != recipe.for_calibration():
            runs.append((recipe, 1, recipe.folds))
        each = [seconds(own) for own, _, _ in runs]
        total = sum((taken or 0) * count * folds for taken, (_, count, folds) in zip(each, runs, strict=True))
        repeats = len(planned.recipes)
        costs.append(
            Cost(planned.cell, repeats * sum(count for _, count, _ in runs), None if None in each else repeats * total)
        )
    return costs


def forecast_search(
    spec: StudySpec, budget: Budget, done: int, confirming: ConfirmOptions | None, device: str, threads: int
) -> Cost:
    """Counts and times the trials that a search still lacks, and the runs of its confirmation."""
    recipe, trials = spec.default, max(0, budget.total(spec.quick) - done)
    stream = build_stream(sources.load(recipe.data, warn=False)[0], recipe.protocol, "val")
    each, further = rough_seconds(recipe, stream, torch.device(device), threads), 0
    if confirming:  # a calibrated test run takes a validation run first
        further = (confirming.top + 1) * confirming.seeds + 2 * confirming.test_seeds * (1 + recipe.calibrated)
    whole = trials * (cost_share(recipe.protocol) if budget.pruning == "asha" else 1) + further
    cell = Cell(spec.label, spec.source.label, spec.source.dataset, spec.method.name, searched=[*spec.space])
    return Cost(cell, trials + further, None if each is None else each * whole * recipe.folds)
