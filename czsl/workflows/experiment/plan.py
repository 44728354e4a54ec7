"""From a design to the recipes and searches of each of its cells, all checked before anything runs."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.data import source as sources
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import InputError, NoSuchDataError, canonical
from czsl.hashing import derive_seed
from czsl.hpo.planning import Tuning, fixed_by_method
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.options import ExperimentOptions, Objective
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import check_protocol
from czsl.storage.experiment import EACH_VARIED, Cell
from czsl.training.data_fit import check_data_fits
from czsl.training.recipe import Params, Recipe, Value, default_objective, resolve_protocol
from czsl.workflows.experiment.equal_terms import choose_their_offsets, searching_alike, strongest_space
from czsl.workflows.experiment.spec import PROTOCOL_OPTIONS, Column, ExperimentSpec, Row, Settings, spelt

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedCell:
    """A cell that is still to be run."""

    cell: Cell
    recipes: Sequence[Recipe] = ()  # one for each repeat, by class order and then by seed, before any tuning
    study_specs: Sequence[StudySpec] = ()  # likewise, if it is tuned
    official: bool = False  # whether its data has a benchmark's own features and size
    against: str | None = None  # the label of its baseline

    @property
    def first_recipes(self) -> list[Recipe]:
        """The recipes of its first repeat: that of its search, if it has one, and that of its scored run."""
        return [*(study_spec.default for study_spec in self.study_specs[:1]), *self.recipes[:1]]

    def validates(self, recipe: Recipe) -> bool:
        """Whether one of its recipes needs validation images for its offset."""
        if self.cell.chooses_offset:
            return recipe.can_validate
        return recipe.known_offset("test") is None

    def by(self, resolved: Mapping[Method, Method]) -> "PlannedCell":
        recipes = [recipe.by(resolved[recipe.method]) for recipe in self.recipes]
        return replace(
            self,
            recipes=recipes,
            study_specs=[study_spec.by(resolved[study_spec.method]) for study_spec in self.study_specs],
        )


def plan_cells(spec: ExperimentSpec) -> list[PlannedCell]:
    """Plans every cell, column by column. No data is read."""
    if not spec.columns:
        raise InputError("Name the data with --dataset: sun, cub, awa1, awa2, apy, a folder, or demo for a first try.")
    if not spec.options.trials and any(row.space for row in spec.rows):
        log.warning("With --trials 0 nothing is searched, so no search space is used.")
    methods, plan = spec.methods, []
    shared, given = (_by_method(settings, methods) for settings in (spec.shared, spec.from_cli))
    _refuse_what_no_row_takes(spec, given)
    for column in spec.columns:
        of_column = _by_method(column.settings, methods)
        rows, chosen = spec.rows_of(column), {}
        for row in rows:
            if row.method and column.source:
                layers = [*(each[row.method] for each in (shared, of_column, given)), row.settings.set]
                chosen[row.label] = {name: value for layer in layers for name, value in layer.items()}
        tunings, choosing = _on_equal_terms(spec, column, chosen)
        baselines = spec.baselines(column)
        for row in rows:
            with _naming(row):
                planned = _planned_cell(spec, column, row, tunings.get(row.label), row.label in choosing)
            plan.append(replace(planned, against=baselines.get(row.label)))
    return plan


def with_data(spec: ExperimentSpec, plan: Sequence[PlannedCell], root: Path | None) -> list[PlannedCell]:
    """Adds the data's fingerprints to the cells.

    Where a paper's table needs data that is not here, its cells say so.
    """
    recipes: dict[Source, list[Recipe]] = {}
    for planned in plan:
        for recipe in (*planned.recipes, *(study_spec.default for study_spec in planned.study_specs)):
            recipes.setdefault(recipe.data, []).append(recipe)
    resolved, official, missing = dict[int, Recipe](), set(), dict[Source, NoSuchDataError]()
    for source, users in recipes.items():
        try:
            dataset, found = sources.load(source, root)
        except NoSuchDataError as error:
            missing[source] = error
            continue
        for recipe in users:
            check_data_fits(recipe, dataset)
        resolved |= {id(recipe): replace(recipe, data=found).checked() for recipe in users}
        _check_protocols(spec, plan, source, found, dataset)
        if _is_official(dataset, found):
            official.add(source)
    tuned_on = {study_spec.source for planned in plan for study_spec in planned.study_specs} if spec.tune_on else set()
    if missing and (not spec.paper or not resolved or tuned_on & {*missing}):
        source, cause = next(iter(missing.items()))
        if spec.paper and source.attributes:
            needs = (
                f"{spec.name} needs {source.dataset} with the descriptions '{source.attributes}', which are not here."
            )
            raise NoSuchDataError(" ".join([needs, *spec.notes[-1:]])) from cause
        raise cause

    def filled(planned: PlannedCell) -> PlannedCell:
        if not planned.recipes:
            return planned
        if planned.recipes[0].data in missing:
            return PlannedCell(replace(planned.cell, lacks="its data is not here"))
        own = [resolved[id(recipe)] for recipe in planned.recipes]
        if spec.fingerprints.get(planned.cell.column) not in (None, own[0].data.fingerprint):
            raise InputError(
                f"The data in {own[0].data.folder} is not what {spec.name} ran on as {planned.cell.column}. Point "
                "--data-root at the original. To run it on this data, delete the fingerprint from the file."
            )
        study_specs = [
            replace(study_spec, default=resolved[id(study_spec.default)]) for study_spec in planned.study_specs
        ]
        if spec.tune_on and study_specs and study_specs[0].source.fingerprint == own[0].data.fingerprint:
            raise InputError(f"--tune-on names the data that {planned.cell.column} is tested on. Name another dataset.")
        return replace(planned, recipes=own, study_specs=study_specs, official=planned.recipes[0].data in official)

    return [*map(filled, plan)]


def _check_protocols(
    spec: ExperimentSpec, plan: Sequence[PlannedCell], source: Source, found: Source, dataset: Dataset
) -> None:
    """Checks each protocol that runs on this dataset. A validation split is checked only if some run needs it."""
    validated: dict[Protocol, bool] = {}
    for planned in plan:
        for recipe in planned.recipes[:: spec.options.seeds]:
            if recipe.data == source:
                needed = spec.options.on == "val" or planned.validates(replace(recipe, data=found))
                validated[recipe.protocol] = needed or validated.get(recipe.protocol, False)
        for study_spec in planned.study_specs[:: spec.options.seeds]:
            if study_spec.source == source:
                validated[study_spec.protocol] = True
    warnings = set()
    for protocol, needed in validated.items():
        warnings.update(check_protocol(dataset, protocol, validates=needed))
    if spec.options.trials or spec.options.on == "val":
        for warning in warnings:
            log.warning("%s", warning)


def seeds_of(spec: ExperimentSpec, order: int) -> list[int]:
    """Returns an order's seeds. They are `czsl confirm`'s, so its runs are reused. Each order has its own."""
    purpose, seed = "test" if spec.options.on == "test" else "confirmation", spec.run.get("seed", 0)
    of_order = [order] if order else []
    return [derive_seed(seed, purpose, number, *of_order) for number in range(spec.options.seeds)]


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{row.label}: {error}") from error


def _on_equal_terms(
    spec: ExperimentSpec, column: Column, chosen: Mapping[str, Params]
) -> tuple[dict[str, Tuning], list[str]]:
    """Returns each runnable row's tuning by its label, and the labels of the rows that choose their own offset.

    `chosen` has the hyperparameters that the user fixed in each row.
    """
    if not column.source:
        return {}, []
    dataset, tunings, offsets = (spec.tune_on or column.source).dataset, {}, dict[str, Value]()
    datasets = [dataset, *(each.source.dataset for each in spec.columns if each.source)]
    for row in spec.rows_of(column):
        if not row.method:
            continue
        fixed = chosen[row.label]
        space = strongest_space(row.method, fixed) if row.space is None else row.space
        with _naming(row):
            tunings[row.label] = tuning = Tuning.of(
                row.method, dataset, space if spec.options.trials else {}, fixed, datasets
            )
        if "seen_offset" not in fixed:
            default = tuning.fixed.get("seen_offset", row.method.load().config_class.seen_offset)
            offsets[row.label] = None if "seen_offset" in tuning.space else default
    choosing = list(offsets) if spec.calibrate or choose_their_offsets(list(offsets.values())) else []
    for label in choosing:  # a run under `past` also gives the score without an offset
        tunings[label] = replace(tunings[label], fixed={**tunings[label].fixed, "seen_offset": "past"})
    return dict(zip(tunings, searching_alike(list(tunings.values())), strict=True)), choosing


def _planned_cell(
    spec: ExperimentSpec, column: Column, row: Row, tuning: Tuning | None, chooses_offset: bool
) -> PlannedCell:
    source, options = column.source, spec.options
    title = column.label or (source.dataset if source else "")
    cell = Cell(
        row.label,
        title + sources.SYNTHETIC if source and source.synthetic else title,
        source.dataset if source else title,
        row.method.name if row.method else None,
        published=row.published.get(column.label or "", {}),
        point=_point(row, spec.curve),
        lacks=row.lacks or column.lacks,
        varies_offset=any("seen_offset" in each.varied for each in _varied_with(spec, row)),
        chooses_offset=chooses_offset,
    )
    if not (tuning and source):
        return PlannedCell(cell)
    chosen = {**spec.shared.options, **column.settings.options, **spec.from_cli.options, **row.settings.options}
    files: dict[str, Any] = {name: str(chosen[name]) for name in ("features", "attributes") if chosen.get(name)}
    source = replace(source, **files, fingerprint=None) if files else source
    protocols = _protocols(chosen, row, options, source)
    repeats = [(order, seed) for order in range(options.orders) for seed in seeds_of(spec, order)]
    by_order = [Recipe.new(tuning.method, source, each, tuning.fixed, **spec.run) for each in protocols]
    if default_objective(source, by_order[0].protocol) == "top1" != options.objective and options.on == "test":
        raise InputError(f"{title} holds out no seen image, so it has only top1. Give --objective top1.")
    recipes = [_repeat(by_order[order], seed) for order, seed in repeats]
    fixed = {name: value for name, value in tuning.fixed.items() if not (chooses_offset and name == "seen_offset")}
    cell = replace(cell, set={**fixed, **row.settings.options})
    if not tuning.searched(recipes[0]):
        selection = "as given" if tuning.fixed.keys() - {"seen_offset"} else "defaults"
        return PlannedCell(
            replace(cell, selection=f"{selection}, nothing to tune" if options.trials else selection), recipes
        )

    objective, tuned_on = fields.build(Objective, {"objective": options.objective}), spec.tune_on or source
    pruner = None if options.pruner == "none" else options.pruner
    drafts = [replace(tuning.spec(tuned_on, each, objective, **spec.run), pruner=pruner) for each in protocols]
    study_specs = [drafts[order].as_repeat(recipe) for (order, _), recipe in zip(repeats, recipes, strict=True)]
    trials = f"{options.trials} trials{' with pruning' if pruner else ''}"
    rule = f"best val {options.objective} of {trials}, on {study_specs[0].protocol.select_on}"
    cell = replace(
        cell, selection=f"{rule} of {tuned_on.label}" if spec.tune_on else rule, searched=[*study_specs[0].space]
    )
    return PlannedCell(cell, recipes, study_specs)


def _varied_with(spec: ExperimentSpec, row: Row) -> Sequence[Row]:
    """In a sweep of one key at a time, every row is judged against the same unchanged row."""
    return spec.rows if spec.curve == EACH_VARIED else [row]


def _repeat(recipe: Recipe, seed: int) -> Recipe:
    """A repeat draws its own validation images, unless the user has fixed them with --validation-seed."""
    return recipe.as_repeat(seed) if recipe.protocol.validation_seed is None else replace(recipe, seed=seed)


def _protocols(chosen: Mapping[str, Any], row: Row, options: ExperimentOptions, source: Source) -> list[dict[str, Any]]:
    """Returns the protocol's options for each class order."""
    protocol = fields.parse_all(Protocol, {name: chosen[name] for name in PROTOCOL_OPTIONS if name in chosen})
    if canonical(row.settings.options.get("setting")) == "offline" and "tasks" not in row.settings.options:
        protocol.pop("tasks", None)  # it is meant for the other rows
    if options.orders == 1:
        return [protocol]
    if "order_seed" in row.varied:
        raise InputError("--orders already varies the class order. Keep one of the two.")
    drawn = ["order_seed"]
    if options.draw_roles:
        if resolve_protocol(source, protocol).setting == "static":
            raise InputError("In the static setting every class is unseen until its task. Leave out --draw-roles.")
        if protocol.get("roles_seed") is not None:
            raise InputError("--roles-seed fixes the unseen classes, and --draw-roles draws others. Keep one.")
        drawn.append("roles_seed")
    first = 1 if protocol.get("order_seed") is None else protocol["order_seed"]
    return [{**protocol, **dict.fromkeys(drawn, first + number)} for number in range(options.orders)]


