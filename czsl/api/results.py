"""`czsl.load`: what a results folder holds."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.api.calls import public_call
from czsl.api.comparison import Comparison
from czsl.api.display import Shown
from czsl.api.keywords import Keywords, PathLike, as_list, as_path
from czsl.api.study import Best, Study
from czsl.errors import InputError, canonical
from czsl.fields import truth
from czsl.labels import counted
from czsl.methods.core.method import Method
from czsl.overwriting import check_replaceable
from czsl.protocol.settings import Protocol
from czsl.report import summaries
from czsl.report.table import Table
from czsl.studies.experiment import Experiment, measures, stored_experiments
from czsl.studies.opening import locked
from czsl.studies.selection import Filter, matching_studies, only_study, without_outranked
from czsl.studies.store import Store
from czsl.studies.study import Study as StoredStudy
from czsl.studies.study import stored_studies
from czsl.studies.trained import trained_runs
from czsl.tracking import database
from czsl.tracking.mirror import Mirror
from czsl.tracking.ui import Ui
from czsl.training.result import Result

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

FILTERS = (
    *("study", "dataset", "method", "features", "attributes", "seed", "quick", "space", "objective", "pareto"),
    *("skip_last_task", "folds", *Protocol.__dataclass_fields__),
)


@public_call()
def load(path: PathLike = "runs", *, method: Any = None, harmless_edit: bool = False) -> Any:
    """Opens a results folder, or a model's file.

    Args:
        path: what `out` or `save` was given.
        method: for a model of a user's method, where that is. It is needed unless you have run that very code.
        harmless_edit: vouches that edits of that code change no prediction.

    Raises:
        InputError: if it is neither.
    """
    path = as_path(path, "path")
    if path.is_file():
        from czsl.api.model import Model
        from czsl.training import model

        return Model(model.Model.load(path, None if method is None else Method.of(method), harmless_edit))
    if not path.is_dir():
        raise InputError(f"There is no results folder or model at {path}.")
    if method is not None:
        raise InputError("method is for a model's file. To choose a study, use czsl.load(folder).study(method=...).")
    return Results(path)


class Results(Shown):
    """Its filters are the keywords of `czsl.search` that say what was searched, and `study`: an id or a name."""

    def __init__(self, out: Path) -> None:
        self.out = out

    @property
    def studies(self) -> "pandas.DataFrame":
        """A row for each study."""
        import pandas

        return pandas.DataFrame(self.listing())

    @property
    @public_call()
    def runs(self) -> "pandas.DataFrame":
        """A row for each stored run: trials, the runs of confirmations, and those of `train`."""
        import pandas

        rows = {(run, result.offset): _run_row(run, result) for run, result in self._results()}
        return pandas.DataFrame([*rows.values()])

    @public_call()
    def study(self, study: str | None = None, **filters: Any) -> Study:
        """The one study that matches. A quick search is passed over for a full one on the same terms."""
        chosen = _filter({"study": study, **filters})
        found = matching_studies(self.out, chosen, finished=False)
        return Study(only_study(without_outranked([each for each in found if each.leaders()] or found)))

    @public_call()
    def experiment(self, name: str) -> Comparison:
        """The comparison, sweep or experiment with that id, or the latest of that name."""
        if not (found := self._experiments(name)):
            raise InputError(f"{self.out} holds no experiment '{name}'. `czsl list` shows what it has.")
        return Comparison(max(found, key=lambda each: each.made))

    @public_call()
    def report(
        self, to: PathLike | None = None, *, metrics: Sequence[str] | None = None, force: bool = False, **filters: Any
    ) -> Path:
        """Writes the tables and figures of all that matches into the folder `to`, and returns the page."""
        from czsl.report.entries import collect

        chosen, shown = _filter(filters), measures(metrics) if metrics else None
        experiments = [each for each in stored_experiments(self.out) if chosen.matches_experiment(each)]
        if experiments and "study" in chosen.wanted:
            experiments = [max(experiments, key=lambda each: each.made)]
        studies = [study for study in stored_studies(self.out) if chosen.matches(study) and study.leaders()]
        if "study" not in chosen.wanted:  # their comparison stands for them
            studies = [study for study in studies if not study.repeat or study.confirmation()]
        trained = [each for each in trained_runs(self.out) if chosen.matches_run(each.result.recipe)]
        if not (entries := collect(studies, trained)) and not experiments:
            if chosen:
                matching_studies(self.out, chosen)  # which says what there is instead
            raise InputError(f"{self.out} holds no result. Run `czsl search` first, or point --out at its results.")
        from czsl.report.page import write_report

        folder = self.out / "report" if to is None else as_path(to, "to")
        unlisted = to is None and not (folder / ".czsl-report.json").exists()  # release 0.1 kept no list of its files
        return write_report(entries, studies, experiments, folder, shown, truth("force", force) or unlisted)

    def named(self, name: str) -> "StoredStudy | Experiment":
        """The study or the experiment with that id or name."""
        if self._experiments(name) and not any(map(_filter({"study": name}).matches, stored_studies(self.out))):
            return self.experiment(name).record
        return self.study(name).record

    @public_call()
    def remove(self, study: str) -> None:
        """Deletes that study or experiment, the runs that nothing else refers to, and its records in MLflow."""
        record = self.named(study)
        with locked(record.folder):
            doomed = self._runs_of_only(record)
            if database.server_uri() or (self.out / "mlflow.db").exists():
                with Mirror(self.out) as mirror:
                    mirror.forget(record)
            shutil.rmtree(record.folder)
        for run in doomed:
            Store(self.out).remove(run)

    @public_call()
    def finished(self, **filters: Any) -> list[Study]:
        """Those that match and have a best configuration."""
        return [*map(Study, without_outranked(matching_studies(self.out, _filter(filters))))]

    def only_finished(self, **filters: Any) -> Study:
        return Study(only_study([study.record for study in self.finished(**filters)]))

    def export(self, to: Path, every: bool, memory_budget: int | None, force: bool, **filters: Any) -> dict[Path, Best]:
        """Into the file or the folder `to`."""
        studies = self.finished(**filters) if every else [self.only_finished(**filters)]
        sizes, places = Counter(study.record.plan.family for study in studies), {}
        for study in studies:
            family = study.record.plan.family
            name = family if sizes[family] == 1 else study.record.folder.name
            check_replaceable(path := to / f"{name}.yaml" if every or to.is_dir() else to, "config", force)
            places[path] = study
        return {path: study.export(path, memory_budget=memory_budget, force=force) for path, study in places.items()}

    def ui(self, port: int) -> Ui:
        return Ui(self.out, port)

    def output(self, run: str) -> str:
        """What the run with that digest printed."""
        store = Store(self.out)
        if not run.isalnum() or not (store.output_path(run).exists() or store.path(run).exists()):
            raise InputError(f"{self.out} holds no run '{run}'.")
        return store.output(run)

    @public_call()
    def listing(self) -> list[dict[str, Any]]:
        rows = []
        for study in stored_studies(self.out):
            plan, best = study.plan, study.best()
            row = {"id": study.id, "name": study.name, "study": study.folder.name, "dataset": plan.source.dataset}
            row |= {"method": plan.method.name, "space": plan.space_name, "objective": plan.objective}
            outcome = {"best": best and best.value, "marks": best.marks if best else [], "description": plan.describe()}
            rows.append({**row, "trials": sum(study.counts().values()), **study.counts(), **outcome})
        return rows

    def experiment_listing(self) -> list[dict[str, Any]]:
        return [
            {"id": each.id, "name": each.name, "title": each.title, "cells": len(each.cells), "runs": len(each.runs())}
            for each in stored_experiments(self.out)
        ]

    def parts(self) -> list[Table | str]:
        studies, trained = stored_studies(self.out), len([*trained_runs(self.out)])
        experiments = [[*map(str, row.values())] for row in self.experiment_listing()]
        tables = [
            summaries.studies_table(studies),
            Table("", "", ["id", "name", "experiment", "cells", "runs"], experiments),
        ]
        counts = ["1 study" if len(studies) == 1 else f"{len(studies)} studies"]
        if experiments:
            counts.append(counted(len(experiments), "experiment"))
        line = f"{self.out} holds {', '.join(counts)}, and {counted(trained, 'run')} of `czsl train`."
        return [*(table for table in tables if table.rows), line]

    def _runs_of_only(self, record: "StoredStudy | Experiment") -> set[str]:
        """None while another record is damaged, since it may need any of them."""
        studies, experiments, trained = (
            stored_studies(self.out),
            stored_experiments(self.out),
            [*trained_runs(self.out)],
        )
        read = {
            record.folder,
            *(each.folder for each in studies if each.intact),
            *(each.folder for each in experiments),
        }
        stored = {path.parent for kind in ("studies/*/*.*", "experiments/*/*.json") for path in self.out.glob(kind)}
        if unread := (stored - read) | ({*self.out.glob("train/[!.]*.json")} - {each.path for each in trained}):
            log.warning("Its runs are kept, since %s cannot be read, and may share them.", min(unread))
            return set()
        others: list[StoredStudy | Experiment] = [*studies, *experiments]
        kept = {run for other in others if other.folder != record.folder for run in other.runs()}
        return record.runs() - kept - {run for each in trained for run in each.runs}

    def _experiments(self, name: str) -> list[Experiment]:
        found = stored_experiments(self.out)
        return [each for each in found if canonical(name) in map(canonical, (each.id, each.name, each.folder.name))]

    def _results(self) -> Iterator[tuple[str, Result]]:
        """Format 1 stored a trial only in its journal, and a run of `train` only in its record."""
        trials = (trial for study in stored_studies(self.out) for trial in study.leaders())
        for result in (*(trial.outcome for trial in trials), *(each.result for each in trained_runs(self.out))):
            yield result.recipe.digest(result.stage, result.device), result
        yield from Store(self.out).all()


def _filter(filters: Mapping[str, Any]) -> Filter:
    keywords = Keywords(filters)
    wanted, fixed = keywords.take(*FILTERS), keywords.fixed()
    keywords.take("data_root")  # so that a search's own flags can be repeated
    keywords.finish()
    if "method" in wanted:
        wanted["method"] = [getattr(each, "__qualname__", each) for each in as_list(wanted["method"])]
    if "dataset" in wanted:
        wanted["dataset"] = [getattr(each, "name", each) for each in as_list(wanted["dataset"])]
    return Filter(wanted, fixed)


def _run_row(run: str, result: Result) -> dict[str, Any]:
    recipe = result.recipe
    row = {
        "run": run,
        "dataset": recipe.data.dataset,
        "method": recipe.method.name,
        "on": result.stage,
        "seed": recipe.seed,
    }
    facts = {
        "seconds": result.seconds,
        "memory": result.memory,
        "parameters": result.parameters,
        "device": result.device,
        "marks": ", ".join(result.marks),
    }
    return {
        **row,
        **result.metrics,
        **facts,
        **asdict(recipe.protocol),
        "code": recipe.method.code,
        "params": dict(recipe.params),
    }
