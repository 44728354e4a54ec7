"""How many runs an experiment takes, and about how long, without carrying it out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from czsl.data import source as sources
from czsl.hashing import digest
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
        runs = [(recipe, 1, recipe.folds if options.on == "val" else 1)]  # in one repeat: their count, and their folds
        if default:
            runs.append((default, options.trials, recipe.folds))
        if options.on == "test" and recipe.known_offset("test") is None and default != recipe.for_calibration():
            runs.append((recipe, 1, recipe.folds))
        each = [seconds(own) for own, _, _ in runs]
        total = sum((taken or 0) * count * folds for taken, (_, count, folds) in zip(each, runs, strict=True))
        repeats = len(planned.recipes)
        costs.append(
            Cost(planned.cell, repeats * sum(count for _, count, _ in runs), None if None in each else repeats * total)
        )
    return costs
