"""From the keywords of `compare`, `sweep` and `experiment` to one design."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.api.keywords import Keywords, as_list, as_path
from czsl.data.source import Source
from czsl.errors import InputError, canonical, choose
from czsl.experiments.design import (
    OPTIONS,
    PROTOCOL_OPTIONS,
    QUICK_REPEAT_TRIALS,
    REPEAT_TRIALS,
    Column,
    Design,
    Row,
    Scheme,
    Settings,
    spelt,
)
from czsl.experiments.design_file import experiment_path, read_design
from czsl.methods.core.method import Method
from czsl.studies.experiment import measures
from czsl.studies.opening import check_name
from czsl.training.config_file import read_config
from czsl.training.recipe import CHOSEN_RUN_FIELDS, Recipe

Resolve = Callable[[object], Source]


def comparison(keywords: Keywords, resolve: Resolve) -> Design:
    asked, space = [*map(method_entry, as_list(keywords.one("method", [])))], keywords.one("space")
    if len(asked) < 2:
        raise InputError("Name at least two methods, each with --method. The first is the baseline.")
    methods = [Method.of(entry["method"]) for entry in asked]
    takers = [
        not entry.get("space") and (not method.bundled or all(each.bundled for each in methods))
        for entry, method in zip(asked, methods, strict=True)
    ]
    if space is not None and not any(takers):
        raise InputError("--space is for your own methods, and each has a space already. Leave it out.")
    rows = []
    for entry, method, takes in zip(asked, methods, takers, strict=True):
        row = Row.of(method, entry.get("set") or {}, space if takes else entry.get("space"), entry.get("label"))
        if "seen_offset" in row.settings.set:
            raise InputError("Methods are calibrated alike. Give --set seen_offset=0 for all, or use `czsl sweep`.")
        if (
            isinstance(entry.get("space"), str)
            and not entry.get("label")
            and [each.name for each in methods].count(method.name) > 1
        ):
            row = replace(row, label=f"{row.label} space={entry['space']}")
        namesakes = {each.file for each in methods if each.name == method.name}
        if len(namesakes) > 1 and method.file and not entry.get("label"):
            row = replace(row, label=f"{Path(method.file).parent.name}/{row.label}")
        rows.append(row)
    trials = QUICK_REPEAT_TRIALS if fields.parse(Recipe, "quick", keywords.peek("quick") or False) else REPEAT_TRIALS
    design = Design("compare", "", rows, [], Scheme(trials), Settings({"seen_offset": "past"}))
    design = _as_typed(design, keywords, resolve)
    baseline = design.label_of(design.against) if design.against else rows[0].label
    return replace(design, title=f"{', '.join(row.label for row in rows if row.label != baseline)} against {baseline}")


def sweep(keywords: Keywords, resolve: Resolve) -> Design:
    vary, config, named = keywords.one("vary"), keywords.one("config"), as_list(keywords.one("method", []))
    if not isinstance(vary, Mapping) or not vary:
        raise InputError(
            'Say what to vary, as in --vary lambda_i=0,1,10, or from Python vary={"lambda_i": [0, 1, 10]}.'
        )
    if len(named) > 1:
        raise InputError("A sweep is of one method. `czsl compare` takes several.")
    method = Method.of(named[0]) if named else None
    recipe = None
    if config is not None:
        given, out = (
            config if isinstance(config, Mapping) else as_path(config, "config"),
            keywords.peek("out") or "runs",
        )
        harmless_edit = fields.truth("harmless_edit", keywords.peek("harmless_edit") or False)
        recipe = read_config(given, method, as_path(out, "out"), harmless_edit)
    method = recipe.method if recipe else method or Method.of("icgzsl")
    rows = Row("", method).over({name: _as_values(values) for name, values in vary.items()})
    numeric = [
        name
        for name in rows[0].varied
        if len({row.varied[name] for row in rows if type(row.varied[name]) in (int, float)}) > 1
    ]
    numeric = [name for name in numeric if not name.endswith("_seed")]
    title = f"{method.label} by {' and '.join(rows[0].varied)}"
    design = Design("sweep", title, rows, [], Scheme(on="val"), curve=numeric[0] if numeric else None)
    design = _as_typed(_around(recipe, design) if recipe else design, keywords, resolve)
    return replace(design, ranked=design.scheme.on == "val")  # to choose a value by its test score is to tune on test


def experiment(keywords: Keywords, resolve: Resolve) -> Design:
    if (file := keywords.one("file")) is None:
        raise InputError("Name an experiment's file, or a bundled one. `czsl experiment --list` shows those.")
    return _as_typed(read_design(experiment_path(str(as_path(file, "file"))), resolve), keywords, resolve)


def method_entry(given: object) -> dict[str, Any]:
    """From `NAME field=value space=FILE label=TEXT`, a class, or a dict of method, set, space and label."""
    if isinstance(given, Mapping):
        entry = {choose("key", key, ["method", "set", "space", "label"]): value for key, value in given.items()}
        if "method" not in entry:
            raise InputError(f"{given!r} names no method.")
        return entry
    if not isinstance(given, str) or not (start := re.search(r"\s[\w-]+=", given)):
        return {"method": given}
    try:
        words = shlex.split(given[start.start() :])
    except ValueError as error:
        raise InputError(f"Cannot read the method '{given}': {error}.") from error
    if wrong := [word for word in words if "=" not in word]:
        raise InputError(
            f"In the method '{given}', '{wrong[0]}' must be KEY=VALUE. Put quotes round a label with spaces."
        )
    chosen = dict(word.split("=", 1) for word in words)
    if len({*map(canonical, chosen)}) < len(words):
        raise InputError(f"The method '{given}' gives one key twice. Keep one.")
    own = {canonical(key): chosen.pop(key) for key in [*chosen] if canonical(key) in ("space", "label")}
    return {"method": given[: start.start()].strip(), "set": chosen, **own}


def _as_values(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else [*values] if isinstance(values, range) else values


def _around(recipe: Recipe, design: Design) -> Design:
    """An exported configuration as what every row starts from."""
    params = {**recipe.method.load().config_class.added_fields, **recipe.params}
    run = {name: getattr(recipe, name) for name in CHOSEN_RUN_FIELDS}
    return replace(design, columns=[Column(None, recipe.data)], shared=Settings(params, vars(recipe.protocol)), run=run)


def _as_typed(design: Design, keywords: Keywords, resolve: Resolve) -> Design:
    """With the flags that all three commands share."""
    scheme = replace(design.scheme, **keywords.fields_of(Scheme))
    run = {**design.run, **fields.parse_all(Recipe, keywords.take(*CHOSEN_RUN_FIELDS))}
    typed, tune_on = Settings(keywords.fixed(), keywords.take(*OPTIONS)), keywords.one("tune_on")
    metrics = measures(asked) if (asked := keywords.one("metrics")) else design.metrics
    if (name := keywords.one("name")) is not None:
        check_name(name := str(name))
    if run.get("skip_last_task") and scheme.objective in ("mSA", "BWT", "forgetting"):
        raise InputError(f"{scheme.objective} depends on the last task, so it cannot go with --skip-last-task.")
    sources = [*dict.fromkeys(map(resolve, as_list(keywords.one("dataset", []))))]
    if len({source.dataset for source in sources}) < len(sources):
        raise InputError("Two of those datasets' folders have one name, so a table could not tell them apart.")
    return replace(
        design,
        name=name or design.name,
        columns=[column for source in sources for column in _columns_of(design, source)] or design.columns,
        scheme=scheme,
        typed=typed,
        run=run,
        against=design.against if (against := keywords.one("against")) is None else str(against),
        tune_on=design.tune_on if tune_on is None else resolve(tune_on),
        metrics=[*dict.fromkeys([*metrics, scheme.objective])] if not asked else metrics,
    )


def _columns_of(design: Design, source: Source) -> list[Column]:
    """A dataset that the design has narrows it. Another takes the place of its datasets."""
    own = [column for column in design.columns if column.source and column.source.dataset == source.dataset]
    if own:
        return [replace(column, source=source) if source.folder else column for column in own]
    variants = {spelt(_particulars(column)): column for column in design.columns if column.source}
    return [
        Column(
            f"{source.dataset} {words}".strip() if len(variants) > 1 else None,
            source,
            Settings(
                column.settings.set,
                {name: x for name, x in column.settings.options.items() if name in PROTOCOL_OPTIONS},
            ),
        )
        for words, column in variants.items()
    ] or [Column(None, source)]


def _particulars(column: Column) -> dict[str, Any]:
    """Without the names of its own dataset's files."""
    return {
        **column.settings.set,
        **{name: x for name, x in column.settings.options.items() if name in PROTOCOL_OPTIONS},
    }
