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

from czsl import upgrade
from czsl.data.source import Source
from czsl.files import write_text
from czsl.locks import file_lock
from czsl.protocol.metrics import METRICS
from czsl.tracking import database
from czsl.training.result import Logs, Result

BATCH = 500  # the most metric points that one request logs
PAGE = 1000  # how many experiments one request lists
MOST_EXPERIMENTS = 100  # Databricks takes at most this many experiments in one search for runs
OWNER = "results_folder"  # the tag that says which results folder made a run
NOTE = "mlflow.note.content"  # the tag that the UI shows whole, as a description
_EXPERIMENT_DESCRIPTION = (
    'If no runs show, click "Model training" at the top left. '
    "These are czsl's searches and comparisons{}. Open a parent run for its result, or expand it for its trials."
)
Curve = Sequence[tuple[int, float | None]]  # steps and values


class Records:
    def __init__(self, out: Path, progress: Callable[[], None]) -> None:
        """`progress` is called as MLflow answers, to show that the copying is not stuck."""
        self.out = out
        self.progress = progress
        self.client = MlflowClient(database.tracking_uri(out), database.registry_uri(out))

    @functools.cached_property
    def owner(self) -> str:
        """A random id that tells this results folder from a colleague's on the same server, even after a move."""
        path = self.out / ".owner"
        with file_lock(self.out / ".mlflow.lock"):
            if not path.exists():
                write_text(path, uuid.uuid4().hex)
        return path.read_text()

    def is_ours(self, run: Run) -> bool:
        """Whether this folder made the run."""
        owner = upgrade.owner_of_run(run.data.tags.get(OWNER), self.owner, on_server=bool(database.server_uri()))
        return owner == self.owner

    def experiments(self, deleted_too: bool = False) -> dict[str, str]:
        """Returns the id of each MLflow experiment, by name."""
        view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        ids: dict[str, str] = {}
        page_token = None
        while True:
            page = self.client.search_experiments(view, PAGE, page_token=page_token)
            ids |= {each.name: each.experiment_id for each in page if each.name != "Default"}
            page_token = page.token
            if not page_token:
                return ids

    def create_run(
        self, experiment: str, name: str, tags: Mapping[str, Any], data: Source | None, started: datetime | None = None
    ) -> str:
        created = self.client.create_run(experiment, milliseconds(started), dict(tags), name[:200])
        run = created.info.run_id
        if data and data.fingerprint:
            source = json.dumps({"uri": data.folder or data.dataset})
            dataset = Dataset(data.label, data.fingerprint, "local", source)
            self.client.log_inputs(run, [DatasetInput(dataset)])
        return run

    def experiment(self, dataset: str) -> str:
        """Returns the id of a dataset's MLflow experiment. The experiment is created or restored if necessary."""
        client = self.client
        root = database.artifact_root(self.out)
        name = database.experiment_name(dataset)
        if not client.get_experiment_by_name(name):
            tags = {"mlflow.experimentKind": "custom_model_development"}
            artifact_location = f"{root}/experiments" if root else None
            try:
                client.create_experiment(name, artifact_location, tags)
            except MlflowException:  # another search may have made it just now
                if not client.get_experiment_by_name(name):
                    raise
        experiment = client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage == "deleted":  # a deleted experiment blocks its name, so no new one can be made
            client.restore_experiment(experiment.experiment_id)
        description = experiment.tags.get(NOTE)
        if description is None or upgrade.is_outdated_description(description):
            on_dataset = f" on {dataset}" if name == dataset else ""
            client.set_experiment_tag(experiment.experiment_id, NOTE, _EXPERIMENT_DESCRIPTION.format(on_dataset))
        return experiment.experiment_id

    def search(self, experiments: Sequence[str], condition: str) -> Iterator[Run]:
        """Yields the runs of these experiments that meet the condition, including deleted runs."""
        for start in range(0, len(experiments), MOST_EXPERIMENTS):
            experiment_ids = list(experiments[start : start + MOST_EXPERIMENTS])
            page_token = None
            while True:
                page = self.client.search_runs(experiment_ids, condition, ViewType.ALL, page_token=page_token)
                self.progress()
                yield from page
                page_token = page.token
                if not page_token:
                    break

    def tagged(self, key: str, value: str | None = None) -> Iterator[Run]:
        """Finds the runs with a tag, in any experiment. With no value, any value matches."""
        condition = f"tags.{key} LIKE '%'" if value is None else f"tags.{key} = '{value}'"
        experiments = self.experiments(deleted_too=True)
        return self.search(list(experiments.values()), condition)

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
        points = []
        for name, metric in metrics.items():
            curve = metric if isinstance(metric, list) else [(0, metric)]
            for step, value in curve:
                if value is not None:
                    points.append(Metric(_metric_name(name), value, now, step))
        while len(points) > BATCH:
            self.client.log_batch(run, points[:BATCH])
            points = points[BATCH:]
        mlflow_params = [Param(key, str(value)) for key, value in params.items()]
        mlflow_tags = [RunTag(key, str(value)) for key, value in tags.items()]
        self.client.log_batch(run, points, mlflow_params, mlflow_tags)
        self.progress()


def _metric_name(name: str) -> str:
    """Returns a form of the name that MLflow accepts.

    If one name is not a plain path, such as `loss/`, MLflow refuses the whole batch.
    """
    name = re.sub(r"[^\w ./-]", "_", name)
    if posixpath.normpath(name) == name:
        return name
    without_slashes = name.replace("/", "_")
    return without_slashes.replace("log_", "log/", 1)


def curves_of(curves: Mapping[str, Sequence[float]], logs: Logs) -> dict[str, Curve]:
    """Accuracies by task, and what the learner logged by step."""
    all_curves: dict[str, Curve] = {}
    for name, values in curves.items():
        all_curves[name] = list(enumerate(values, start=1))
    for name, points in logs.items():
        all_curves[f"log/{name}"] = [(step, mean) for _, step, mean in points]
    return all_curves


def scores_of(result: Result) -> dict[str, Any]:
    """Returns a complete run's metrics. Do not use this for a partial run: MLflow would rank its latest value."""
    scores = {f"{result.stage}_{name}": result.metrics[name] for name in METRICS}
    return scores | {
        "seconds": result.seconds,
        "stored_features": result.memory,
        "parameters": result.parameters,
        "seen_offset": list(enumerate(result.offset, start=1)) if isinstance(result.offset, tuple) else result.offset,
    }


def as_text(words: str) -> str:
    """Escapes text for a description, which MLflow reads as Markdown."""
    return re.sub(r"[\\`*_\[\]<>#|~$]", r"\\\g<0>", words)


def milliseconds(moment: datetime | None) -> int:
    """Returns a moment as MLflow's timestamp. None means now."""
    seconds = moment.timestamp() if moment else time.time()
    return int(1000 * seconds)
