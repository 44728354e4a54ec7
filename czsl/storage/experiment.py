"""An experiment's record: rows × datasets, what each cell scored, and how it differs from its baseline."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl import upgrade
from czsl.errors import InputError, choose
from czsl.files import read_json, write_json
from czsl.hashing import digest
from czsl.protocol.gain import Statistic
from czsl.protocol.metrics import LOWER_IS_BETTER, METRICS
from czsl.protocol.predictions import OwnMetric
from czsl.protocol.samples import Sample
from czsl.storage.journal import Trial
from czsl.storage.runs import Store, read_run
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)

MEASURES = (*METRICS, "memory", "parameters", "seconds")
EACH_VARIED = "each"  # as the curve of an experiment: one curve for each key that is varied
_OTHER_NAMES = {"top-1": "top1", "AUC": "mAUC", "mH": "mHA", "time": "seconds"}


def measures(asked: Any, stored: Iterable[str] = ()) -> tuple[list[str], list[OwnMetric]]:
    """Parses metrics as people type them. Returns all their names, and the user's own metrics."""
    names, own = [], list[OwnMetric]()
    for each in asked if isinstance(asked, list | tuple) else [asked]:
        for given in [each] if callable(each) else str(each).split(","):
            if not callable(given) and ":" not in given:
                name = choose("metric", given, [*MEASURES, *_OTHER_NAMES, *stored])
                names.append(_OTHER_NAMES.get(name, name))
            elif (metric := OwnMetric.of(given)).name in (*MEASURES, *names):
                raise InputError(f"There is a metric called {metric.name} already. Give your function another name.")
            else:
                names.append(metric.name)
                own.append(metric)
    return [*dict.fromkeys(names)], own


def measured(result: Result, name: str) -> float | None:
    return result.metrics[name] if name in result.metrics else getattr(result, name)


@dataclass(frozen=True)
class Contrast:
    """A row's paired difference from its baseline."""

    baseline: str
    mean: float
    low: float | None = None
    high: float | None = None
    level: float | None = None  # of the interval, after the correction for several differences
    detectable: float | None = None  # the true difference that the experiment would usually have found
    repeats_needed: int | None = None  # to show one of this size; None if the images alone would hide it
    untested: str | None = None  # why it has no interval and no verdict

    @property
    def distinguishable(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)

    def verdict(self, objective: str) -> str:
        if self.low is None:
            return f"no verdict: {self.untested}"
        if self.distinguishable:
            if objective not in METRICS:  # only the user knows which way their metric points
                return "higher" if self.mean > 0 else "lower"
            return "better" if (self.mean > 0) != (objective in LOWER_IS_BETTER) else "worse"
        return "identical" if self.low == self.high else "not significant"

    def reversed(self, label: str) -> "Contrast":
        """The baseline's difference from the row `label`."""
        low, high = (None if end is None else -end for end in (self.high, self.low))
        return replace(self, baseline=label, mean=-self.mean, low=low, high=high)

    def no_worse_than(self, margin: float, objective: str) -> bool:
        """Whether the interval rules out that the row is worse than its baseline by more than `margin`."""
        if self.low is None or self.high is None:
            return False
        return self.high < margin if objective in LOWER_IS_BETTER else self.low > -margin


@dataclass(frozen=True)
class Overall:
    """A row's difference from its baseline, averaged over several datasets."""

    label: str
    columns: Sequence[str]
    contrast: Contrast


