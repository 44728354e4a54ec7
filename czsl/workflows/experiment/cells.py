"""Plans each cell of an experiment, and refuses whatever can be refused without reading the data."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from czsl import fields
from czsl.data.source import SYNTHETIC, Source
from czsl.errors import InputError, canonical
from czsl.hashing import derive_seed
from czsl.hpo.planning import Tuning, fixed_by_method
from czsl.methods.loader.method import Method
from czsl.options import ExperimentOptions, Objective
from czsl.protocol.settings import Protocol
from czsl.storage.experiment import EACH_VARIED, Cell
from czsl.training.recipe import Params, Recipe, Value, default_objective, resolve_protocol
from czsl.workflows.datasets import NAME_THE_DATA
from czsl.workflows.experiment.equal_terms import choose_their_offsets, searching_alike, strongest_space
from czsl.workflows.experiment.plan import ExperimentPlan, PlannedCell
from czsl.workflows.experiment.spec import PROTOCOL_OPTIONS, Column, ExperimentSpec, Row, Settings, spelt

log = logging.getLogger(__name__)


def plan_experiment(spec: ExperimentSpec) -> ExperimentPlan:
    if not spec.columns:
        raise InputError(NAME_THE_DATA)
    if not spec.options.trials and any(row.space for row in spec.rows):
        log.warning("With `--trials 0` nothing is searched, so no search space is used.")
    shared = _by_method(spec.shared, spec.methods)
    given = _by_method(spec.from_cli, spec.methods)
    _refuse_what_no_row_takes(spec, given)
    cells = []
    for column in spec.columns:
        of_column = _by_method(column.settings, spec.methods)
        rows = spec.rows_of(column)
        fixed = {}
        for row in rows:
            if method := row.method:
                fixed[row.label] = {**shared[method], **of_column[method], **given[method], **row.settings.set}
        tunings, choosing = _on_equal_terms(spec, column, fixed)
        baselines = spec.baselines(column)
        for row in rows:
            planned = PlannedCell(_cell(spec, column, row, chooses_offset=row.label in choosing))
            if row.label in tunings:
                with _naming(row):
                    planned = _with_runs(planned.cell, spec, column, row, tunings[row.label])
            cells.append(replace(planned, against=baselines.get(row.label)))
    return ExperimentPlan(spec, cells)


def _seeds(spec: ExperimentSpec, order: int) -> list[int]:
    """Returns a class order's seeds. The first order has the seeds of `czsl confirm`, so that their runs are shared."""
    purpose = "test" if spec.options.on == "test" else "confirmation"
    of_order = [order] if order else []
    return [derive_seed(spec.run.get("seed", 0), purpose, number, *of_order) for number in range(spec.options.seeds)]


@contextmanager
def _naming(row: Row) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{row.label}: {error.marked}") from error


def _on_equal_terms(
    spec: ExperimentSpec, column: Column, fixed_by_row: Mapping[str, Params]
) -> tuple[dict[str, Tuning], list[str]]:
    """Returns each runnable row's tuning by its label, and the labels of the rows that choose their own offset."""
    if not column.source:
        return {}, []
    dataset = (spec.tune_on or column.source).dataset
    datasets = [dataset, *(each.source.dataset for each in spec.columns if each.source)]
    tunings = {}
    default_offsets: dict[str, Value] = {}  # of the rows whose offset the user has not fixed
    for row in spec.rows_of(column):
        if not row.method:
            continue
        fixed = fixed_by_row[row.label]
        space = strongest_space(row.method, fixed) if row.space is None else row.space
        with _naming(row):
            tuning = Tuning.of(row.method, dataset, space if spec.options.trials else {}, fixed, datasets)
        tunings[row.label] = tuning
        if "seen_offset" not in fixed:
            default = tuning.fixed.get("seen_offset", row.method.load().config_class.seen_offset)
            default_offsets[row.label] = None if "seen_offset" in tuning.space else default
    choosing = []
    if spec.calibrate or choose_their_offsets(list(default_offsets.values())):
        choosing = list(default_offsets)
    for label in choosing:  # a run under `past` also gives the score without an offset
        tunings[label] = replace(tunings[label], fixed={**tunings[label].fixed, "seen_offset": "past"})
    alike = searching_alike(list(tunings.values()))
    return dict(zip(tunings, alike, strict=True)), choosing


def _cell(spec: ExperimentSpec, column: Column, row: Row, chooses_offset: bool) -> Cell:
    source = column.source
    title = column.label or (source.dataset if source else "")
    # In a sweep of one key at a time, every row is judged against the same unchanged row.
    varied_together = spec.rows if spec.curve == EACH_VARIED else [row]
    return Cell(
        label=row.label,
        column=title + SYNTHETIC if source and source.synthetic else title,
        dataset=source.dataset if source else title,
        method=row.method.name if row.method else None,
        published=row.published.get(column.label or "", {}),
        point=_point(row, spec.curve),
        lacks=row.lacks or column.lacks,
        varies_offset=any("seen_offset" in each.varied for each in varied_together),
        chooses_offset=chooses_offset,
    )


