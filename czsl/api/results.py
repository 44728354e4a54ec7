"""`czsl.load`: what a results folder holds."""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from czsl.api.calls import public_call
from czsl.api.comparison import Comparison
from czsl.api.display import Shown
from czsl.api.folder_summary import folder_summary
from czsl.api.keywords import FilterKeywords, MethodLike, PathLike
from czsl.api.model import Model, open_model
from czsl.api.reporting import write_report
from czsl.api.session import draw_for_mlflow
from czsl.api.study import Best, Study
from czsl.errors import InputError, canonical
from czsl.fields import as_path, truth
from czsl.options import Output
from czsl.overwriting import check_replaceable
from czsl.report.tables.table import Table
from czsl.request import FilterRequest
from czsl.storage.experiment import Experiment, stored_experiments
from czsl.storage.opening import is_running, locked
from czsl.storage.removal import describe_removal, runs_of_only, searches_of_only
from czsl.storage.runs import Store
from czsl.storage.selection import Filter, best_studies, main_studies, matching_studies, only_study
from czsl.storage.study import StoredStudy, stored_studies
from czsl.storage.trained import all_runs
from czsl.tracking import database
from czsl.tracking.sync import MlflowSync
from czsl.tracking.ui import Ui
from czsl.training.result import Result

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)


@overload
def load(path: PathLike = "runs") -> "Loaded": ...
@overload
def load(
    path: PathLike,
    *,
    method: MethodLike | None = None,
    harmless_edit: bool = False,
    device: Literal["auto", "cpu", "cuda"] | None = None,
) -> Model: ...
@public_call()
def load(
    path: PathLike = "runs",
    *,
    method: MethodLike | None = None,
    harmless_edit: bool = False,
    device: Literal["auto", "cpu", "cuda"] | None = None,
) -> "Results | Model":
    """Opens a results folder, or the file of a saved model.

    Args:
        path: a results folder, as given to `out`, or a model's file, as given to `save`.
        method: the method of the saved model, if that method is your own. You can leave this argument out if you
            have already run the same code of the method, from the same file, on this machine.
        harmless_edit: declares that your edits of the method's code change no prediction.
        device: the device on which the saved model predicts and learns. With `auto`, the default, a model that was
            trained on a GPU gets a free GPU if there is one, and any other model runs on the CPU.

    Returns:
        The `Results` for a folder, or the `Model` for a file.

    Raises:
        InputError: if the path is neither a folder nor a model's file.

    Example:
        >>> run = czsl.train("demo", "eszsl", save="model.pt")
        >>> czsl.load("model.pt")
        <Model: eszsl on demo (synthetic), 40 classes>
        >>> "eszsl" in set(czsl.load("runs").runs["method"])
        True
    """
    path = as_path(path, "path")
    if path.is_file():
        return open_model(path, method, truth("harmless_edit", harmless_edit), device)
    if not path.is_dir():
        raise InputError(f"There is no results folder or model at {path}.")
    if method is not None:
        raise InputError("method is for a model's file. To choose a study, use czsl.load(folder).study(method=...).")
    if device is not None:
        raise InputError(f"device is for a model's file, and {path} is a results folder. Leave device out.")
    return Results(path)


