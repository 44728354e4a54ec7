"""`compare`, `sweep` and `experiment` each make one ExperimentSpec, and from there on they share all their code."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.data.source import Source, about
from czsl.errors import InputError, canonical, choose
from czsl.methods.loader.method import Method
from czsl.options import QUICK_REPEAT_TRIALS, REPEAT_TRIALS, DataOptions, ExperimentOptions, RunOptions
from czsl.protocol.metrics import NEED_THE_LAST_TASK
from czsl.request import CompareRequest, ExperimentRequest, SweepRequest
from czsl.storage.experiment import EACH_VARIED, measures
from czsl.storage.opening import check_name
from czsl.training.config_file import read_config
from czsl.training.recipe import Recipe, default_objective, resolve_protocol
from czsl.workflows.datasets import source_of, with_present_folder
from czsl.workflows.experiment.spec import Column, ExperimentSpec, Row, Settings, spelt
from czsl.workflows.experiment.spec_file import Resolve, experiment_path, read_spec
from czsl.workflows.registering import found_config


def comparison_spec(request: CompareRequest, remote: bool = False) -> ExperimentSpec:
    """If `remote` is true, the data's paths belong to a cluster, and are not checked here."""
    common = request.experiment
    resolve = _resolver(common, remote)
    entries = [method_entry(given) for given in request.methods.method]
    has_zero_shot = any(canonical(entry["method"]) == "zero_shot" for entry in entries)
    if entries and not has_zero_shot and _is_in_one_space(common, resolve):
        # zero-shot is what the user has without czsl. Beside one other method, it is the baseline.
        entries.insert(0 if len(entries) == 1 else len(entries), {"method": "zero-shot"})
    if len(entries) < 2:
        raise InputError("Name at least two methods, each with `--method`. The first is the baseline.")
    rows = _compared_rows(entries, request.space.space)
    trials = QUICK_REPEAT_TRIALS if common.run.options.get("quick") else REPEAT_TRIALS
    if common.options.get("on") == "val" and common.comparison.tune_on is None:
        trials = 0  # the validation images cannot both select a configuration and judge it
    spec = ExperimentSpec("compare", "", rows, [], ExperimentOptions(trials), calibrate=True)
    spec = _under_options(spec, common, resolve)
    baseline = spec.label_of(spec.against) if spec.against else rows[0].label
    others = ", ".join(row.label for row in rows if row.label != baseline)
    return replace(spec, title=f"{others} against {baseline}")


def sweep_spec(request: SweepRequest, remote: bool = False) -> ExperimentSpec:
    common = request.experiment
    vary = {name: _as_values(values) for name, values in request.sweep.vary.items()}
    if not vary:
        raise InputError("Say what to vary, as in `--vary lambda_i=0,1,10`.")
    named = request.methods.method
    if len(named) > 1:
        raise InputError("A sweep is of one method. `czsl compare` takes several.")
    method = Method.of(named[0]) if named else None
    recipe = None
    if request.sweep.config is not None:
        out = common.output.out
        recipe = read_config(found_config(request.sweep.config, out), method, out, common.session.reuse.harmless_edit)
        method = recipe.method
    method = method or Method.of("icgzsl")

    if request.sweep.one_at_a_time:
        rows = [Row("unchanged", method)]
        for name, values in vary.items():
            rows += Row("", method).over({name: values})
    else:
        rows = Row("", method).over(vary)
    varied = list(dict.fromkeys(name for row in rows for name in row.varied))
    title = f"{method.label} by {' and '.join(varied)}"
    spec = ExperimentSpec("sweep", title, rows, [], ExperimentOptions(on="val"), is_sweep=True)
    if request.sweep.one_at_a_time:
        spec = replace(spec, title=f"{title}, one at a time", curve=EACH_VARIED)
    else:
        spec = replace(spec, curve=next((name for name in varied if _makes_a_curve(name, rows)), None))
    if recipe:
        spec = _starting_from(recipe, spec)
    return _under_options(spec, common, _resolver(common, remote))


