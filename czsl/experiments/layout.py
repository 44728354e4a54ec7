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
from czsl.experiments.design import PROTOCOL_OPTIONS, Column, Design, Row, Settings, spelt
from czsl.experiments.equal_terms import common_offset, searching_alike, strongest_space
from czsl.hashing import derive_seed
from czsl.methods.core.method import Method
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import check_protocol
from czsl.studies.experiment import Cell
from czsl.studies.plan import Goal, Plan
from czsl.studies.planning import Tuning, fixed_by_method
from czsl.training.recipe import Params, Recipe, Value

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Slot:
    """A cell that is still to be run."""

    cell: Cell
    recipes: Sequence[Recipe] = ()  # one for each repeat, by class order and then by seed, before any tuning
    plans: Sequence[Plan] = ()  # likewise, if it is tuned
    official: bool = False  # whether its data has a benchmark's own features and size
    against: str | None = None  # the label of its baseline

    def by(self, settled: Mapping[Method, Method]) -> "Slot":
        recipes = [recipe.by(settled[recipe.method]) for recipe in self.recipes]
        return replace(self, recipes=recipes, plans=[plan.by(settled[plan.method]) for plan in self.plans])


def lay_out(design: Design) -> list[Slot]:
    """Column by column. No data is read."""
    if not design.columns:
        raise InputError("Name the data with --dataset: sun, cub, awa1, awa2, apy, a folder, or demo for a first try.")
    if not design.scheme.trials and any(row.space for row in design.rows):
        log.warning("With --trials 0 nothing is searched, so no search space is used.")
    methods, slots = design.methods, []
    shared, typed = (_by_method(settings, methods) for settings in (design.shared, design.typed))
    _refuse_what_no_row_takes(design, typed)
    for column in design.columns:
        of_column = _by_method(column.settings, methods)
        rows, chosen = design.rows_of(column), {}
        for row in rows:
            if row.method and column.source:
                layers = [*(each[row.method] for each in (shared, of_column, typed)), row.settings.set]
                chosen[row.label] = {name: value for layer in layers for name, value in layer.items()}
        tunings, baselines = _on_equal_terms(design, column, chosen), design.baselines(column)
        for row in rows:
            with _naming(row):
                slot = _slot(design, column, row, tunings.get(row.label))
            slots.append(replace(slot, against=baselines.get(row.label)))
    return slots


def with_data(design: Design, slots: Sequence[Slot], root: Path | None) -> list[Slot]:
    """With their data's fingerprints. Where a paper's table needs data that is not here, its cells say so."""
    recipes: dict[Source, list[Recipe]] = {}
    for slot in slots:
        for recipe in (*slot.recipes, *(plan.default for plan in slot.plans)):
            recipes.setdefault(recipe.data, []).append(recipe)
    settled, official, missing = dict[int, Recipe](), set(), dict[Source, NoSuchDataError]()
    for source, users in recipes.items():
        try:
            dataset, found = sources.load(source, root)
        except NoSuchDataError as error:
            missing[source] = error
            continue
        for protocol in dict.fromkeys(recipe.protocol for recipe in users):
            check_protocol(dataset, protocol)
        settled |= {id(recipe): replace(recipe, data=found) for recipe in users}
        if _is_official(dataset, found):
            official.add(source)
    tuned_on = {plan.source for slot in slots for plan in slot.plans} if design.tune_on else set()
    if missing and (not design.paper or not settled or tuned_on & {*missing}):
        raise next(iter(missing.values()))

    def filled(slot: Slot) -> Slot:
        if not slot.recipes:
            return slot
        if slot.recipes[0].data in missing:
            return Slot(replace(slot.cell, lacks="its data is not here"))
        own = [settled[id(recipe)] for recipe in slot.recipes]
        plans = [replace(plan, default=settled[id(plan.default)]) for plan in slot.plans]
        if design.tune_on and plans and plans[0].source.fingerprint == own[0].data.fingerprint:
            raise InputError(f"--tune-on names the data that {slot.cell.column} is tested on. Name another dataset.")
        return replace(slot, recipes=own, plans=plans, official=slot.recipes[0].data in official)

    return [*map(filled, slots)]


def seeds_of(design: Design, order: int) -> list[int]:
    """Those of `czsl confirm`, whose runs then serve. Each order has its own, so that orders are independent."""
    purpose, seed = "test" if design.scheme.on == "test" else "confirmation", design.run.get("seed", 0)
    of_order = [order] if order else []
    return [derive_seed(seed, purpose, number, *of_order) for number in range(design.scheme.seeds)]


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{row.label}: {error}") from error


