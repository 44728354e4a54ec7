"""How many runs an experiment takes, and about how long, without carrying it out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from czsl.data import source as sources
from czsl.experiments.design import Design
from czsl.experiments.layout import Slot
from czsl.hashing import digest
from czsl.protocol.stream import Stream, build_stream
from czsl.studies.experiment import Cell
from czsl.training.estimate import rough_seconds
from czsl.training.recipe import Recipe


@dataclass(frozen=True)
class Cost:
    cell: Cell
    runs: int
    seconds: float | None  # for them all, one at a time; None if it cannot be timed from a few batches


def forecast(design: Design, slots: Sequence[Slot], device: str, threads: int) -> list[Cost]:
    """A trial is taken to cost what its default does. Stored runs are counted too, and will cost nothing."""
    scheme, costs, timed = design.scheme, [], dict[str, float | None]()
    streams: dict[object, Stream] = {}

    def seconds(recipe: Recipe) -> float | None:
        if (name := digest(recipe.identity())) not in timed:
            if (key := (recipe.data, recipe.protocol)) not in streams:
                streams.clear()
                streams[key] = build_stream(sources.load(recipe.data, warn=False)[0], recipe.protocol, "test")
            timed[name] = rough_seconds(recipe, streams[key], torch.device(device), threads)
        return timed[name]

    for slot in slots:
        if not slot.recipes:
            costs.append(Cost(slot.cell, 0, 0))
            continue
        recipe, default = slot.recipes[0], slot.plans[0].default if slot.plans else None
        runs = [(recipe, 1, recipe.folds if scheme.on == "val" else 1)]  # in one repeat: their count, and their folds
        if default:
            runs.append((default, scheme.trials, recipe.folds))
        if scheme.on == "test" and recipe.known_offset("test") is None and default != recipe.for_calibration():
            runs.append((recipe, 1, recipe.folds))
        each = [seconds(own) for own, _, _ in runs]
        total = sum((taken or 0) * count * folds for taken, (_, count, folds) in zip(each, runs, strict=True))
        repeats = len(slot.recipes)
        costs.append(
            Cost(slot.cell, repeats * sum(count for _, count, _ in runs), None if None in each else repeats * total)
        )
    return costs
