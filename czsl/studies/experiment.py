"""An experiment's record: rows × datasets, what each cell scored, and how it differs from its baseline."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

from czsl.errors import DamagedError, InputError, choose
from czsl.files import read_json, write_json
from czsl.hashing import digest
from czsl.protocol.gain import Statistic
from czsl.protocol.metrics import LAST_H, SCORES
from czsl.protocol.samples import Sample, leading
from czsl.studies.store import Store, read_run
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)

MEASURES = (*SCORES, "memory", "seconds")
_OTHER_NAMES = {"top-1": "top1", "AUC": "mAUC", "mH": "mHA", "time": "seconds"}


def measures(typed: str | Iterable[str]) -> list[str]:
    """From names as people type them."""
    names = (name for each in ([typed] if isinstance(typed, str) else typed) for name in str(each).split(","))
    chosen = (choose("metric", name, [*MEASURES, *_OTHER_NAMES]) for name in names)
    return [*dict.fromkeys(_OTHER_NAMES.get(name, name) for name in chosen)]


def measured(result: Result, name: str) -> float | None:
    if name == LAST_H:
        return result.curves["harmonic"][-1]
    return result.metrics[name] if name in result.metrics else getattr(result, name)


@dataclass(frozen=True)
class Contrast:
    """A cell's paired difference from the baseline of its column. One repeat gives no interval."""

    baseline: str
    mean: float
    low: float | None = None
    high: float | None = None
    level: float | None = None  # of the interval, after Holm's correction
    detectable: float | None = None  # the true difference that the experiment would usually have found
    repeats_needed: int | None = None  # to show one of this size; None if the images alone would hide it

    @property
    def distinguishable(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


@dataclass(frozen=True)
class Order:
    """A cell's runs in one class order."""

    recipe: Recipe  # of its first seed
    picked: Params  # by tuning or calibration
    runs: Sequence[str]  # a digest for each seed
    study: str | None = None


@dataclass(frozen=True)
class Cell:
    label: str
    column: str
    dataset: str
    method: str | None
    set: Params = field(default_factory=dict)  # the fields and options that were asked for
    published: Mapping[str, str] = field(default_factory=dict)  # by metric, as printed
    point: tuple[str, float] | None = None  # the curve that it lies on, and where
    lacks: str | None = None  # why it cannot be run
    selection: str = ""
    error: str | None = None
    orders: Sequence[Order] = ()
    marks: Sequence[str] = ()
    metrics: Mapping[str, Statistic | None] = field(default_factory=dict)
    harmonic: Sequence[Sequence[float]] = ()  # each run's H after each task
    contrast: Contrast | None = None

    def to_dict(self) -> dict[str, Any]:
        orders = [{**vars(order), "recipe": order.recipe.to_dict()} for order in self.orders]
        metrics = {name: each and asdict(each) for name, each in self.metrics.items()}
        return {**vars(self), "orders": orders, "metrics": metrics, "contrast": self.contrast and asdict(self.contrast)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Cell":
        typed = {
            "orders": [Order(**{**each, "recipe": Recipe.from_dict(each["recipe"])}) for each in stored["orders"]],
            "metrics": {name: each and Statistic(**each) for name, each in stored["metrics"].items()},
            "contrast": stored["contrast"] and Contrast(**stored["contrast"]),
        }
        return cls(**{**stored, **typed})


@dataclass(frozen=True)
class Experiment:
    folder: Path
    name: str
    title: str
    stage: str
    objective: str
    seeds: int
    orders: int
    metrics: Sequence[str]  # those that its table shows
    curve: str | None  # `task`, `running`, or the field along which cells lie
    cells: Sequence[Cell]
    notes: Sequence[str]

    @property
    def id(self) -> str:
        return self.folder.name.rpartition("-")[2]

    @property
    def out(self) -> Path:
        return self.folder.parents[1]

    @property
    def columns(self) -> dict[str, list[Cell]]:
        columns: dict[str, list[Cell]] = {}
        for cell in self.cells:
            columns.setdefault(cell.column, []).append(cell)
        return columns

    def contents(self) -> str:
        return f"{len(self.runs())} runs: {self.title}"

    def stamp(self) -> str:
        """Changes whenever what it shows does."""
        return digest([[cell.error, str(cell.metrics.get(self.objective))] for cell in self.cells])

    def runs(self) -> set[str]:
        return {run for cell in self.cells for order in cell.orders for run in order.runs}

    def results(self, cell: Cell) -> list[list[Result]]:
        """By order and seed, with each image's outcome."""
        store = Store(self.out)
        return [
            [read_run(store.path(run)).at_offset(order.recipe.params["seen_offset"]) for run in order.runs]
            for order in cell.orders
        ]

    def leaders(self, column: str, metric: str) -> list[str]:
        """The labels of the best cell, and of those that cannot be told from it."""
        cells = [cell for cell in self.columns[column] if cell.metrics.get(metric)]
        if metric not in SCORES or len(cells) < 2:
            return []
        try:
            samples = [sample_of(self.results(cell), metric) for cell in cells]
        except DamagedError as error:
            log.warning("%s Nothing in its column is bold until the experiment has been repeated.", error)
            return []
        # So that bold never contradicts the table of differences.
        verdicts = {number: cell.contrast.distinguishable for number, cell in enumerate(cells) if cell.contrast}
        leads = leading(samples, metric == "forgetting", verdicts if metric == self.objective else None)
        return [cell.label for cell in compress(cells, leads)]

    def save(self) -> None:
        stored = {**vars(self), "cells": [cell.to_dict() for cell in self.cells]}
        write_json(self.folder / "experiment.json", {key: value for key, value in stored.items() if key != "folder"})

    @classmethod
    def load(cls, folder: Path) -> "Experiment":
        stored = read_json(folder / "experiment.json")
        del stored["format"]
        return cls(**{**stored, "folder": folder, "cells": [*map(Cell.from_dict, stored["cells"])]})


def sample_of(orders: Sequence[Sequence[Result]], metric: str) -> Sample:
    return Sample.of(metric, [[result.scored for result in results] for results in orders])


def stored_experiments(out: Path) -> list[Experiment]:
    found = []
    for path in sorted(out.glob("experiments/*/experiment.json")):
        try:
            found.append(Experiment.load(path.parent))
        except InputError as error:
            log.warning("%s That experiment is left out. Repeating its command repairs it.", error)
    return found