def _on_equal_terms(design: Design, column: Column, chosen: Mapping[str, Params]) -> dict[str, Tuning]:
    """By the label of each row that can be run. `chosen` has the fields that the user fixed in it."""
    if not column.source:
        return {}
    dataset, tunings, offsets = (design.tune_on or column.source).dataset, {}, dict[str, Value]()
    datasets = [dataset, *(each.source.dataset for each in design.columns if each.source)]
    for row in design.rows_of(column):
        if not row.method:
            continue
        fixed = chosen[row.label]
        space = strongest_space(row.method, fixed) if row.space is None else row.space
        with _naming(row):
            tunings[row.label] = tuning = Tuning.of(
                row.method, dataset, space if design.scheme.trials else {}, fixed, datasets
            )
        if "seen_offset" not in fixed:
            default = tuning.fixed.get("seen_offset", row.method.load().config_class.seen_offset)
            offsets[row.label] = None if "seen_offset" in tuning.space else default
    for label in offsets:
        tunings[label] = replace(tunings[label], fixed={**tunings[label].fixed, **common_offset([*offsets.values()])})
    return dict(zip(tunings, searching_alike([*tunings.values()]), strict=True))


def _slot(design: Design, column: Column, row: Row, tuning: Tuning | None) -> Slot:
    source, scheme = column.source, design.scheme
    title = column.label or (source.dataset if source else "")
    cell = Cell(
        row.label,
        title + sources.SYNTHETIC if source and source.synthetic else title,
        source.dataset if source else title,
        row.method.name if row.method else None,
        published=row.published.get(column.label or "", {}),
        point=_point(row, design.curve),
        lacks=row.lacks or column.lacks,
        varies_offset="seen_offset" in row.varied,
    )
    if not (tuning and source):
        return Slot(cell)
    options = {**design.shared.options, **column.settings.options, **design.typed.options, **row.settings.options}
    files: dict[str, Any] = {name: str(options[name]) for name in ("features", "attributes") if options.get(name)}
    source = replace(source, **files, fingerprint=None) if files else source
    protocols = _protocols(options, row, scheme.orders)
    repeats = [(order, seed) for order in range(scheme.orders) for seed in seeds_of(design, order)]
    by_order = [Recipe.new(tuning.method, source, each, tuning.fixed, **design.run) for each in protocols]
    recipes = [replace(by_order[order], seed=seed) for order, seed in repeats]
    cell = replace(cell, set={**tuning.fixed, **row.settings.options})
    if not tuning.searched(recipes[0].quick):
        selection = "as given" if tuning.fixed.keys() - {"seen_offset"} else "defaults"
        return Slot(replace(cell, selection=f"{selection}, nothing to tune" if scheme.trials else selection), recipes)

    goal, tuned_on = fields.build(Goal, {"objective": scheme.objective}), design.tune_on or source
    drafts = [tuning.plan(tuned_on, each, goal, **design.run) for each in protocols]
    plans = [replace(drafts[order], default=replace(drafts[order].default, seed=seed)) for order, seed in repeats]
    rule = f"best val {scheme.objective} of {scheme.trials} trials, on {plans[0].protocol.select_on}"
    cell = replace(
        cell, selection=f"{rule} of {tuned_on.label}" if design.tune_on else rule, searched=[*plans[0].space]
    )
    return Slot(cell, recipes, plans)


def _protocols(options: Mapping[str, Any], row: Row, orders: int) -> list[dict[str, Any]]:
    protocol = fields.parse_all(Protocol, {name: options[name] for name in PROTOCOL_OPTIONS if name in options})
    if canonical(row.settings.options.get("setting")) == "offline" and "tasks" not in row.settings.options:
        protocol.pop("tasks", None)  # it is meant for the other rows
    if orders == 1:
        return [protocol]
    if "order_seed" in row.varied:
        raise InputError("--orders already varies the class order. Keep one of the two.")
    first = 1 if protocol.get("order_seed") is None else protocol["order_seed"]
    return [{**protocol, "order_seed": first + number} for number in range(orders)]


def _point(row: Row, curve: str | None) -> tuple[str, float] | None:
    if type(value := row.varied.get(curve or "")) not in (int, float):
        return None
    others = {name: each for name, each in row.varied.items() if name != curve}
    return f"{row.stem} {spelt(others)}".strip(), float(str(value))


def _by_method(settings: Settings, methods: Sequence[Method]) -> dict[Method, Params]:
    return dict(zip(methods, fixed_by_method(settings.set, methods), strict=True))


def _refuse_what_no_row_takes(design: Design, typed: Mapping[Method, Params]) -> None:
    """A row's own setting wins, or its label would lie."""
    asked, taken = dict[str, Any](), set[str]()
    for row in design.rows:
        if row.method:
            own, given = {**row.settings.set, **row.settings.options}, {**typed[row.method], **design.typed.options}
            asked |= given
            taken |= {name for name in given if name not in own}
    if ignored := [name for name in asked if name not in taken]:
        raise InputError(f"Every row has a {ignored[0]} of its own, so the one given for all would be ignored.")


def _is_official(dataset: Dataset, source: Source) -> bool:
    return source.features == "res101" and len(dataset.labels) == sources.BENCHMARK_IMAGES.get(source.dataset)