class Results(Shown):
    """The studies, comparisons and runs in a results folder. Get the results from `czsl.load` or `czsl.Results(out)`.

    Args:
        out: the results folder. The default is `runs`.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> results = czsl.Results("runs")
        >>> results.study(dataset="demo", method="eszsl").id == study.id
        True
        >>> len(results.finished(study.id).trials)
        3
        >>> results.best_study(dataset="demo", method="eszsl").id == study.id
        True
        >>> [path.name for path in results.export("exported.yaml", study=study.id)]
        ['exported.yaml']
        >>> results.report("report", study=study.id).name
        'index.html'
        >>> results.holds_experiment(study.id)
        False
        >>> full_name, description = results.contents(study.id)
        >>> printed = results.output(results.runs["run"][0])
    """

    def __init__(self, out: PathLike | None = None) -> None:
        self.out = Output().out if out is None else Output(as_path(out, "out")).out

    @property
    def studies(self) -> "pandas.DataFrame":
        """A table with a row for each study."""
        import pandas

        return pandas.DataFrame(self._listing())

    @property
    @public_call()
    def runs(self) -> "pandas.DataFrame":
        """A table with a row for each stored run, including trials, confirmations and the runs of `czsl.train`."""
        import pandas

        rows = {(run, result.offset): _run_row(run, result) for run, result in all_runs(self.out)}
        return pandas.DataFrame(list(rows.values()))

    @public_call()
    def study(self, study: str | None = None, **filters: Unpack[FilterKeywords]) -> Study:
        """Finds one study.

        A quick search and a full search may both match. If the two searches have the same data, protocol, objective
        and code, the full search is chosen.

        Args:
            study: the study's id or name.
            **filters: options of `czsl.search` that the study must match, such as `method="eszsl"`.

        Returns:
            The `Study`.

        Raises:
            InputError: if no study matches, or if several studies match.
        """
        chosen = _filter(filters, study)
        found = matching_studies(self.out, chosen, finished=False)
        finished = [each for each in found if each.leaders()]
        return Study(only_study(main_studies(finished) or found))

    @public_call()
    def experiment(self, name: str) -> Comparison:
        """Opens a stored comparison, sweep or experiment.

        Args:
            name: the id or the name. If several experiments have that name, the latest is opened.

        Returns:
            The `Comparison`.

        Example:
            >>> comparison = czsl.compare(
            ...     "demo", ["eszsl", "gp-lda"], trials=0, seeds=2, in_process=True, no_mlflow=True
            ... )
            >>> len(czsl.Results("runs").experiment(comparison.id).rows)
            2
        """
        if not (found := self._experiments(name)):
            raise InputError(f"{self.out} holds no experiment '{name}'. `czsl list` shows what it has.")
        return Comparison(max(found, key=lambda each: each.made))

    @public_call()
    def report(
        self,
        to: PathLike | None = None,
        *,
        metrics: Sequence[str] | None = None,
        force: bool = False,
        study: str | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> Path:
        """Writes the tables and figures of all matching results, and an HTML page that shows them.

        Args:
            to: the folder to write into. The default is `report` in the results folder.
            metrics: the names of the metrics to show in place of the usual metrics.
            force: whether to replace files that czsl did not write, or that were edited.
            study: the id or the name of one study or experiment to report.
            **filters: options of `czsl.search` that the results must match, such as `method="eszsl"`.

        Returns:
            The path of the report's HTML page.
        """
        return write_report(self.out, _filter(filters, study), to, metrics, force)

    @public_call()
    def contents(self, study: str) -> tuple[str, str]:
        """Describes what a study or an experiment holds, for example before you remove the study.

        Args:
            study: the id or the name of the study or experiment.

        Returns:
            The full name, and a description of the contents in words.
        """
        record = self._named(study)
        return record.folder.name, describe_removal(self.out, record)

    @public_call()
    def remove(self, study: str) -> None:
        """Deletes a study or an experiment, its records in MLflow, and the runs that nothing else uses.

        A comparison's searches are deleted too, except a search that you also ran or tested yourself, or that another
        comparison uses.

        Args:
            study: the id or the name of the study or experiment.

        Example:
            >>> study = czsl.search("demo", "eszsl", trials=1, out="scratch", in_process=True, no_mlflow=True)
            >>> results = czsl.Results("scratch")
            >>> results.remove(study.id)
            >>> len(results.studies)
            0
        """
        record = self._named(study)
        with locked(record.folder):
            searches = searches_of_only(self.out, record)
            doomed = runs_of_only(self.out, record, *searches)
            if database.server_uri() or (self.out / "mlflow.db").exists():
                with MlflowSync(self.out) as mlflow:
                    for search in searches:
                        mlflow.forget(search)
                    mlflow.forget(record)
            for search in searches:  # the record goes last, so that an interrupted removal can be repeated
                with locked(search.folder):
                    shutil.rmtree(search.folder)
            shutil.rmtree(record.folder)
        for run in doomed:
            Store(self.out).remove(run)

    @public_call()
    def finished(self, study: str | None = None, **filters: Unpack[FilterKeywords]) -> Study:
        """Finds one study, as `study` does, but only among the studies that have a best configuration.

        Args:
            study: the study's id or name.
            **filters: options of `czsl.search` that the study must match, such as `method="eszsl"`.

        Returns:
            The `Study`.
        """
        found = matching_studies(self.out, _filter(filters, study))
        return Study(only_study(main_studies(found)))

    @public_call()
    def best_study(
        self, study: str | None = None, *, memory_budget: int | None = None, **filters: Unpack[FilterKeywords]
    ) -> Study:
        """Finds the study that has the best configuration of one dataset and one method.

        czsl applies these preferences in order. Each preference chooses among the studies that still remain.

        1. The study used the method's latest code.
        2. The study has more than one trial.
        3. The study used the full training budget, and not the reduced budget of `quick`.
        4. The study has the most classes, and then the most training images of each class.
        5. The study's score has no known leak. For example, `seen_offset=auto` leaks images of later tasks.
        6. A confirmation has tested the study.
        7. You ran the search yourself, and not only as part of a comparison.

        czsl then takes the earliest remaining study, and the other remaining studies that have the same data, protocol
        and objective. Of these studies, the one with the highest validation score wins. `export` and MLflow's alias
        `best` follow the same rule.

        Args:
            study: the study's id or name.
            memory_budget: if given, only configurations that keep at most this many feature vectors compete.
            **filters: options of `czsl.search` that the study must match, such as `method="eszsl"`.

        Returns:
            The `Study`.

        Raises:
            InputError: if no study matches, or if studies of several datasets or methods match.
        """
        found = matching_studies(self.out, _filter(filters, study))
        best = only_study(best_studies(found, math.inf if memory_budget is None else memory_budget))
        if len(found) > 1:
            log.info("The best of %d matching studies is %s: %s.", len(found), best.folder.name, best.spec.describe())
        return Study(best)

    @public_call()
    def export(
        self,
        to: PathLike,
        *,
        every: bool = False,
        memory_budget: int | None = None,
        force: bool = False,
        study: str | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> dict[Path, Best]:
        """Writes a study's best configuration as YAML, for `czsl train --config`.

        Args:
            to: the file to write, or an existing folder to write into. With `every`, `to` is always a folder.
            every: whether to export every matching study. Otherwise the study is chosen as in `best_study`.
            memory_budget: the most data that the configuration may keep, in feature vectors.
            force: whether to replace files that czsl did not write, or that were edited.
            study: the study's id or name.
            **filters: options of `czsl.search` that the study must match, such as `method="eszsl"`.

        Returns:
            A dict from each written file to the `Best` configuration in that file.
        """
        to = as_path(to, "to")
        every = truth("every", every)
        force = truth("force", force)
        if every:
            found = main_studies(matching_studies(self.out, _filter(filters, study)))
        else:
            found = [self.best_study(study, memory_budget=memory_budget, **filters).record]
        sizes = Counter(each.spec.family for each in found)
        places = {}
        for each in found:
            name = each.spec.family if sizes[each.spec.family] == 1 else each.folder.name
            path = to / f"{name}.yaml" if every or to.is_dir() else to
            check_replaceable(path, "config", force)
            places[path] = Study(each)
        return {path: each.export(path, memory_budget=memory_budget, force=force) for path, each in places.items()}

    def ui(self, port: int = 5000) -> Ui:
        """Prepares MLflow's web interface for these results, without starting the server.

        Args:
            port: the port on which the server will listen.

        Returns:
            The `Ui`. Call its `start()` to start the server.

        Example:
            >>> czsl.Results("runs").ui(port=5001).port
            5001
        """
        for study in stored_studies(self.out):
            drawn = max((path.stat().st_mtime for path in study.folder.glob("figures/*")), default=0)
            if drawn < study.used and not is_running(study.folder):  # it was last worked on without MLflow
                with suppress(OSError):  # a read-only folder
                    draw_for_mlflow(study)
        return Ui(self.out, port)

    @public_call()
    def output(self, run: str) -> str:
        """Reads what a run printed.

        Args:
            run: the run's id, as in the column `run` of `runs`.

        Returns:
            The printed text.
        """
        store = Store(self.out)
        if not run.isalnum() or not (store.output_path(run).exists() or store.path(run).exists()):
            raise InputError(f"{self.out} holds no run '{run}'.")
        return store.output(run)

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that `czsl list --json` prints."""
        return {"studies": self._listing(), "experiments": self._experiment_listing(), "running": self._running()}

    def holds_experiment(self, name: str) -> bool:
        """Says whether an id or a name belongs to an experiment, and not to a study.

        Args:
            name: an id or a name.

        Returns:
            True if a comparison, a sweep or an experiment has that id or name, and no study has.
        """
        return bool(self._experiments(name)) and not any(map(Filter({"study": name}).matches, stored_studies(self.out)))

    def _named(self, name: str) -> StoredStudy | Experiment:
        if self.holds_experiment(name):
            return self.experiment(name).record
        return self.study(name).record

    @public_call()
    def _listing(self) -> list[dict[str, Any]]:
        rows = []
        for study in stored_studies(self.out):
            spec = study.spec
            best = study.best()
            counts = study.counts()
            row = {
                "id": study.id,
                "name": study.name,
                "study": study.folder.name,
                "dataset": spec.source.dataset,
                "method": spec.method.name,
                "space": spec.space_name,
                "objective": spec.objective,
                "trials": sum(counts.values()),
                **counts,
                "running": is_running(study.folder),
                "best": best and best.value,
                "marks": best.marks if best else [],
                "description": spec.tag,
            }
            rows.append(row)
        return rows

    def _experiment_listing(self) -> list[dict[str, Any]]:
        return [
            {"id": each.id, "name": each.name, "title": each.title, "cells": len(each.cells), "runs": len(each.runs())}
            for each in stored_experiments(self.out)
        ]

    def parts(self) -> list[Table | str]:
        return folder_summary(self.out, self._running())

    def _running(self) -> list[str]:
        """The names of the experiments and studies that a command is working on."""
        folders = [*sorted(self.out.glob("experiments/*")), *sorted(self.out.glob("studies/*"))]
        return [folder.name for folder in folders if is_running(folder)]

    def _experiments(self, name: str) -> list[Experiment]:
        found = stored_experiments(self.out)
        return [each for each in found if canonical(name) in map(canonical, (each.id, each.name, each.folder.name))]


if TYPE_CHECKING:

    class Loaded(Results, Model):
        """What a type checker takes `load` to return, since only the path says which of the two it is."""


def _filter(filters: Mapping[str, Any], study: str | None) -> Filter:
    keywords = {**filters, "study": study}
    wanted = FilterRequest.parsed(keywords)
    for name in ("set", "precision", "data_root"):  # the first two are matched as fixed values, and the last is ignored
        wanted.pop(name, None)
    if "method" in wanted:
        wanted["method"] = [getattr(each, "__qualname__", each) for each in wanted["method"]]
    if "dataset" in wanted:
        wanted["dataset"] = [getattr(each, "name", each) for each in wanted["dataset"]]
    return Filter(wanted, FilterRequest.of(keywords).run.fixed.values)


def _run_row(run: str, result: Result) -> dict[str, Any]:
    recipe = result.recipe
    return {
        "run": run,
        "dataset": recipe.data.dataset,
        "method": recipe.method.name,
        "on": result.stage,
        "seed": recipe.seed,
        **result.metrics,
        "seconds": result.seconds,
        "memory": result.memory,
        "parameters": result.parameters,
        "device": result.device,
        "marks": ", ".join(result.marks),
        **recipe.protocol.to_dict(),
        "code": recipe.method.code,
        "params": dict(recipe.params),
    }
