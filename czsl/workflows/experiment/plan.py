"""The plan of an experiment: the recipes and searches of each cell. `cells.py` makes it from an experiment's spec."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from czsl.data import source as sources
from czsl.data.source import Source
from czsl.errors import InputError, NoSuchDataError
from czsl.hpo.planning import check_runs
from czsl.hpo.pruning import cost_share
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.options import ADVISED_REPEATS
from czsl.storage.experiment import Cell
from czsl.training.recipe import Recipe
from czsl.workflows.experiment.spec import ExperimentSpec
from czsl.workflows.plan import Plan, Runs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedCell:
    """A cell that is still to be run."""

    cell: Cell
    recipes: Sequence[Recipe] = ()  # one for each repeat, by class order and then by seed, before any tuning
    study_specs: Sequence[StudySpec] = ()  # one for each repeat too, if the cell is tuned
    official: bool = False  # whether the data has a benchmark's own features and size
    against: str | None = None  # the label of the cell's baseline

    def validates(self, recipe: Recipe) -> bool:
        """Whether one of the cell's recipes needs validation images for its offset."""
        if self.cell.chooses_offset:
            return recipe.can_validate
        return recipe.known_offset("test") is None


@dataclass(frozen=True)
class _CheckedData:
    source: Source  # with its folder and its fingerprint
    official: bool


@dataclass(frozen=True)
class ExperimentPlan(Plan):
    spec: ExperimentSpec
    cells: Sequence[PlannedCell]  # column by column

    @property
    def command(self) -> str:
        return str(self.spec.options)

    @property
    def study_specs(self) -> list[StudySpec]:
        return [study_spec for planned in self.cells for study_spec in planned.study_specs]

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for planned in self.cells for recipe in planned.recipes]

    @property
    def first_recipes(self) -> list[Recipe]:
        recipes = []
        for planned in self.cells:
            recipes += [study_spec.default for study_spec in planned.study_specs[:1]]
            recipes += planned.recipes[:1]
        return recipes

    @property
    def methods(self) -> list[Method]:
        """The method of every row. Even a row that has no data to run on needs its file, to be read on a cluster."""
        return self.spec.methods

    @property
    def needs_predictions(self) -> bool:
        return bool(self.spec.own_metrics)

    @property
    def advice(self) -> list[str]:
        options = self.spec.options
        return [options.advice_on_repeats()] if options.independent_repeats < ADVISED_REPEATS else []

    def with_methods(self, versions: Mapping[Method, Method]) -> Self:
        cells = []
        for planned in self.cells:
            recipes = [recipe.with_method(versions[recipe.method]) for recipe in planned.recipes]
            study_specs = [study_spec.with_method(versions[study_spec.method]) for study_spec in planned.study_specs]
            cells.append(replace(planned, recipes=recipes, study_specs=study_specs))
        return replace(self, cells=cells)

    def runs_by_cell(self) -> list[tuple[Cell, list[Runs]]]:
        """Runs that are stored already are listed too."""
        return [(planned.cell, self._runs_of(planned)) for planned in self.cells]

    def _runs_of(self, planned: PlannedCell) -> list[Runs]:
        if not planned.recipes:
            return []
        options = self.spec.options
        recipe = planned.recipes[0]
        repeats = len(planned.recipes)
        runs = [Runs(recipe, "test", repeats, recipe.folds if options.on == "val" else 1)]
        default = planned.study_specs[0].default if planned.study_specs else None
        if default:
            share = cost_share(default.protocol) if options.pruner == "asha" else 1
            runs.append(Runs(default, "test", repeats * options.trials, recipe.folds * share))
        a_trial_solves_the_offset = default == recipe.for_calibration()
        if options.on == "test" and planned.validates(recipe) and not a_trial_solves_the_offset:
            runs.append(Runs(recipe, "test", repeats, recipe.folds))
        return runs

    def with_data(self, root: Path | None) -> Self:
        """Where a paper's table needs data that is not here, the cells of that data say so, and the others run."""
        found: dict[Source, _CheckedData] = {}
        missing: dict[Source, NoSuchDataError] = {}
        for source in dict.fromkeys(recipe.data for recipe in self.first_recipes):
            try:
                found[source] = self._check(source, root)
            except NoSuchDataError as error:
                missing[source] = error
        lacks_data_to_tune_on = self.spec.tune_on and any(each.source in missing for each in self.study_specs)
        if missing and (not self.spec.paper or not found or lacks_data_to_tune_on):
            self._refuse_for_lack_of(*next(iter(missing.items())))
        return replace(self, cells=[self._on_its_data(planned, found) for planned in self.cells])

    def _check(self, source: Source, root: Path | None) -> _CheckedData:
        """Checks the first repeat of each class order. A validation split is checked only if some run needs it."""
        options = self.spec.options
        dataset, found = sources.load(source, root)
        tested = []
        validated = []
        for planned in self.cells:
            for recipe in planned.recipes[:: options.seeds]:
                if recipe.data == source:
                    tested.append(recipe)
                    if options.on == "val" or planned.validates(replace(recipe, data=found)):
                        validated.append(recipe)
            validated += [each.default for each in planned.study_specs[:: options.seeds] if each.source == source]
        warnings = check_runs(dataset, tested, validated)
        if options.trials or options.on == "val":  # the warnings are about selecting on validation images
            for warning in warnings:
                log.warning("%s", warning)
        has_official_size = len(dataset.labels) == sources.BENCHMARK_IMAGES.get(found.dataset)
        return _CheckedData(found, official=has_official_size and found.features == "res101")

    def _refuse_for_lack_of(self, source: Source, cause: NoSuchDataError) -> None:
        if not (self.spec.paper and source.attributes):
            raise cause
        needs = f"{self.spec.name} needs {source.dataset} with the descriptions '{source.attributes}'"
        raise NoSuchDataError(" ".join([f"{needs}, which are not here.", *self.spec.notes[-1:]])) from cause

    def _on_its_data(self, planned: PlannedCell, found: Mapping[Source, _CheckedData]) -> PlannedCell:
        if not planned.recipes:
            return planned
        data = found.get(planned.recipes[0].data)
        if data is None:
            return PlannedCell(replace(planned.cell, lacks="its data is not here"))
        column = planned.cell.column
        if self.spec.fingerprints.get(column) not in (None, data.source.fingerprint):
            raise InputError(
                f"The data in {data.source.folder} is not what {self.spec.name} ran on as {column}. Point "
                "`--data-root` at the original. To run it on this data, delete the fingerprint from the file."
            )
        recipes = [replace(recipe, data=data.source).checked() for recipe in planned.recipes]
        study_specs = [each.with_source(found[each.source].source) for each in planned.study_specs]
        if self.spec.tune_on and study_specs and study_specs[0].source.fingerprint == data.source.fingerprint:
            raise InputError(f"`--tune-on` names the data that {column} is tested on. Name another dataset.")
        return replace(planned, recipes=recipes, study_specs=study_specs, official=data.official)
