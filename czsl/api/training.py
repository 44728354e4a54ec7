"""`czsl.train`."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from czsl import fields
from czsl.api.calls import public_call
from czsl.api.datasets import DataChoice, followed
from czsl.api.display import Shown
from czsl.api.keywords import Keywords, PathLike, as_path
from czsl.api.lab import warn_of_slow_precision
from czsl.api.model import Model
from czsl.data import source as sources
from czsl.data.source import Source
from czsl.errors import InputError, choose
from czsl.execution.in_process import InProcess
from czsl.execution.jobs import Job
from czsl.execution.resources import Resources
from czsl.experiments.single import Single, train_one
from czsl.files import check_writable
from czsl.methods.core.method import Method
from czsl.overwriting import check_replaceable, write_for_user
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import Stage
from czsl.report import summaries
from czsl.report.table import Table
from czsl.studies.settling import settle
from czsl.studies.store import Store
from czsl.training import model as models
from czsl.training import run as loop
from czsl.training.config_file import config_text, read_config
from czsl.training.recipe import CHOSEN_RUN_FIELDS, Recipe, resolve_protocol

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)


@public_call()
def train(
    dataset: Any = None,
    method: Any = None,
    *,
    config: Mapping[str, Any] | PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    on: str = "test",
    seed: int | None = None,
    save: PathLike | None = None,
    out: PathLike = "runs",
    **flags: Any,
) -> "Run":
    """Trains one configuration in this process, unless that very run is stored in `out` already.

    Args:
        dataset: a benchmark's name, `demo`, a folder, or a `czsl.Dataset`.
        method: a bundled method's name (by default `icgzsl`), a `Learner` class, or `path/to/file.py:Class`.
        config: an exported file, or `study.best.config`. The other arguments override it.
        set: fields of the method's config.
        on: `val` trains on train. `test` trains on train + validation.
        seed: seeds the learner.
        save: a file for the model.
        out: the results folder.
        **flags: any other flag of `czsl train`, with underscores: `tasks=10`, `quick=True`, `rerun=True`.

    Raises:
        InputError: if an argument is wrong.
        CzslError: if the method fails. Its own exception is the `__cause__`.
    """
    keywords, out = Keywords({"set": set, "seed": seed, **flags}), as_path(out, "out")
    data, protocol, fixed = DataChoice.of(keywords), keywords.fields_of(Protocol), keywords.fixed()
    run, resources = keywords.take(*CHOSEN_RUN_FIELDS), fields.build(Resources, keywords.take("device"))
    rerun, diagnose, name = keywords.flag("rerun"), keywords.flag("diagnostics"), keywords.one("name")
    store, force = Store(out, keywords.flag("harmless_edit")), keywords.flag("force")
    keywords.finish()
    stage: Stage = "val" if choose("stage", on, ["val", "test"]) == "val" else "test"
    if config is None and dataset is None:
        raise InputError("Give --config FILE, or --dataset NAME to train a method's defaults.")
    source = None if dataset is None else data.source(dataset, out)
    executor = InProcess(resources, store)
    if config is None:
        assert source
        recipe = Recipe.new(Method.of(method or "icgzsl"), source, protocol, fixed, **run)
    else:
        given = config if isinstance(config, Mapping) else as_path(config, "config")
        recipe = read_config(
            given, None if method is None else Method.of(method), out, store.harmless_edit, executor.device
        )
        recipe = _overridden(replace(recipe, data=followed(recipe.data, out)), source, data, protocol, fixed, run)
    recipe = replace(recipe, data=sources.load(recipe.data, data.data_root)[1])
    recipe = replace(recipe, threads=recipe.threads or torch.get_num_threads())
    check_writable(out)
    recipe = recipe.by(settle(store, [recipe.method])[recipe.method])
    warn_of_slow_precision(recipe.params, executor.resources)
    if file := None if save is None else as_path(save, "save"):
        check_replaceable(file, "model", force, _inputs(recipe, config))
    return _carry_out(executor, recipe, stage, rerun, file, force, diagnose, name and str(name))


class Run(Shown):
    def __init__(self, single: Single, retrain: Callable[[], Single]) -> None:
        self.record, self._retrain = single.record, retrain
        self._model = models.Model.of(single.live) if single.live else None
        result = single.record.result
        self.metrics: Mapping[str, Any] = result.metrics  # None where one is undefined
        self.config: dict[str, Any] = result.config  # which replays it
        self.seconds, self.marks = result.seconds, result.marks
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
        if not self._model:
            with public_call():
                log.info("A stored run has no model, so it is trained again.")
                live = self._retrain().live
                assert live
                self._model = models.Model.of(live)
        return Model(self._model)

    @public_call()
    def export(self, to: PathLike, *, force: bool = False) -> None:
        """Writes its config as YAML into the file `to`, for `czsl train --config`."""
        write_for_user(as_path(to, "to"), "config", config_text(self.config).encode(), fields.truth("force", force))

    def parts(self) -> list[Table | str]:
        return [summaries.run_table(self.record.result)]

    def to_dict(self) -> dict[str, Any]:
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


def _overridden(
    stored: Recipe,
    source: Source | None,
    data: DataChoice,
    protocol: Mapping[str, Any],
    fixed: Mapping[str, Any],
    run: Mapping[str, Any],
) -> Recipe:
    if not source or (source.dataset == stored.data.dataset and not source.folder):
        source = replace(stored.data, features=data.features or stored.data.features)
        source = replace(source, attributes=data.attributes or stored.data.attributes)
        if source != stored.data:
            source = replace(source, fingerprint=None)
    kept = asdict(stored.protocol)
    settings = {kept["setting"], protocol.get("setting", kept["setting"])}
    if len(settings) > 1 and "offline" in settings:
        del kept["tasks"]
    config_class, run = type(stored.config), fields.parse_all(Recipe, run)
    changed = replace(stored, data=source, protocol=resolve_protocol(source, {**kept, **protocol}), **run)
    reduced = {name: value for name, value in config_class.reduced(stored.params).items() if name in config_class.quick}
    budget = fields.parse_all(config_class, reduced) if run.get("quick") else {}
    return changed.with_params({**budget, **fields.parse_all(config_class, fixed)}).checked()


def _carry_out(
    executor: InProcess,
    recipe: Recipe,
    stage: Stage,
    rerun: bool,
    save: Path | None,
    force: bool,
    diagnose: bool,
    name: str | None,
) -> Run:
    """Everything is stored before anything is shown."""
    diagnostics = None
    if diagnose:
        from czsl.report.diagnostics import Diagnostics

        diagnostics = Diagnostics(recipe)
    if save and recipe.skip_last_task:
        raise InputError("A model that skipped the last task would lack its classes. Leave out --skip-last-task.")
    if (save or diagnose) and recipe.folds > 1 and stage == "val":
        raise InputError("Validation folds train a model each, so there is no one model. Give --folds 1, or --on test.")

    def after_task(live: loop.Run) -> None:
        if save and live.evaluation.tasks_done == 1 and not live.finished and not recipe.method.bundled:
            _refuse_early_if_unsavable(live)
        if diagnostics:
            diagnostics.observe(live)

    job = Job(None, recipe, stage, reuses=not (save or diagnose), resumes=not diagnose)
    single = train_one(executor, job, rerun, after_task, name)
    run = Run(single, partial(train_one, executor, replace(job, reuses=False), name=name))
    executor.release()
    if save:
        run.model.save(save, force=force)
    if diagnostics:
        run.diagnostics = {"distances": diagnostics.distances, "buffer_counts": diagnostics.buffer_counts}
        diagnostics.save(run.record.path.with_suffix(""))
    return run


def _refuse_early_if_unsavable(live: loop.Run) -> None:
    """Not hours from now. Trying it scores images, which may change a learner, so it is done only where in doubt."""
    if live.snapshot().lost:
        models.Model.of(live).checked_content()