def file_spec(file: object, request: ExperimentRequest, remote: bool = False) -> ExperimentSpec:
    if file is None:
        raise InputError("Name an experiment's file, or a bundled one. `czsl experiment --list` shows those.")
    resolve = _resolver(request, remote)
    path = experiment_path(str(fields.as_path(file, "file")))
    return _under_options(read_spec(path, resolve), request, resolve)


def method_entry(given: object) -> dict[str, Any]:
    """Parses `NAME field=value space=FILE label=TEXT`, a class, or a dict of method, set, space and label."""
    if isinstance(given, Mapping):
        entry = {choose("key", key, ["method", "set", "space", "label"]): value for key, value in given.items()}
        if "method" not in entry:
            raise InputError(f"{given!r} names no method.")
        return entry
    first_key = re.search(r"\s[\w-]+=", given) if isinstance(given, str) else None
    if not first_key:
        return {"method": given}
    text = first_key.string
    try:
        words = shlex.split(text[first_key.start() :])
    except ValueError as error:
        raise InputError(f"Cannot read the method '{text}': {error}.") from error
    entry = {"method": text[: first_key.start()].strip(), "set": {}}
    keys = set()
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise InputError(
                f"In the method '{text}', '{word}' must be KEY=VALUE. Put quotes round a label with spaces."
            )
        if canonical(key) in keys:
            raise InputError(f"The method '{text}' gives one key twice. Keep one.")
        keys.add(canonical(key))
        if canonical(key) in ("space", "label"):
            entry[canonical(key)] = value
        else:
            entry["set"][key] = value
    return entry


def _resolver(request: ExperimentRequest, remote: bool) -> Resolve:
    root_only = DataOptions(request.run.data.data_root)  # the files are chosen later, since a row may have its own
    return lambda dataset: source_of(dataset, root_only, request.output.out, remote)


def _is_in_one_space(request: ExperimentRequest, resolve: Resolve) -> bool:
    sources = [resolve(dataset) for dataset in request.datasets.dataset]
    scales = {resolve_protocol(source, request.run.protocol).scale for source in sources}
    return scales == {"none"} and all(about(source).one_space for source in sources)


def _compared_rows(entries: Sequence[Mapping[str, Any]], shared_space: object) -> list[Row]:
    """`shared_space` is for the user's methods that bring no space, or for the bundled ones if all are bundled."""
    methods = [Method.of(entry["method"]) for entry in entries]
    all_bundled = all(method.bundled for method in methods)
    rows = []
    is_space_used = False
    for entry, method in zip(entries, methods, strict=True):
        space = entry.get("space")
        if not space and method.name != "zero-shot" and (all_bundled or not method.bundled):
            space = shared_space
            is_space_used = True
        row = Row.of(method, entry.get("set") or {}, space, entry.get("label"))
        if "seen_offset" in row.settings.set:
            raise InputError(
                "Methods are calibrated alike, so one method cannot have its own seen_offset. "
                "Give `--set seen_offset=0` for all, or compare offsets with `czsl sweep`."
            )
        namesakes = [other for other in methods if other.name == method.name]
        if len(namesakes) > 1 and not entry.get("label"):
            if isinstance(entry.get("space"), str):
                row = replace(row, label=f"{row.label} space={entry['space']}")
            if method.file and len({other.file for other in namesakes}) > 1:
                row = replace(row, label=f"{Path(method.file).parent.name}/{row.label}")
        rows.append(row)
    if shared_space is not None and not is_space_used:
        raise InputError("`--space` is for your own methods, and each has a space already. Leave it out.")
    return rows


def _as_values(values: Any) -> Any:
    """A NumPy array or a range becomes a list."""
    if hasattr(values, "tolist"):
        return values.tolist()
    return list(values) if isinstance(values, range) else values


def _makes_a_curve(name: str, rows: Sequence[Row]) -> bool:
    numbers = {row.varied[name] for row in rows if type(row.varied[name]) in (int, float)}
    return len(numbers) > 1 and not name.endswith("_seed")


