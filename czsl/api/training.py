"""`czsl.train`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from czsl.api.arguments import takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.keywords import DatasetLike, MethodLike, TrainKeywords
from czsl.api.run import Run
from czsl.api.session import warn_of_slow_precision
from czsl.errors import InputError
from czsl.execution.in_process import InProcess
from czsl.execution.jobs import Job
from czsl.execution.resources import Resources
from czsl.fields import as_path
from czsl.options import Sharing
from czsl.request import TrainRequest
from czsl.storage.experiment import measures
from czsl.storage.provenance import provenance
from czsl.storage.runs import Store
from czsl.storage.trained import Trained
from czsl.training.loop import TrainingLoop
from czsl.training.model import TrainedModel
from czsl.training.model_file import check_model_replaceable
from czsl.training.recipe import Recipe
from czsl.training.result import Result
from czsl.training.sharing import for_sharing
from czsl.workflows.registering import check_registrable, found_config, origin_of, register_model
from czsl.workflows.train import train_again, train_one
from czsl.workflows.train_plan import plan_run


@takes(TrainRequest)
@public_call()
def train(
    dataset: DatasetLike | None = None, method: MethodLike | None = None, **options: Unpack[TrainKeywords]
) -> Run:
    """Trains and scores one configuration in this process. If `out` already holds the same run, that run is reused.

    In Python, `config` may also be a dict, such as `study.best.config`.

    Args:
        dataset: a dataset's name, a dataset's folder or a `czsl.Dataset`. The default is the dataset of `config`.
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`. The
            default is the method of `config`, or else `icgzsl`.

    Returns:
        The `Run`, which has the scores and the trained model.

    Raises:
        InputError: if an argument is wrong.
        CzslError: if the method fails. The method's own exception is the error's `__cause__`.

    Example:
        >>> run = czsl.train("demo", "eszsl", set={"alpha": 10}, tasks=4)
        >>> len(run.curves)
        4
    """
    request = TrainRequest.of({"dataset": dataset, "method": method, **options})
    set_verbosity(request.verbosity)
    measures(request.metrics.metrics)  # which refuses an unknown metric before the run
    store = Store(request.output.out, request.reuse.harmless_edit)
    executor = InProcess(Resources(device=request.device.device), store)
    config = None
    if request.train.config is not None:
        config = found_config(request.train.config, store.out)  # only once, since this may start MLflow
        request = replace(request, train=replace(request.train, config=config))
    recipe = plan_run(request, store, executor.device)
    warn_of_slow_precision(recipe.params, executor.resources)
    _check_what_is_kept(request, recipe)
    run = _train(request, recipe, executor, origin_of(recipe, config, store.out))
    if request.train.register:
        registered = register_model(run.model.record, None, store.out, request.tags.tag, request.sharing)
        run.registered = registered.uri
        run.registered_version = registered.version
    if request.metrics.metrics:
        run.measure(*request.metrics.metrics)
    return run


def _check_what_is_kept(request: TrainRequest, recipe: Recipe) -> None:
    """Refuses, before any training, a model or diagnostics that could not be kept."""
    asked = request.train
    if asked.save:
        check_model_replaceable(asked.save, request.overwrite.force, _inputs(recipe, asked.config))
    if asked.register:
        check_registrable(recipe.method, request.sharing)
    elif request.sharing != Sharing():
        raise InputError("`--include` and `--with-training-rows` are for a registered model. Give `--register` too.")
    if asked.keeps_model and recipe.skip_last_task:
        raise InputError("A model that skipped the last task would lack its classes. Leave out `--skip-last-task`.")
    if (asked.keeps_model or asked.diagnostics) and recipe.folds > 1 and asked.on == "val":
        raise InputError(
            "Each validation fold trains its own model, so there is no one model to keep. "
            "Give `--folds 1`, or `--on test`."
        )


def _inputs(recipe: Recipe, config: object) -> list[Path]:
    """Returns the files that the run reads, which the saved model must not replace."""
    paths = []
    if isinstance(config, str | Path):
        paths.append(as_path(config, "config"))
    if code := recipe.method.sources:
        paths += map(code.path, code.record)
    if recipe.data.folder:
        paths += Path(recipe.data.folder).glob("*.mat")
    return paths


def _train(request: TrainRequest, recipe: Recipe, executor: InProcess, origin: Mapping[str, Any]) -> Run:
    """Trains the recipe, and stores everything before anything is shown. The model's history gets `origin`."""
    asked = request.train
    out = executor.store.out
    noted = provenance([recipe.method], request.tags.tag)
    diagnostics = None
    if asked.diagnostics:
        from czsl.report.figures.diagnostics import Diagnostics

        diagnostics = Diagnostics(recipe)

    def after_task(loop: TrainingLoop) -> None:
        if loop.evaluation.tasks_done == 1 and not loop.finished:
            _refuse_a_model_that_cannot_be_kept(request, loop)
        if diagnostics:
            diagnostics.observe(loop)

    def with_origin(model: TrainedModel) -> TrainedModel:
        return replace(model, history={**model.history, **origin})

    def again() -> tuple[Result, TrainedModel]:
        result, model = train_again(stored_result, out)
        return result, with_origin(model)

    needs_learner = asked.keeps_model or asked.diagnostics
    job = Job(None, recipe, asked.on, reuses=not needs_learner, resumes=not asked.diagnostics)
    single = train_one(executor, job, asked.rerun, after_task)
    class_names = executor.stream(job).class_names
    record = Trained.write(out, single.result, recipe.params, single.runs, class_names, asked.name, noted)
    stored_result = single.result
    run = Run(single.result, record.path, again, single.model and with_origin(single.model))
    executor.release()
    if asked.save:
        run.model.save(asked.save, force=request.overwrite.force)
    if diagnostics:
        run.diagnostics = {"distances": diagnostics.distances, "buffer_counts": diagnostics.buffer_counts}
        diagnostics.save(run.path.with_suffix(""))
    return run


def _refuse_a_model_that_cannot_be_kept(request: TrainRequest, loop: TrainingLoop) -> None:
    """Tries after the first task what would otherwise fail hours later."""
    asked = request.train
    # The check scores images, which may change a learner. So it runs only if the snapshot has left something out.
    if asked.keeps_model and not loop.recipe.method.bundled and loop.snapshot().lost:
        TrainedModel.of(loop).checked_content()
    if asked.register and not asked.save:
        for_sharing(TrainedModel.of(loop), request.sharing.with_training_rows)