@dataclass(frozen=True)
class Repeat:
    """A cell's search, calibration and scored run, with one seed and in one class order."""

    recipe: Recipe
    picked: Params  # by its search
    run: str
    study: str | None = None
    validation: float | None = None  # the selected config's score in its search
    calibration_run: str | None = None
    own_scores: Mapping[str, float] = field(default_factory=dict)  # in the user's own metrics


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
    searched: Sequence[str] = ()
    varies_offset: bool = False  # so that calibration is the very thing that its row is there to test
    chooses_offset: bool = False  # whether each repeat takes `past` or no offset, by its validation score
    repeats: Sequence[Repeat] = ()  # by class order, and then by seed
    marks: Sequence[str] = ()
    metrics: Mapping[str, Statistic | None] = field(default_factory=dict)
    harmonic: Sequence[Sequence[float]] = ()  # each run's H after each task
    contrast: Contrast | None = None
    own_contrasts: Mapping[str, Contrast] = field(default_factory=dict)  # in the user's own metrics

    @property
    def offset_rule(self) -> str:
        return "past or none" if self.chooses_offset else self.repeats[0].recipe.offset_rule

    @property
    def offsets_taken(self) -> str:
        """Says in how many repeats the cell took the offset `past`."""
        calibrated = sum(repeat.recipe.calibrated for repeat in self.repeats)
        if not calibrated:
            return "no offset"
        if calibrated == len(self.repeats):
            return "offset past"
        return f"offset past in {calibrated} of {len(self.repeats)} repeats"

    @property
    def best_params(self) -> Params:
        """The selected hyperparameters that scored highest on validation, if all were scored in one class order."""
        if len({repeat.recipe.protocol.shared_by_repeats() for repeat in self.repeats}) != 1:
            return {}
        return max(self.repeats, key=lambda repeat: repeat.validation or 0).picked

    def to_dict(self) -> dict[str, Any]:
        repeats = [{**vars(repeat), "recipe": repeat.recipe.to_dict()} for repeat in self.repeats]
        metrics = {name: each and asdict(each) for name, each in self.metrics.items()}
        return {
            **vars(self),
            "repeats": repeats,
            "metrics": metrics,
            "contrast": self.contrast and asdict(self.contrast),
            "own_contrasts": {name: asdict(each) for name, each in self.own_contrasts.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Cell":
        parsed = {
            "repeats": [Repeat(**{**each, "recipe": Recipe.from_dict(each["recipe"])}) for each in stored["repeats"]],
            "metrics": {name: each and Statistic(**each) for name, each in stored["metrics"].items()},
            "contrast": stored["contrast"] and Contrast(**stored["contrast"]),
            "own_contrasts": {name: Contrast(**each) for name, each in stored.get("own_contrasts", {}).items()},
        }
        return cls(**{**stored, **parsed})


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
    overall: Sequence[Overall] = ()
    margin: float | None = None
    ranked: bool = True  # whether its table marks the best row
    independent_repeats: bool = True  # false where all seeds shared one search and one offset, as before format 3
    leads: Sequence[Overall] = ()  # of each column's best row over its second
    provenance: Mapping[str, str] = field(default_factory=dict)
    design: Mapping[str, Any] | None = None  # as an experiment's file would have it; None before format 3
    made: float = field(default_factory=time.time)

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
        return digest([[cell.error, str(cell.metrics.get(self.objective)), *cell.own_contrasts] for cell in self.cells])

    def runs(self) -> set[str]:
        repeats = [repeat for cell in self.cells for repeat in cell.repeats]
        return {run for repeat in repeats for run in (repeat.run, repeat.calibration_run) if run}

    def results(self, cell: Cell) -> list[Result]:
        """Loads each repeat's result, with each image's outcome."""
        store = Store(self.out)
        return [read_run(store.path(repeat.run)).as_scored_for(repeat.recipe) for repeat in cell.repeats]

    def searches(self, cell: Cell) -> list[list[Trial]]:
        """The trials of each repeat's search, within the experiment's budget. A search that was removed is left out."""
        budget, found = self.design["document"]["trials"] if self.design else None, []
        for name in dict.fromkeys(repeat.study for repeat in cell.repeats if repeat.study):
            with suppress(OSError, InputError):
                trials = StoredStudy(self.out / "studies" / name).journal.trials()
                found.append([trial for trial in trials if trial.spends_budget][:budget])
        return found

    def ranking(self, column: str, metric: str) -> list[Cell]:
        """A column's cells, the best first. It is empty where they must not be ranked."""
        scored = [(found.mean, cell) for cell in self.columns[column] if (found := cell.metrics.get(metric))]
        cells = [cell for _, cell in sorted(scored, key=lambda pair: pair[0], reverse=metric not in LOWER_IS_BETTER)]
        return cells if metric in METRICS and len(cells) > 1 and self.ranked and calibrated_alike(cells[:2]) else []

    def finding(self, column: str) -> str | None:
        """One sentence on a column's winner, and its margin over the runner-up."""
        if not (cells := self.ranking(column, self.objective)):
            return None
        (best, first), (runner_up, second) = ((cell.label, cell.metrics[self.objective]) for cell in cells[:2])
        assert first
        assert second
        text = (
            f"On {column}, {best} has the best {self.stage} {self.objective}, {first.mean:.1f}, which is "
            f"{abs(first.mean - second.mean):.1f} ahead of {runner_up}."
        )
        leads = {(each.label, *each.columns, each.contrast.baseline): each.contrast for each in self.leads}
        if not (lead := leads.get((best, column, runner_up))) or lead.low is None:
            return f"{text} That lead is not tested{f': {lead.untested}' if lead else ''}."
        verdict = "significant" if lead.distinguishable else "not significant"
        return f"{text} That lead is {verdict} ({lead.low:+.1f} to {lead.high:+.1f})."

    def save(self) -> None:
        stored = {
            **vars(self),
            "cells": [cell.to_dict() for cell in self.cells],
            "overall": [*map(asdict, self.overall)],
            "leads": [*map(asdict, self.leads)],
        }
        write_json(self.folder / "experiment.json", {key: value for key, value in stored.items() if key != "folder"})

    @classmethod
    def load(cls, folder: Path) -> "Experiment":
        stored = {**upgrade.experiment(read_json(folder / "experiment.json")), "folder": folder}
        del stored["format"]
        stored.setdefault("made", (folder / "experiment.json").stat().st_mtime)
        for key in ("overall", "leads"):
            stored[key] = [Overall(**{**x, "contrast": Contrast(**x["contrast"])}) for x in stored.get(key, ())]
        return cls(**{**stored, "cells": [*map(Cell.from_dict, stored["cells"])]})


def sample_of(results: Sequence[Result], seeds: int, metric: str | OwnMetric) -> Sample:
    """Returns a cell's sample of a metric. `results` are a cell's, by class order and then by seed."""
    scored = [result.scored for result in results]
    orders = [scored[start : start + seeds] for start in range(0, len(scored), seeds)]
    return Sample.of(metric, orders) if isinstance(metric, str) else Sample.of_own(metric, orders)


def calibrated_alike(cells: Sequence[Cell]) -> bool:
    """Whether the cells share one calibration rule. Calibration can be worth many points, so a mix gets no verdict."""
    return len({cell.offset_rule for cell in cells}) == 1 or all(cell.varies_offset for cell in cells)


def stored_experiments(out: Path) -> list[Experiment]:
    found = []
    for path in sorted(out.glob("experiments/*/experiment.json")):
        try:
            found.append(Experiment.load(path.parent))
        except InputError as error:
            log.warning("%s That experiment is left out. Repeating its command repairs it.", error)
    return found
