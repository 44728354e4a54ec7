"""A study's copy in MLflow: an experiment for the dataset, a parent run for the search, a child run for each trial."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from czsl.labels import marks
from czsl.protocol.metrics import METRICS
from czsl.search import registry, store
from czsl.search.journal import Trial
from czsl.search.study import Best, Study

# MLflow has no status for a pruned run, so the `state` tag tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}
BATCH = 500


class Tracker:
    """It finds out what MLflow already holds and adds the rest, so it can take over at any point."""

    def __init__(self, study: Study) -> None:
        self.study, self.plan = study, study.plan
        uri = store.tracking_uri(study.out)
        self.client = MlflowClient(uri, uri)
        self.experiment = self._experiment()
        self.parent = self._parent()
        self.children = {
            int(run.data.tags["trial"]): (run.info.run_id, run.data.tags.get("state"))
            for run in self._search(f"tags.mlflow.parentRunId = '{self.parent}'")
            if "trial" in run.data.tags
        }
        self.client.update_run(self.parent, "RUNNING")

    def update(self) -> None:
        for trial in self.study.journal.trials():
            if trial.state != self.children.get(trial.number, (None, None))[1]:
                self._log_trial(trial)

    def finish(self, status: str) -> None:
        self.update()
        counts = {f"trials_{state}": count for state, count in self.study.counts().items()}
        self._log(self.parent, metrics=counts)
        if best := self.study.best():
            self._log_best(best)
        if (figures := self.study.folder / "figures").is_dir():
            self.client.log_artifacts(self.parent, str(figures), "figures")
        self.client.set_terminated(self.parent, status if best or status != "FINISHED" else "FAILED")

    def _experiment(self) -> str:
        name, root = self.plan.source.label, store.artifact_root(self.study.out)
        if not self.client.get_experiment_by_name(name):
            try:
                self.client.create_experiment(
                    name, root and f"{root}/experiments", {"mlflow.experimentKind": "custom_model_development"}
                )
            except MlflowException:  # another search may have made it just now
                if not self.client.get_experiment_by_name(name):
                    raise
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage == "deleted":  # it would block its name
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _parent(self) -> str:
        plan = self.plan
        for run in self._search(f"tags.search = '{self.study.token}'"):
            if run.info.lifecycle_stage == "active":
                return run.info.run_id
        tags = {**self._tags(), "search": self.study.token, "mlflow.note.content": plan.describe()}
        run = self.client.create_run(
            self.experiment, tags=tags, run_name=f"{plan.label} {plan.id}" + " (quick)" * plan.quick
        )
        return run.info.run_id

    def _tags(self) -> dict[str, Any]:
        plan, source = self.plan, self.plan.source
        return {
            **{"study": plan.name, "method": plan.method, "dataset": source.label, "fingerprint": source.fingerprint},
            **{"protocol": plan.protocol.describe(), "quick": str(plan.quick).lower(), "objective": plan.objective},
        }

    def _log_trial(self, trial: Trial) -> None:
        if trial.state == "running" and len(trial.params) < len(self.plan.space):
            return  # the sampler is still at it
        if trial.number in self.children:
            run, _ = self.children[trial.number]
            if self.client.get_run(run).info.lifecycle_stage == "deleted":
                self.client.restore_run(run)
        else:
            tags = {**self._tags(), "mlflow.parentRunId": self.parent, "trial": str(trial.number)}
            name = f"trial {trial.number}" + " (default)" * (trial.params == self.plan.default_params)
            run = self.client.create_run(self.experiment, _milliseconds(trial.started), tags, name).info.run_id
            self.children[trial.number] = run, None
        result, metrics, tags = trial.result, {}, {}
        if result:
            metrics, tags["marks"] = dict(result["curves"]), ", ".join(marks(result))
        if trial.state == "complete":  # MLflow shows a run's latest value, so a partial one would compete with these
            metrics |= {f"val_{name}": result[name] for name in METRICS}
            metrics |= {name: result[name] for name in ("seconds", "memory")}
            metrics["seen_offset"] = result["config"]["params"]["seen_offset"]
        if trial.error:
            tags["error"] = trial.error[:4000]
        params = {**self.plan.fixed, **trial.params}
        if trial.state == "running":
            self._log(run, params, tags={"state": trial.state})
        else:
            self.client.set_terminated(run, STATUSES[trial.state], _milliseconds(trial.ended))
            self._log(run, params, metrics, {**tags, "state": trial.state})
        self.children[trial.number] = run, trial.state

    def _log_best(self, best: Best) -> None:
        plan, confirmation, default = self.plan, best.confirmation, self.study.default_trial()
        params = {**asdict(plan.protocol), **{f"space.{name}": dimension for name, dimension in plan.space.items()}}
        metrics = {f"best_val_{plan.objective}": best.value}
        if default:
            metrics[f"default_val_{plan.objective}"] = default.result[plan.objective]
        tags = {f"best.{name}": value for name, value in best.params.items()}
        tags |= {"best_trial": best.trial, "best_config": best.to_yaml(), "marks": ", ".join(best.marks)}
        if confirmation:
            tags["verdict"] = confirmation["verdict"]
            metrics |= {f"gain_{part}": value for part, value in confirmation["gain"].items()}
            for side, prefix in (("test", "test"), ("default", "default_test")):
                for name, statistic in confirmation[side].items():
                    metrics |= {f"{prefix}_{name}_{part}": statistic[part] for part in ("mean", "std") if statistic}
        self._log(self.parent, params, metrics, tags)
        registry.register(self.client, self.parent, best)

    def _log(
        self, run: str, params: Mapping[str, Any] = {}, metrics: Mapping[str, Any] = {}, tags: Mapping[str, Any] = {}
    ) -> None:
        """A list is a curve by task. The tags go last, since `state` marks a run as copied."""
        now = _milliseconds(None)
        points = [
            Metric(name, point, now, step)
            for name, value in metrics.items()
            for step, point in (enumerate(value, start=1) if isinstance(value, list) else [(0, value)])
            if point is not None
        ]
        while len(points) > BATCH:
            self.client.log_batch(run, points[:BATCH])
            points = points[BATCH:]
        self.client.log_batch(
            run, points, [Param(k, str(v)) for k, v in params.items()], [RunTag(k, str(v)) for k, v in tags.items()]
        )

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment], condition, ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _milliseconds(moment: datetime | None) -> int:
    return int(1000 * (moment.timestamp() if moment else time.time()))
