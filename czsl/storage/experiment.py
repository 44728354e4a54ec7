"""The stored record of an experiment.

An experiment is a table. A row is a method with its settings, and a column is a dataset. Each cell holds the repeats
of one row on one dataset, their scores, and the cell's difference from its baseline row. The record is the file
`experiment.json`, which refers to stored runs and studies by name. Beside it, `studies.txt` names every search that
the experiment has started. That file also covers a row that failed, and an experiment that has not finished.
"""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl import upgrade
from czsl.errors import InputError, choose
from czsl.files import read_json, write_json, write_text
from czsl.hashing import digest
from czsl.protocol.gain import Statistic
from czsl.protocol.metrics import METRICS
from czsl.protocol.predictions import OwnMetric
from czsl.protocol.samples import Sample
from czsl.storage.journal import Trial
from czsl.storage.runs import Store, read_run
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)

COSTS = ("memory", "parameters", "seconds")  # attributes of a `Result`, which a table can show like metrics
MEASURES = (*METRICS, *COSTS)
EACH_VARIED = "each"  # a value of `Experiment.curve`, which asks for one curve for each key that is varied


def measures(asked: Any, stored: Iterable[str] = ()) -> tuple[list[str], list[OwnMetric]]:
    """Parses metrics as people type them, such as `"mH,top-1"`.

    Args:
        asked: A metric or a list of metrics. A user's own metric is a function, or a name that has a colon.
        stored: Further names to accept, of metrics whose scores are already stored.

    Returns:
        The names of all the metrics, without duplicates, and the user's own metrics.
    """
    spellings = _spellings()
    names: list[str] = []
    own_metrics: list[OwnMetric] = []
    entries = asked if isinstance(asked, list | tuple) else [asked]
    for entry in entries:
        parts = [entry] if callable(entry) else str(entry).split(",")
        for given in parts:
            if callable(given) or ":" in given:
                metric = OwnMetric.of(given)
                if metric.name in MEASURES or metric.name in names:
                    raise InputError(
                        f"There is a metric called {metric.name} already. Give your function another name."
                    )
                names.append(metric.name)
                own_metrics.append(metric)
            else:
                name = choose("metric", given, [*spellings, *stored])
                names.append(spellings.get(name, name))
    return list(dict.fromkeys(names)), own_metrics


def _spellings() -> dict[str, str]:
    """Maps each accepted spelling of a metric or a cost to its name."""
    spellings = {name: name for name in (*METRICS, *COSTS)}
    for record in METRICS.values():
        spellings |= dict.fromkeys(record.other_names, record.name)
    spellings["time"] = "seconds"
    return spellings


def measured(result: Result, name: str) -> float | None:
    """Returns a run's metric or cost, or None if the run does not have it."""
    return getattr(result, name) if name in COSTS else result.metrics.get(name)


def _lower_is_better(name: str) -> bool:
    return name in METRICS and not METRICS[name].higher_is_better


