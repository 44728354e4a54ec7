"""`czsl.train`."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

from czsl import fields
from czsl import options as o
from czsl.api import keywords
from czsl.api.arguments import Arguments, as_path, takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.datasets import followed, source_of
from czsl.api.keywords import DatasetLike, MethodLike, TrainKeywords
from czsl.api.registering import check_registrable, found_config, register_model
from czsl.api.run import Run
from czsl.api.session import warn_of_slow_precision
from czsl.data import source as sources
from czsl.errors import InputError
from czsl.execution.in_process import InProcess
from czsl.execution.jobs import Job
from czsl.execution.resources import Resources
from czsl.files import check_writable
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import reopened
from czsl.protocol.settings import Protocol
from czsl.storage.experiment import measures
from czsl.storage.provenance import provenance
from czsl.storage.runs import Store
from czsl.storage.trained import Trained
from czsl.training import loop
from czsl.training import model as models
from czsl.training.config_file import read_config
from czsl.training.data_fit import check_data_fits
from czsl.training.model_file import check_model_replaceable
from czsl.training.recipe import Recipe, resolve_protocol
from czsl.training.result import Result
from czsl.training.sharing import for_sharing
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.replay import OTHER_OUTCOME, same_outcome
from czsl.workflows.train import train_one

log = logging.getLogger(__name__)


@takes(keywords.TRAIN)
@public_call()
def train(
    dataset: DatasetLike | None = None, method: MethodLike | None = None, **options: Unpack[TrainKeywords]
) -> Run:
    """Trains one configuration in this process, unless that very run is stored in `out` already.

    `dataset` may also be a `czsl.Dataset`, `method` a `Learner` class, and `config` a dict such as `study.best.config`.

    Raises:
        InputError: if an argument is wrong.
        CzslError: if the method fails. Its own exception is the `__cause__`.
    """
    arguments = Arguments(keywords.TRAIN, {"dataset": dataset, "method": method, **options})
    set_verbosity(arguments)
    asked, force = arguments.build(o.TrainOptions), arguments.build(o.Overwrite).force
    if asked.config is None and dataset is None:
        raise InputError("Give --config FILE, or --dataset NAME to train a method's defaults.")
    measures(shown := arguments.build(o.MetricOptions).metrics)  # which refuses a wrong one before the run
    store, tags = (
        Store(arguments.build(o.Output).out, arguments.build(o.Reuse).harmless_edit),
        arguments.build(o.Tags).tag,
    )
    executor = InProcess(Resources(device=arguments.build(o.DeviceOptions).device), store)
    recipe = _recipe(arguments, store, executor.device)
    found, source = sources.load(recipe.data, arguments.build(o.DataOptions).data_root)
    check_data_fits(recipe, found)
    del found  # the run loads its own
    recipe = replace(recipe, data=source, threads=_threads(arguments.build(o.Threads), recipe))
    check_writable(store.out)
    recipe = recipe.by(resolve_versions(store, [recipe.method], recipes=[recipe])[recipe.method])
    recipe = recipe.checked().with_latest_rule()
    warn_of_slow_precision(recipe.params, executor.resources)
    if asked.save:
        check_model_replaceable(asked.save, force, _inputs(recipe, asked.config))
    sharing = arguments.build(o.Sharing)
    if asked.register:
        check_registrable(recipe.method, sharing)
    elif arguments.given(o.Sharing):
        raise InputError("--include and --with-training-rows are for a registered model. Give --register too.")
    run = _train(executor, recipe, asked, force, sharing, provenance([recipe.method], tags))
    if asked.register:
        run.registered = register_model(run.model.record, None, store.out, tags, sharing)
    if shown:
        run.measure(*shown)
    return run


def train_again(result: Result, out: Path) -> tuple[Result, models.TrainedModel]:
    """Trains a stored run again, for its model or its predictions."""
    store, method = Store(out), result.recipe.method
    executor = InProcess(Resources(device=cast(Any, result.device)), store)
    recipe = replace(result.recipe, data=followed(result.recipe.data, out))
    if not method.program:
        loaded = reopened(method, None, "run", out, False)
        recipe = replace(recipe, method=resolve_versions(store, [loaded], method.code or "")[loaded])
    single = train_one(executor, Job(None, recipe, result.stage, reuses=False, resumes=False))
    assert single.live
    is_comparable = result.device == "cpu" and result.evaluation and result.evaluation.best is not None
    if not method.bundled and is_comparable and not same_outcome(single.result, result):
        raise InputError(f"{method.label} {OTHER_OUTCOME} So the model of that run cannot be made again.")
    return single.result, models.TrainedModel.of(single.live, single.calibration)


def _threads(asked: o.Threads, recipe: Recipe) -> int:
    """A run gets one thread, as a trial does. On a busy machine, threads that wait for each other are far slower."""
    if asked.cpus_per_trial is None:
        return recipe.threads or 1
    return Resources(cpus_per_trial=asked.cpus_per_trial).threads


def _inputs(recipe: Recipe, config: object) -> list[Path]:
    code, folder = recipe.method.sources, recipe.data.folder
    return [
        *([as_path(config, "config")] if isinstance(config, str | Path) else []),
        *(map(code.path, code.record) if code else []),
        *(Path(folder).glob("*.mat") if folder else []),
    ]


def _recipe(arguments: Arguments, store: Store, device: str) -> Recipe:
    """The method's defaults or the given config, under the other arguments."""
    asked, data, out = arguments.build(o.TrainOptions), arguments.build(o.DataOptions), store.out
    protocol, run = arguments.given(Protocol), arguments.given(o.RunOptions)
    fixed, method = arguments.build(o.FixedOptions).values, None if asked.method is None else Method.of(asked.method)
    source = None if asked.dataset is None else source_of(asked.dataset, data, out)
    if asked.config is None:
        assert source
        return Recipe.new(method or Method.of("icgzsl"), source, protocol, fixed, **run)
    stored = read_config(found_config(asked.config, out), method, out, store.harmless_edit, device)
    stored = replace(stored, data=followed(stored.data, out))
    if not source or (source.dataset == stored.data.dataset and not source.folder):
        source = replace(stored.data, features=data.features or stored.data.features)
        source = replace(source, attributes=data.attributes or stored.data.attributes)
        if source != stored.data:
            source = replace(source, fingerprint=None)
    kept = {"scale": "none", **stored.protocol.to_dict()}
    if source.dataset != stored.data.dataset:  # what the user gave with the other data holds
        protocol = {**sources.about(source).protocol, **protocol}
    settings = {kept["setting"], protocol.get("setting", kept["setting"])}
    if len(settings) > 1 and "offline" in settings:
        del kept["tasks"]
    config_class = type(stored.config)
    changed = replace(stored, data=source, protocol=resolve_protocol(source, {**kept, **protocol}), **run)
    reduced = {name: value for name, value in config_class.reduced(stored.params).items() if name in config_class.quick}
    budget = fields.parse_all(config_class, reduced) if run.get("quick") else {}
    return changed.with_params({**budget, **fields.parse_all(config_class, fixed)}).checked()