def _with_runs(cell: Cell, spec: ExperimentSpec, column: Column, row: Row, tuning: Tuning) -> PlannedCell:
    """Gives a cell a recipe for each repeat, and a search for each repeat if there is something to tune."""
    assert column.source
    options = spec.options
    chosen = {**spec.options_of(column), **row.settings.options}
    source = column.source
    files: dict[str, Any] = {name: str(chosen[name]) for name in ("features", "attributes") if chosen.get(name)}
    if files:
        source = replace(source, **files, fingerprint=None)
    protocols = _protocols(chosen, row, options, source)
    by_order = [Recipe.new(tuning.method, source, protocol, tuning.fixed, **spec.run) for protocol in protocols]
    has_only_top1 = default_objective(source, by_order[0].protocol) == "top1"
    if has_only_top1 and options.objective != "top1" and options.on == "test":
        title = column.label or source.dataset
        raise InputError(f"{title} holds out no seen image, so it has only top1 as a metric. Give `--objective top1`.")
    repeats = [(order, seed) for order in range(options.orders) for seed in _seeds(spec, order)]
    recipes = [by_order[order].as_repeat(seed) for order, seed in repeats]

    fixed = dict(tuning.fixed)
    if cell.chooses_offset:
        del fixed["seen_offset"]
    cell = replace(cell, set={**fixed, **row.settings.options})
    if not tuning.searched(recipes[0]):
        selection = "as given" if tuning.fixed.keys() - {"seen_offset"} else "defaults"
        if options.trials:
            selection += ", nothing to tune"
        return PlannedCell(replace(cell, selection=selection), recipes)

    objective = fields.build(Objective, {"objective": options.objective})
    pruner = None if options.pruner == "none" else options.pruner
    drafts = [tuning.spec(spec.tune_on or source, protocol, objective, **spec.run) for protocol in protocols]
    study_specs = []
    for (order, _), recipe in zip(repeats, recipes, strict=True):
        study_specs.append(replace(drafts[order], pruner=pruner).as_repeat(recipe))
    selection = spec.selection_by(study_specs[0].protocol.select_on, options.trials)
    cell = replace(cell, selection=selection, searched=list(study_specs[0].space))
    return PlannedCell(cell, recipes, study_specs)


def _protocols(chosen: Mapping[str, Any], row: Row, options: ExperimentOptions, source: Source) -> list[dict[str, Any]]:
    """Returns the protocol's options for each class order."""
    protocol = fields.parse_all(Protocol, {name: chosen[name] for name in PROTOCOL_OPTIONS if name in chosen})
    if canonical(row.settings.options.get("setting")) == "offline" and "tasks" not in row.settings.options:
        protocol.pop("tasks", None)  # the number of tasks is meant for the other rows
    if options.orders == 1:
        return [protocol]
    if "order_seed" in row.varied:
        raise InputError(
            "`--orders` already varies the class order, so the experiment cannot vary the order seed too. "
            "Keep one of the two."
        )
    drawn = ["order_seed"]
    if options.draw_roles:
        if resolve_protocol(source, protocol).setting == "static":
            raise InputError("In the static setting every class is unseen until its task. Leave out `--draw-roles`.")
        if protocol.get("roles_seed") is not None:
            raise InputError("`--roles-seed` fixes the unseen classes, and `--draw-roles` draws others. Keep one.")
        drawn.append("roles_seed")
    first = 1 if protocol.get("order_seed") is None else protocol["order_seed"]
    return [{**protocol, **dict.fromkeys(drawn, first + number)} for number in range(options.orders)]


def _point(row: Row, curve: str | None) -> tuple[str, float] | None:
    """Returns the name of the line that the row lies on, and the row's place along that line."""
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


def _refuse_what_no_row_takes(spec: ExperimentSpec, given_by_method: Mapping[Method, Params]) -> None:
    """Refuses an option that every row overrides. A row's own setting must win, or the row's label would be wrong."""
    is_taken: dict[str, bool] = {}
    for row in spec.rows:
        if row.method:
            for name in [*given_by_method[row.method], *spec.from_cli.options]:
                is_overridden = name in row.settings.set or name in row.settings.options
                is_taken[name] = is_taken.get(name, False) or not is_overridden
    ignored = [name for name, taken in is_taken.items() if not taken]
    if ignored:
        raise InputError(f"Every row has a {ignored[0]} of its own, so the one given for all would be ignored.")