def _point(row: Row, curve: str | None) -> tuple[str, float] | None:
    """Returns the name of the line that the row lies on, and its place along that line."""
    along = next(iter(row.varied), "") if curve == EACH_VARIED else curve or ""
    value = row.varied.get(along)
    if type(value) not in (int, float):
        return None
    if curve == EACH_VARIED:
        return along, float(str(value))
    others = {name: each for name, each in row.varied.items() if name != curve}
    return f"{row.stem} {spelt(others)}".strip(), float(str(value))


def _by_method(settings: Settings, methods: Sequence[Method]) -> dict[Method, Params]:
    return dict(zip(methods, fixed_by_method(settings.set, methods), strict=True))


def _refuse_what_no_row_takes(spec: ExperimentSpec, named: Mapping[Method, Params]) -> None:
    """Refuses an option that every row overrides. A row's own setting wins, or its label would be wrong."""
    asked, taken = dict[str, Any](), set[str]()
    for row in spec.rows:
        if row.method:
            own, given = {**row.settings.set, **row.settings.options}, {**named[row.method], **spec.from_cli.options}
            asked |= given
            taken |= {name for name in given if name not in own}
    if ignored := [name for name in asked if name not in taken]:
        raise InputError(f"Every row has a {ignored[0]} of its own, so the one given for all would be ignored.")


def _is_official(dataset: Dataset, source: Source) -> bool:
    return source.features == "res101" and len(dataset.labels) == sources.BENCHMARK_IMAGES.get(source.dataset)
