"""Estimates how long a plan would take, from a few batches of each recipe."""

import torch

from czsl.data import source as sources
from czsl.hashing import digest
from czsl.protocol.stream import Stream, build_stream
from czsl.training.estimate import rough_seconds
from czsl.workflows.plan import Cost, Plan, Runs


def forecast(plan: Plan, device: str, threads: int) -> list[Cost]:
    """Counts and times a plan's runs. A trial is assumed to cost what its method's default costs."""
    stopwatch = _Stopwatch(torch.device(device), threads)
    costs = []
    for cell, listed in plan.runs_by_cell():
        count = sum(runs.count for runs in listed)
        times = [stopwatch.seconds(runs) for runs in listed]
        seconds = None if None in times else sum(filter(None, times))
        costs.append(Cost(cell, count, seconds))
    return costs


class _Stopwatch:
    """Times each recipe once, from a few of its batches, and holds only one stream at a time."""

    def __init__(self, device: torch.device, threads: int) -> None:
        self.device = device
        self.threads = threads
        self.timed: dict[str, float | None] = {}
        self.streams: dict[object, Stream] = {}

    def seconds(self, runs: Runs) -> float | None:
        name = digest(runs.recipe.identity())
        if name not in self.timed:
            self.timed[name] = rough_seconds(runs.recipe, self._stream(runs), self.device, self.threads)
        whole_run = self.timed[name]
        return None if whole_run is None else whole_run * runs.count * runs.cost

    def _stream(self, runs: Runs) -> Stream:
        recipe = runs.recipe
        key = recipe.data, recipe.protocol, runs.stage
        if key not in self.streams:
            self.streams.clear()
            dataset, _ = sources.load(recipe.data, warn=False)
            self.streams[key] = build_stream(dataset, recipe.protocol, runs.stage)
        return self.streams[key]
