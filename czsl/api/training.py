"""`czsl.train`."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import torch

from czsl import fields
from czsl import options as o
from czsl.api import keywords
from czsl.api.arguments import Arguments, as_path, takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.datasets import followed, source_of
from czsl.api.display import Shown
from czsl.api.keywords import DatasetLike, MethodLike, PathLike, TrainKeywords
from czsl.api.model import Model
from czsl.api.session import warn_of_slow_precision
from czsl.data import source as sources
from czsl.errors import InputError
from czsl.execution.in_process import InProcess
from czsl.execution.jobs import Job
from czsl.execution.resources import Resources
from czsl.files import check_writable
from czsl.methods.loader.method import Method
from czsl.overwriting import check_replaceable, write_for_user
from czsl.protocol.settings import Protocol
from czsl.report.tables import summaries
from czsl.report.tables.table import Table
from czsl.storage.runs import Store
from czsl.training import loop
from czsl.training import model as models
from czsl.training.config_file import config_text, read_config
from czsl.training.recipe import Recipe, resolve_protocol
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.train import Single, train_one

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)


@takes(keywords.TRAIN)
@public_call()
def train(
    dataset: DatasetLike | None = None, method: MethodLike | None = None, **options: Unpack[TrainKeywords]
) -> "Run":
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
    store = Store(arguments.build(o.Output).out, arguments.build(o.Reuse).harmless_edit)
    executor = InProcess(arguments.build(Resources), store)
    recipe = _recipe(arguments, store, executor.device)
    recipe = replace(recipe, data=sources.load(recipe.data, arguments.build(o.DataOptions).data_root)[1])
    recipe = replace(recipe, threads=recipe.threads or torch.get_num_threads())
    check_writable(store.out)
    recipe = recipe.by(resolve_versions(store, [recipe.method])[recipe.method])
    warn_of_slow_precision(recipe.params, executor.resources)
    if asked.save:
        check_replaceable(asked.save, "model", force, _inputs(recipe, asked.config))
    return _train(executor, recipe, asked, force)


class Run(Shown):
    """One trained configuration.

    Attributes:
        metrics: each metric in percent, or None where it is undefined.
        config: what replays it, with `czsl.train(config=...)`.
        seconds: how long it trained.
        marks: what a reader must know before comparing its score with another.
        path: the file with each class's accuracy after each task.
        diagnostics: the analyses that `diagnostics=True` asks for.
    """

    def __init__(self, single: Single, retrain: Callable[[], Single]) -> None:
        self.record, self._retrain = single.record, retrain
        self._model = models.TrainedModel.of(single.live) if single.live else None
        result = single.record.result
        self.metrics: Mapping[str, Any] = result.metrics  # None where one is undefined
        self.config: dict[str, Any] = result.config  # which replays it
        self.seconds, self.marks = result.seconds, result.marks
        self.path = single.record.path
        self.diagnostics: Mapping[str, Any] | None = None

    @property
    def curves(self) -> "pandas.DataFrame":
        """The seen, unseen and harmonic accuracy after each task."""
        import pandas

        columns = {name: dict(enumerate(values, start=1)) for name, values in self.record.result.curves.items()}
        return pandas.DataFrame(columns).rename_axis("task")

    @property
    def logs(self) -> "pandas.DataFrame":
        """What the learner gave to `self.log`: a row for each name and stretch of steps."""
        import pandas

        rows = [(name, *point) for name, points in self.record.result.logs.items() for point in points]
        return pandas.DataFrame(rows, columns=["name", "task", "step", "value"])

    @cached_property
    def model(self) -> Model:
        """The trained model. A run that was stored already is trained again for it."""
        if not self._model:
            with public_call():
                log.info("A stored run has no model, so it is trained again.")
                live = self._retrain().live
                assert live
                self._model = models.TrainedModel.of(live)
        return Model(self._model)

    @public_call()
    def export(self, to: PathLike, *, force: bool = False) -> None:
        """Writes its config as YAML into the file `to`, for `czsl train --config`."""
        write_for_user(as_path(to, "to"), "config", config_text(self.config).encode(), fields.truth("force", force))

    def parts(self) -> list[Table | str]:
        return [summaries.run_table(self.record.result)]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        result = self.record.result
        answer = {**result.summary(), "on": result.stage, "logs": result.logs}
        return {**answer, "diagnostics": self.diagnostics} if self.diagnostics else answer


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
    config = asked.config if isinstance(asked.config, Mapping) else as_path(asked.config, "config")
    stored = read_config(config, method, out, store.harmless_edit, device)
    stored = replace(stored, data=followed(stored.data, out))
    if not source or (source.dataset == stored.data.dataset and not source.folder):
        source = replace(stored.data, features=data.features or stored.data.features)
        source = replace(source, attributes=data.attributes or stored.data.attributes)
        if source != stored.data:
            source = replace(source, fingerprint=None)
    kept = asdict(stored.protocol)
    settings = {kept["setting"], protocol.get("setting", kept["setting"])}
    if len(settings) > 1 and "offline" in settings:
        del kept["tasks"]
    config_class = type(stored.config)
    changed = replace(stored, data=source, protocol=resolve_protocol(source, {**kept, **protocol}), **run)
    reduced = {name: value for name, value in config_class.reduced(stored.params).items() if name in config_class.quick}
    budget = fields.parse_all(config_class, reduced) if run.get("quick") else {}
    return changed.with_params({**budget, **fields.parse_all(config_class, fixed)}).checked()


def _train(executor: InProcess, recipe: Recipe, asked: o.TrainOptions, force: bool) -> Run:
    """Runs it, and stores everything before anything is shown."""
    stage, save, diagnose, name = asked.on, asked.save, asked.diagnostics, asked.name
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
        if diagnostics:
            diagnostics.observe(live)

    job = Job(None, recipe, stage, reuses=not (save or diagnose), resumes=not diagnose)
    single = train_one(executor, job, asked.rerun, after_task, name)
    run = Run(single, partial(train_one, executor, replace(job, reuses=False), name=name))
    executor.release()
    if save:
        run.model.save(save, force=force)
    if diagnostics:
        run.diagnostics = {"distances": diagnostics.distances, "buffer_counts": diagnostics.buffer_counts}
        diagnostics.save(run.record.path.with_suffix(""))
    return run


def _refuse_early_if_unsavable(live: loop.TrainingLoop) -> None:
    """Refuses now, not hours later. The test scores images, which may change a learner, so it needs a cause."""
    if live.snapshot().lost:
        models.TrainedModel.of(live).checked_content()