def _starting_from(recipe: Recipe, spec: ExperimentSpec) -> ExperimentSpec:
    """Makes every row start from an exported config."""
    params = {**recipe.method.load().config_class.added_fields, **recipe.params}
    protocol = {"scale": "none", **recipe.protocol.shared_by_repeats().to_dict()}
    run = {name: getattr(recipe, name) for name in fields.names(RunOptions)}
    return replace(spec, columns=[Column(None, recipe.data)], shared=Settings(params, protocol), run=run)


def _under_options(spec: ExperimentSpec, request: ExperimentRequest, resolve: Resolve) -> ExperimentSpec:
    """Applies the options that all three commands share."""
    asked = request.comparison
    if asked.name is not None:
        check_name(asked.name)
    files = {name: value for name in ("features", "attributes") if (value := getattr(request.run.data, name))}
    from_cli = Settings(request.run.fixed.values, {**files, **request.run.protocol})
    columns = _columns(spec, request, resolve)
    options = _options(spec, request, columns)
    run = {**spec.run, **request.run.options}
    if run.get("skip_last_task") and options.objective in NEED_THE_LAST_TASK:
        raise InputError(f"{options.objective} depends on the last task, so it cannot go with `--skip-last-task`.")
    if request.metrics.metrics:
        metrics, own_metrics = measures(request.metrics.metrics)
    else:
        metrics = list(dict.fromkeys([*spec.metrics, options.objective]))
        own_metrics = list(spec.own_metrics)
    return replace(
        spec,
        name=asked.name or spec.name,
        columns=columns,
        options=options,
        from_cli=from_cli,
        run=run,
        against=spec.against if asked.against is None else asked.against,
        tune_on=spec.tune_on if asked.tune_on is None else resolve(asked.tune_on),
        metrics=metrics,
        own_metrics=own_metrics,
    )


def _options(spec: ExperimentSpec, request: ExperimentRequest, columns: Sequence[Column]) -> ExperimentOptions:
    options = replace(spec.options, **request.options)
    if request.comparison.asha:
        if request.options.get("pruner") == "none":
            raise InputError("`--asha` and `--pruner` disagree. Keep one.")
        options = replace(options, pruner="asha")
    if request.time.time_budget < math.inf and not options.trials:
        raise InputError("`--time-budget` limits the searches, but this experiment has no search. Give `--trials N`.")
    sources = [column.source for column in columns if column.source]
    tests_only_unseen = bool(sources) and not any(about(source).tests_seen for source in sources)
    if tests_only_unseen and options.objective == "mHA" and "objective" not in request.options:
        protocol = resolve_protocol(sources[0], {**spec.shared.protocol, **request.run.protocol})
        options = replace(options, objective=default_objective(sources[0], protocol))
    return options


def _columns(spec: ExperimentSpec, request: ExperimentRequest, resolve: Resolve) -> list[Column]:
    sources = list(dict.fromkeys(map(resolve, request.datasets.dataset)))
    if len({source.dataset for source in sources}) < len(sources):
        raise InputError("Two of those datasets' folders have one name, so a table could not tell them apart.")
    columns = [column for source in sources for column in _columns_of(spec, source)] or spec.columns
    out = request.output.out
    return [replace(column, source=column.source and with_present_folder(column.source, out)) for column in columns]


def _columns_of(spec: ExperimentSpec, source: Source) -> list[Column]:
    """Returns the columns for a dataset that was asked for: the spec's own, or new ones like those of the spec."""
    own = [column for column in spec.columns if column.source and column.source.dataset == source.dataset]
    if own:
        return [replace(column, source=source) if source.folder else column for column in own]
    variants = {}
    for column in spec.columns:
        if column.source:  # the names of that dataset's files do not carry over
            settings = Settings(column.settings.set, column.settings.protocol)
            variants[spelt({**settings.set, **settings.options})] = settings
    if len(variants) > 1:
        return [Column(f"{source.dataset} {words}".strip(), source, settings) for words, settings in variants.items()]
    return [Column(None, source, next(iter(variants.values()), Settings()))]
