"""Makes one ExperimentSpec from the arguments of `compare`, `sweep` or `experiment`."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl import options as o
from czsl.api.arguments import Arguments, as_path
from czsl.api.registering import found_config
from czsl.data.source import Source, about
from czsl.errors import InputError, canonical, choose
from czsl.methods.loader.method import Method
from czsl.protocol.metrics import NEED_THE_LAST_TASK
from czsl.protocol.settings import Protocol
from czsl.storage.experiment import EACH_VARIED, measures
from czsl.storage.opening import check_name
from czsl.training.config_file import read_config
from czsl.training.recipe import Recipe, default_objective, resolve_protocol
from czsl.workflows.experiment.spec import (
    OPTIONS,
    PROTOCOL_OPTIONS,
    Column,
    ExperimentSpec,
    Row,
    Settings,
    spelt,
)
from czsl.workflows.experiment.spec_file import experiment_path, read_spec

Resolve = Callable[[object], Source]


def comparison(arguments: Arguments, resolve: Resolve) -> ExperimentSpec:
    asked, space = [*map(method_entry, arguments.build(o.Methods).method)], arguments.build(o.SpaceOptions).space
    if asked and _in_one_space(arguments, resolve) and "zero_shot" not in (canonical(x["method"]) for x in asked):
        # It is what the user has without czsl. Beside one other method, it is the baseline.
        asked.insert(len(asked) if len(asked) > 1 else 0, {"method": "zero-shot"})
    if len(asked) < 2:
        raise InputError("Name at least two methods, each with --method. The first is the baseline.")
    methods = [Method.of(entry["method"]) for entry in asked]
    takers = [
        not entry.get("space")
        and method.name != "zero-shot"
        and (not method.bundled or all(each.bundled for each in methods))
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
    trials = o.QUICK_REPEAT_TRIALS if arguments.build(o.RunOptions).quick else o.REPEAT_TRIALS
    if arguments.values.get("on") == "val" and "tune_on" not in arguments.values:
        trials = 0  # the validation images cannot both select a configuration and judge it
    spec = ExperimentSpec("compare", "", rows, [], o.ExperimentOptions(trials), calibrate=True)
    spec = _with_options(spec, arguments, resolve)
    baseline = spec.label_of(spec.against) if spec.against else rows[0].label
    return replace(spec, title=f"{', '.join(row.label for row in rows if row.label != baseline)} against {baseline}")


def _in_one_space(arguments: Arguments, resolve: Resolve) -> bool:
    sources = [*map(resolve, arguments.build(o.Datasets).dataset)]
    scales = {resolve_protocol(each, arguments.given(Protocol)).scale for each in sources}
    return scales == {"none"} and all(about(each).one_space for each in sources)


def sweep(arguments: Arguments, resolve: Resolve) -> ExperimentSpec:
    asked, named = arguments.build(o.SweepOptions), arguments.build(o.Methods).method
    if not (vary := asked.vary):
        raise InputError(
            'Say what to vary, as in --vary lambda_i=0,1,10, or from Python vary={"lambda_i": [0, 1, 10]}.'
        )
    if len(named) > 1:
        raise InputError("A sweep is of one method. `czsl compare` takes several.")
    method = Method.of(named[0]) if named else None
    recipe = None
    if asked.config is not None:
        out = arguments.build(o.Output).out
        recipe = read_config(found_config(asked.config, out), method, out, arguments.build(o.Reuse).harmless_edit)
    method = recipe.method if recipe else method or Method.of("icgzsl")
    values = {name: _as_values(values) for name, values in vary.items()}
    if asked.one_at_a_time:
        return _one_at_a_time(method, recipe, values, arguments, resolve)
    rows = Row("", method).over(values)
    numeric = [
        name
        for name in rows[0].varied
        if len({row.varied[name] for row in rows if type(row.varied[name]) in (int, float)}) > 1
    ]
    numeric = [name for name in numeric if not name.endswith("_seed")]
    title = f"{method.label} by {' and '.join(rows[0].varied)}"
    spec = ExperimentSpec(
        "sweep", title, rows, [], o.ExperimentOptions(on="val"), curve=numeric[0] if numeric else None
    )
    spec = _with_options(_around(recipe, spec) if recipe else spec, arguments, resolve)
    return replace(spec, ranked=spec.options.on == "val")  # to choose a value by its test score is to tune on test


def _one_at_a_time(
    method: Method, recipe: Recipe | None, values: Mapping[str, Any], arguments: Arguments, resolve: Resolve
) -> ExperimentSpec:
    """Makes a sweep whose first row is the unchanged configuration. Each other row changes one value in it."""
    rows = [Row("unchanged", method)]
    for name, listed in values.items():
        rows += Row("", method).over({name: listed})
    varied = dict.fromkeys(name for row in rows for name in row.varied)
    title = f"{method.label} by {' and '.join(varied)}, one at a time"
    spec = ExperimentSpec("sweep", title, rows, [], o.ExperimentOptions(on="val"), curve=EACH_VARIED)
    spec = _with_options(_around(recipe, spec) if recipe else spec, arguments, resolve)
    return replace(spec, ranked=spec.options.on == "val")


def experiment(file: object, arguments: Arguments, resolve: Resolve) -> ExperimentSpec:
    if file is None:
        raise InputError("Name an experiment's file, or a bundled one. `czsl experiment --list` shows those.")
    return _with_options(read_spec(experiment_path(str(as_path(file, "file"))), resolve), arguments, resolve)


def method_entry(given: object) -> dict[str, Any]:
    """Parses `NAME field=value space=FILE label=TEXT`, a class, or a dict of method, set, space and label."""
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


def _around(recipe: Recipe, spec: ExperimentSpec) -> ExperimentSpec:
    """Makes every row start from an exported config."""
    params = {**recipe.method.load().config_class.added_fields, **recipe.params}
    run = {name: getattr(recipe, name) for name in fields.names(o.RunOptions)}
    return replace(
        spec,
        columns=[Column(None, recipe.data)],
        shared=Settings(params, {"scale": "none", **recipe.protocol.shared_by_repeats().to_dict()}),
        run=run,
    )


def _with_options(spec: ExperimentSpec, arguments: Arguments, resolve: Resolve) -> ExperimentSpec:
    """The spec under the options that all three commands share."""
    options, asked = replace(spec.options, **arguments.given(o.ExperimentOptions)), arguments.build(o.ComparisonOptions)
    run, shown = {**spec.run, **arguments.given(o.RunOptions)}, arguments.build(o.MetricOptions).metrics
    given = {name: value for name, value in arguments.values.items() if name in OPTIONS}
    if asked.asha:
        if arguments.values.get("pruner") == "none":
            raise InputError("--asha and --pruner disagree. Keep one.")
        options = replace(options, pruner="asha")
    if asked.name is not None:
        check_name(asked.name)
    if run.get("skip_last_task") and options.objective in NEED_THE_LAST_TASK:
        raise InputError(f"{options.objective} depends on the last task, so it cannot go with --skip-last-task.")
    sources = [*dict.fromkeys(map(resolve, arguments.build(o.Datasets).dataset))]
    if len({source.dataset for source in sources}) < len(sources):
        raise InputError("Two of those datasets' folders have one name, so a table could not tell them apart.")
    names, own = measures(shown) if shown else (spec.metrics, spec.own_metrics)
    chosen = {name: x for name, x in {**spec.shared.options, **given}.items() if name in PROTOCOL_OPTIONS}
    used = sources or [column.source for column in spec.columns if column.source]
    plain = [each for each in used if not about(each).tests_seen]
    if plain == used != [] and "objective" not in arguments.values and options.objective == "mHA":
        options = replace(options, objective=default_objective(plain[0], resolve_protocol(plain[0], chosen)))
    return replace(
        spec,
        name=asked.name or spec.name,
        columns=[column for source in sources for column in _columns_of(spec, source)] or spec.columns,
        options=options,
        from_cli=Settings(arguments.build(o.FixedOptions).values, given),
        run=run,
        against=spec.against if asked.against is None else asked.against,
        tune_on=spec.tune_on if asked.tune_on is None else resolve(asked.tune_on),
        metrics=names if shown else [*dict.fromkeys([*names, options.objective])],
        own_metrics=own,
    )


def _columns_of(spec: ExperimentSpec, source: Source) -> list[Column]:
    """The columns for a dataset that was asked for: the spec's own, or else ones that replace the spec's."""
    own = [column for column in spec.columns if column.source and column.source.dataset == source.dataset]
    if own:
        return [replace(column, source=source) if source.folder else column for column in own]
    variants = {spelt(_particulars(column)): column for column in spec.columns if column.source}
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
    """A column's settings, without the names of its own dataset's files."""
    return {
        **column.settings.set,
        **{name: x for name, x in column.settings.options.items() if name in PROTOCOL_OPTIONS},
    }
