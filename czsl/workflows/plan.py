"""What a search or an experiment will run, and about how long that takes.

A request becomes a plan without reading any data, so that `czsl launch` can check a command for another machine.
`with_data` then checks the plan against the data, and `with_methods` gives it the versions of the user's code.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from czsl.data import source as sources
from czsl.hashing import digest
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.protocol.stream import Stage, Stream, build_stream
from czsl.storage.experiment import Cell
from czsl.training.estimate import rough_seconds
from czsl.training.recipe import Recipe


@dataclass(frozen=True)
class Runs:
    """Several runs that each cost about what one recipe costs."""

    recipe: Recipe
    stage: Stage
    count: int
    cost: float = 1  # of each, in whole runs: less for a trial that may be pruned, and more with validation folds


@dataclass(frozen=True)
class Cost:
    cell: Cell
    runs: int
    seconds: float | None  # for all the runs, one at a time; None if a few batches cannot tell


class Plan(ABC):
    @property
    @abstractmethod
    def command(self) -> str:
        """Names what is asked of the recipes, so that an interrupted command is recognised when it resumes."""

    @property
    @abstractmethod
    def study_specs(self) -> Sequence[StudySpec]:
        """The searches."""

    @property
    def recipes(self) -> Sequence[Recipe]:
        """The runs that are scored apart from any search, as they are before tuning."""
        return []

    @property
    @abstractmethod
    def first_recipes(self) -> Sequence[Recipe]:
        """The recipes of the first repeat of each method on each dataset."""

    @property
    @abstractmethod
    def needs_predictions(self) -> bool:
        """Whether a metric of the user's own will read the runs' predictions."""

    @property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(recipe.method for recipe in self.first_recipes))

    @property
    def advice(self) -> list[str]:
        """What a dry run should say besides the cost."""
        return []

    @abstractmethod
    def with_data(self, root: Path | None) -> Self:
        """Reads each dataset, refuses whatever could not run on it, and returns the plan with its fingerprints."""

    @abstractmethod
    def with_methods(self, versions: Mapping[Method, Method]) -> Self:
        """Returns the plan with each method replaced by the version under which its results are stored."""

    @abstractmethod
    def runs_by_cell(self) -> list[tuple[Cell, list[Runs]]]:
        """Lists the runs that the plan would train."""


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