def _train(
    executor: InProcess,
    recipe: Recipe,
    asked: o.TrainOptions,
    force: bool,
    sharing: o.Sharing,
    noted: Mapping[str, str],
) -> Run:
    """Runs it, and stores everything before anything is shown."""
    stage, save, diagnose, name = asked.on, asked.save or asked.register, asked.diagnostics, asked.name
    diagnostics = None
    if diagnose:
        from czsl.report.figures.diagnostics import Diagnostics

        diagnostics = Diagnostics(recipe)
    if save and recipe.skip_last_task:
        raise InputError("A model that skipped the last task would lack its classes. Leave out --skip-last-task.")
    if (save or diagnose) and recipe.folds > 1 and stage == "val":
        raise InputError("Validation folds train a model each, so there is no one model. Give --folds 1, or --on test.")

    def after_task(live: loop.TrainingLoop) -> None:
        if save and live.evaluation.tasks_done == 1 and not live.finished and not recipe.method.bundled:
            _refuse_early_if_unsavable(live)
        if asked.register and live.evaluation.tasks_done == 1 and not live.finished and not asked.save:
            for_sharing(models.TrainedModel.of(live), sharing.with_training_rows)  # which refuses now, not hours later
        if diagnostics:
            diagnostics.observe(live)

    job = Job(None, recipe, stage, reuses=not (save or diagnose), resumes=not diagnose)
    single = train_one(executor, job, asked.rerun, after_task)
    result, out, classes = single.result, executor.store.out, executor.stream(job).class_names
    record = Trained.write(out, result, recipe.params, single.runs, classes, name, noted)
    model = models.TrainedModel.of(single.live, single.calibration) if single.live else None
    run = Run(result, record.path, partial(train_again, result, out), model)
    executor.release()
    if asked.save:
        run.model.save(asked.save, force=force)
    if diagnostics:
        run.diagnostics = {"distances": diagnostics.distances, "buffer_counts": diagnostics.buffer_counts}
        diagnostics.save(run.path.with_suffix(""))
    return run


def _refuse_early_if_unsavable(live: loop.TrainingLoop) -> None:
    """Refuses now, not hours later. The test scores images, which may change a learner, so it needs a cause."""
    if live.snapshot().lost:
        models.TrainedModel.of(live).checked_content()