@dataclass(frozen=True)
class Contrast:
    """A row's paired difference from its baseline."""

    baseline: str
    mean: float
    low: float | None = None
    high: float | None = None
    level: float | None = None  # the interval's confidence level, after the correction for several differences
    detectable: float | None = None  # the true difference that the experiment would usually have found
    repeats_needed: int | None = None  # to detect a difference of this size; None if the images' noise alone hides it
    untested: str | None = None  # why the difference has no interval and no verdict

    @property
    def distinguishable(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)

    def verdict(self, objective: str) -> str:
        if self.low is None:
            return f"no verdict: {self.untested}"
        if self.distinguishable:
            if objective not in METRICS:  # only the user knows which way their metric points
                return "higher" if self.mean > 0 else "lower"
            is_higher = self.mean > 0
            return "better" if is_higher == METRICS[objective].higher_is_better else "worse"
        return "identical" if self.low == self.high else "not significant"

    def reversed(self, label: str) -> "Contrast":
        """The baseline's difference from the row `label`."""
        low = None if self.high is None else -self.high
        high = None if self.low is None else -self.low
        return replace(self, baseline=label, mean=-self.mean, low=low, high=high)

    def no_worse_than(self, margin: float, objective: str) -> bool:
        """Whether the interval rules out that the row is worse than its baseline by more than `margin`."""
        if self.low is None or self.high is None:
            return False
        return self.high < margin if _lower_is_better(objective) else self.low > -margin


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
    picked: Params  # the hyperparameters that the repeat's search selected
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
    point: tuple[str, float] | None = None  # the curve that the cell lies on, and its position on that curve
    lacks: str | None = None  # why the cell cannot be run
    selection: str = ""
    error: str | None = None
    searched: Sequence[str] = ()
    varies_offset: bool = False  # whether the row varies the seen offset on purpose, in order to test calibration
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
    def shared_params(self) -> Params:
        """The selected hyperparameters that have the same value in every repeat."""
        picks = [repeat.picked for repeat in self.repeats]
        if not picks:
            return {}
        return {name: value for name, value in picks[0].items() if all(pick.get(name) == value for pick in picks)}

    def to_dict(self) -> dict[str, Any]:
        repeats = [{**vars(repeat), "recipe": repeat.recipe.to_dict()} for repeat in self.repeats]
        metrics = {name: asdict(score) if score else None for name, score in self.metrics.items()}
        return {
            **vars(self),
            "repeats": repeats,
            "metrics": metrics,
            "contrast": asdict(self.contrast) if self.contrast else None,
            "own_contrasts": {name: asdict(each) for name, each in self.own_contrasts.items()},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Cell":
        values = dict(stored)
        values["repeats"] = []
        for repeat in stored["repeats"]:
            recipe = Recipe.from_dict(repeat["recipe"])
            values["repeats"].append(Repeat(**{**repeat, "recipe": recipe}))
        values["metrics"] = {name: score and Statistic(**score) for name, score in stored["metrics"].items()}
        if stored["contrast"]:
            values["contrast"] = Contrast(**stored["contrast"])
        values["own_contrasts"] = {name: Contrast(**contrast) for name, contrast in stored["own_contrasts"].items()}
        return cls(**values)


@dataclass(frozen=True)
class Experiment:
    folder: Path
    name: str
    title: str
    stage: str
    objective: str
    seeds: int
    orders: int
    metrics: Sequence[str]  # the metrics that the table shows
    curve: str | None  # `task`, `running`, or the field along which cells lie
    cells: Sequence[Cell]
    notes: Sequence[str]
    overall: Sequence[Overall] = ()
    margin: float | None = None
    ranked: bool = True  # whether the table marks the best row
    independent_repeats: bool = True  # false where all seeds shared one search and one offset, as before format 3
    leads: Sequence[Overall] = ()  # in each column, the lead of the best row over the second best
    provenance: Mapping[str, str] = field(default_factory=dict)
    design: Mapping[str, Any] | None = None  # the experiment as a user's file would describe it; None before format 3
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
        """Returns a digest that changes whenever the results that the experiment shows change.

        The time is left out, since a run that is trained again has the same scores but takes another time.
        """
        cells = []
        for cell in self.cells:
            scores = {name: asdict(score) for name, score in cell.metrics.items() if score and name != "seconds"}
            contrasts = [asdict(each) for each in (cell.contrast, *cell.own_contrasts.values()) if each]
            cells.append([cell.error, cell.selection, cell.marks, scores, contrasts])
        findings = [self.finding(column) for column in self.columns]
        return digest([self.title, self.notes, findings, cells])

    def runs(self) -> set[str]:
        repeats = [repeat for cell in self.cells for repeat in cell.repeats]
        return {run for repeat in repeats for run in (repeat.run, repeat.calibration_run) if run}

    def studies(self) -> set[str]:
        """The folder names of the experiment's searches."""
        selected_from = {repeat.study for cell in self.cells for repeat in cell.repeats if repeat.study}
        return selected_from | noted_studies(self.folder)

    def results(self, cell: Cell) -> list[Result]:
        """Loads each repeat's result, with each image's outcome."""
        store = Store(self.out)
        return [read_run(store.path(repeat.run)).as_scored_for(repeat.recipe) for repeat in cell.repeats]

    def searches(self, cell: Cell) -> list[list[Trial]]:
        """The trials of each repeat's search, within the experiment's budget. A search that was removed is left out."""
        budget = self.design["document"]["trials"] if self.design else None
        study_names = dict.fromkeys(repeat.study for repeat in cell.repeats if repeat.study)
        searches = []
        for name in study_names:
            with suppress(OSError, InputError):
                study = StoredStudy(self.out / "studies" / name)
                trials = [trial for trial in study.journal.trials() if trial.spends_budget]
                searches.append(trials[:budget])
        return searches

    def ranking(self, column: str, metric: str) -> list[Cell]:
        """Returns a column's cells, the best first. The list is empty if the cells must not be ranked."""
        scored = []
        for cell in self.columns[column]:
            if score := cell.metrics.get(metric):
                scored.append((score.mean, cell))
        scored.sort(key=lambda pair: pair[0], reverse=not _lower_is_better(metric))
        cells = [cell for _, cell in scored]
        if metric not in METRICS or len(cells) < 2 or not self.ranked:
            return []
        return cells if calibrated_alike(cells[:2]) else []

    def finding(self, column: str) -> str | None:
        """One sentence on a column's winner, and its margin over the runner-up."""
        cells = self.ranking(column, self.objective)
        if not cells:
            return None
        best, runner_up = cells[:2]
        best_score = best.metrics[self.objective]
        runner_up_score = runner_up.metrics[self.objective]
        assert best_score
        assert runner_up_score
        text = (
            f"On {column}, {best.label} has the best {self.stage} {self.objective}, {best_score.mean:.1f}, which is "
            f"{abs(best_score.mean - runner_up_score.mean):.1f} ahead of {runner_up.label}."
        )
        leads = {(each.label, *each.columns, each.contrast.baseline): each.contrast for each in self.leads}
        lead = leads.get((best.label, column, runner_up.label))
        if not lead:
            return f"{text} That lead is not tested."
        if lead.low is None:
            return f"{text} That lead is not tested: {lead.untested}."
        verdict = "significant" if lead.distinguishable else "not significant"
        return f"{text} That lead is {verdict} ({lead.low:+.1f} to {lead.high:+.1f})."

    def save(self) -> None:
        stored = {
            **vars(self),
            "cells": [cell.to_dict() for cell in self.cells],
            "overall": [asdict(overall) for overall in self.overall],
            "leads": [asdict(lead) for lead in self.leads],
        }
        del stored["folder"]
        write_json(self.folder / "experiment.json", stored)

    @classmethod
    def load(cls, folder: Path) -> "Experiment":
        path = folder / "experiment.json"
        stored = upgrade.experiment(read_json(path), path)
        stored["folder"] = folder
        del stored["format"]
        for key in ("overall", "leads"):
            stored[key] = [_overall_from_dict(overall) for overall in stored[key]]
        stored["cells"] = [Cell.from_dict(cell) for cell in stored["cells"]]
        return cls(**stored)


def noted_studies(folder: Path) -> set[str]:
    """Returns the folder names of the searches that the experiment in `folder` has started."""
    path = folder / "studies.txt"
    return set(path.read_text(encoding="utf-8", errors="replace").splitlines()) if path.exists() else set()


def note_studies(folder: Path, names: Iterable[str]) -> None:
    """Notes that the experiment in `folder` uses these searches. The caller must hold the folder's lock."""
    noted = noted_studies(folder) | set(names)
    write_text(folder / "studies.txt", "".join(f"{name}\n" for name in sorted(noted)))


def _overall_from_dict(stored: Mapping[str, Any]) -> Overall:
    contrast = Contrast(**stored["contrast"])
    return Overall(**{**stored, "contrast": contrast})


def sample_of(results: Sequence[Result], seeds: int, metric: str | OwnMetric) -> Sample:
    """Returns a cell's sample of a metric. `results` are the cell's runs, ordered by class order and then by seed."""
    scored = [result.scored for result in results]
    orders = [scored[start : start + seeds] for start in range(0, len(scored), seeds)]
    return Sample.of(metric, orders) if isinstance(metric, str) else Sample.of_own(metric, orders)


def calibrated_alike(cells: Sequence[Cell]) -> bool:
    """Whether the cells share one calibration rule. Calibration can be worth many points, so a mix gets no verdict."""
    rules = {cell.offset_rule for cell in cells}
    return len(rules) == 1 or all(cell.varies_offset for cell in cells)


def stored_experiments(out: Path) -> list[Experiment]:
    found = []
    for path in sorted(out.glob("experiments/*/experiment.json")):
        try:
            found.append(Experiment.load(path.parent))
        except InputError as error:
            log.warning("%s That experiment is left out. To repair the experiment, run its command again.", error)
    return found
