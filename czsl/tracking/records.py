"""MLflow's client, in czsl's terms: an experiment for each dataset, and runs with curves."""

import functools
import json
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from czsl.data.source import Source
from czsl.files import write_text
from czsl.locks import file_lock
from czsl.protocol.metrics import METRICS
from czsl.tracking import database
from czsl.training.result import Logs, Result

BATCH, PAGE = 500, 1000
MOST_EXPERIMENTS = 100  # in one search for runs, on Databricks
OWNER = "results_folder"
NOTE = "mlflow.note.content"  # which the UI shows whole, as a description
_ABOUT = (
    'If no runs show, click "Model training" at the top left. '
    "These are czsl's searches and comparisons{}. Open a parent run for its result, or expand it for its trials."
)
Curve = Sequence[tuple[int, float | None]]  # steps and values


class Records:
    def __init__(self, out: Path, progress: Callable[[], None]) -> None:
        self.out, self.progress, uri = out, progress, database.tracking_uri(out)
        self.client = MlflowClient(uri, uri)

    @functools.cached_property
    def owner(self) -> str:
        """Tells this results folder from a colleague's on the same server, wherever it moves."""
        with file_lock(self.out / ".mlflow.lock"):
            if not (path := self.out / ".owner").exists():
                write_text(path, uuid.uuid4().hex)
        return path.read_text()

    def is_ours(self, run: Run) -> bool:
        """Whether this folder made the run.

        Before format 3 a run names no owner, so it counts only in the folder's database.
        """
        return run.data.tags.get(OWNER, None if database.server_uri() else self.owner) == self.owner

    def experiments(self, deleted_too: bool = False) -> dict[str, str]:
        found, token = dict[str, str](), None
        while True:
            view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
            page = self.client.search_experiments(view, PAGE, page_token=token)
            found |= {each.name: each.experiment_id for each in page if each.name != "Default"}
            if not (token := page.token):
                return found

    def create_run(
        self, experiment: str, name: str, tags: Mapping[str, Any], data: Source | None, started: datetime | None = None
    ) -> str:
        run = self.client.create_run(experiment, milliseconds(started), dict(tags), name[:200]).info.run_id
        if data and data.fingerprint:
            place = json.dumps({"uri": data.folder or data.dataset})
            self.client.log_inputs(run, [DatasetInput(Dataset(data.label, data.fingerprint, "local", place))])
        return run

    def experiment(self, dataset: str) -> str:
        client, root, name = self.client, database.artifact_root(self.out), database.experiment_name(dataset)
        if not client.get_experiment_by_name(name):
            kind = {"mlflow.experimentKind": "custom_model_development"}
            try:
                client.create_experiment(name, root and f"{root}/experiments", kind)
            except MlflowException:  # another search may have made it just now
                if not client.get_experiment_by_name(name):
                    raise
        experiment = client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage == "deleted":  # it would block its name
            client.restore_experiment(experiment.experiment_id)
        if experiment.tags.get(NOTE, "czsl's searches").startswith("czsl's searches"):  # none, or format 2's
            client.set_experiment_tag(
                experiment.experiment_id, NOTE, _ABOUT.format(f" on {dataset}" if name == dataset else "")
            )
        return experiment.experiment_id

    def search(self, experiments: Sequence[str], condition: str) -> Iterator[Run]:
        """Finds runs, deleted ones too."""
        for start in range(0, len(experiments), MOST_EXPERIMENTS):
            some, token = [*experiments[start : start + MOST_EXPERIMENTS]], None
            while True:
                page = self.client.search_runs(some, condition, ViewType.ALL, page_token=token)
                self.progress()
                yield from page
                if not (token := page.token):
                    break

    def tagged(self, key: str, value: str | None = None) -> Iterator[Run]:
        """Finds the runs with a tag, in any experiment. With no value, any value matches."""
        condition = f"tags.{key} LIKE '%'" if value is None else f"tags.{key} = '{value}'"
        return self.search([*self.experiments(deleted_too=True).values()], condition)

    def delete_with_children(self, parent: Run) -> None:
        children = self.search([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
        for run in [*children, parent]:
            if run.info.lifecycle_stage == "active":
                self.client.delete_run(run.info.run_id)

    def log(
        self, run: str, params: Mapping[str, Any] = {}, metrics: Mapping[str, Any] = {}, tags: Mapping[str, Any] = {}
    ) -> None:
        """Logs to a run. A metric is a number, a curve, or None. The tags go last, since they mark a run as copied."""
        now = milliseconds(None)
        points = [
            Metric(_metric_name(name), point, now, step)
            for name, value in metrics.items()
            for step, point in (value if isinstance(value, list) else [(0, value)])
            if point is not None
        ]
        while len(points) > BATCH:
            self.client.log_batch(run, points[:BATCH])
            points = points[BATCH:]
        self.client.log_batch(
            run, points, [Param(k, str(v)) for k, v in params.items()], [RunTag(k, str(v)) for k, v in tags.items()]
        )
        self.progress()


def _metric_name(name: str) -> str:
    """MLflow refuses a name that is not a plain path, such as `loss/`, and with it the whole batch."""
    name = re.sub(r"[^\w ./-]", "_", name)
    return name if posixpath.normpath(name) == name else name.replace("/", "_").replace("log_", "log/", 1)


def curves_of(curves: Mapping[str, Sequence[float]], logs: Logs) -> dict[str, Curve]:
    """Accuracies by task, and what the learner logged by step."""
    by_task: dict[str, Curve] = {name: list(enumerate(values, start=1)) for name, values in curves.items()}
    return by_task | {f"log/{name}": [(step, mean) for _, step, mean in points] for name, points in logs.items()}


def scores_of(result: Result) -> dict[str, Any]:
    """Returns a complete run's metrics. A partial run gets none, since MLflow would rank its latest value."""
    scores = {f"{result.stage}_{name}": result.metrics[name] for name in METRICS}
    return scores | {
        "seconds": result.seconds,
        "stored_features": result.memory,
        "parameters": result.parameters,
        "seen_offset": [*enumerate(result.offset, start=1)] if isinstance(result.offset, tuple) else result.offset,
    }


def as_text(words: str) -> str:
    """Escapes text for a description, which MLflow reads as Markdown."""
    return re.sub(r"[\\`*_\[\]<>#|~$]", r"\\\g<0>", words)


def milliseconds(moment: datetime | None) -> int:
    return int(1000 * (moment.timestamp() if moment else time.time()))
