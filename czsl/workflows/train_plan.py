"""Makes the recipe that `czsl train` asks for: a method's defaults or a config, under the other options."""

from dataclasses import replace
from typing import Any

from czsl import fields
from czsl.data import source as sources
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.execution.resources import Resources
from czsl.files import check_writable
from czsl.methods.loader.method import Method
from czsl.options import DataOptions
from czsl.request import RunRequest, TrainRequest
from czsl.storage.runs import Store
from czsl.training.config_file import read_config
from czsl.training.data_fit import check_data_fits
from czsl.training.recipe import Recipe, resolve_protocol
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.datasets import source_of, with_present_folder
from czsl.workflows.registering import found_config


def plan_run(request: TrainRequest, store: Store, device: str) -> Recipe:
    """Returns the recipe, checked against its data, and with the version of the user's code."""
    recipe = _asked_for(request, store, device)
    dataset, source = sources.load(recipe.data, request.run.data.data_root)
    check_data_fits(recipe, dataset)
    recipe = replace(recipe, data=source, threads=_threads(request.threads.cpus_per_trial, recipe))
    check_writable(store.out)
    versions = resolve_versions(store, [recipe.method], recipes=[recipe])
    return recipe.with_method(versions[recipe.method]).checked().with_latest_rule()


def _threads(cpus_per_trial: float | None, recipe: Recipe) -> int:
    """A run gets one thread, as a trial does. On a busy machine, threads that wait for each other are far slower."""
    if cpus_per_trial is None:
        return recipe.threads or 1
    return Resources(cpus_per_trial=cpus_per_trial).threads


def _asked_for(request: TrainRequest, store: Store, device: str) -> Recipe:
    subject = request.subject
    run = request.run
    method = None if subject.method is None else Method.of(subject.method)
    source = None if subject.dataset is None else source_of(subject.dataset, run.data, store.out)
    if request.train.config is not None:
        config = found_config(request.train.config, store.out)
        stored = read_config(config, method, store.out, store.harmless_edit, device)
        stored = replace(stored, data=with_present_folder(stored.data, store.out))
        return _changed(stored, _source_for(stored.data, source, run.data), run)
    if source is None:
        raise InputError("Give `--config FILE`, or `--dataset NAME` to train a method's defaults.")
    return Recipe.new(method or Method.of("icgzsl"), source, run.protocol, run.fixed.values, **run.options)


def _source_for(stored: Source, named: Source | None, data: DataOptions) -> Source:
    """Returns the data to train a config on. That is the config's own data, unless the user named other data."""
    if named and (named.dataset != stored.dataset or named.folder):
        return named
    source = replace(stored, features=data.features or stored.features, attributes=data.attributes or stored.attributes)
    return source if source == stored else replace(source, fingerprint=None)


def _changed(stored: Recipe, source: Source, run: RunRequest) -> Recipe:
    """Returns a config's recipe under the options that were given with the config."""
    kept = {"scale": "none", **stored.protocol.to_dict()}
    given: dict[str, Any] = run.protocol
    if source.dataset != stored.data.dataset:  # what the user said when making the other dataset still holds
        given = {**sources.about(source).protocol, **given}
    settings = {kept["setting"], given.get("setting", kept["setting"])}
    if len(settings) > 1 and "offline" in settings:
        del kept["tasks"]
    recipe = replace(stored, data=source, protocol=resolve_protocol(source, {**kept, **given}), **run.options)

    config_class = type(stored.config)
    params = {}
    if run.options.get("quick"):
        reduced = config_class.reduced(stored.params)
        params = fields.parse_all(config_class, {name: reduced[name] for name in reduced if name in config_class.quick})
    params |= fields.parse_all(config_class, run.fixed.values)
    return recipe.with_params(params).checked()
