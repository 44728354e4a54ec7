"""A study's copy in MLflow: a parent run for the search, and a child run for each trial."""

import json
import logging
import math
import os
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlencode

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from czsl.errors import InputError
from czsl.files import FORMAT
from czsl.hashing import digest
from czsl.labels import assignments
from czsl.protocol.metrics import TRANSFER_METRICS
from czsl.storage.journal import ENDED, Trial
from czsl.storage.live import read_live
from czsl.storage.opening import is_running
from czsl.storage.runs import Store, read_run
from czsl.storage.study import StoredBest, StoredStudy
from czsl.tracking import database, registry
from czsl.tracking.records import NOTE, Records, as_text, curves_of, milliseconds, scores_of
from czsl.training.config_file import config_text

log = logging.getLogger(__name__)

# MLflow has no status for a pruned run, so the `state` tag tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


class Tracker:
    """Copies one study to MLflow. It adds only what MLflow lacks, so it can take over at any point."""

    def __init__(self, records: Records, study: StoredStudy) -> None:
        self.records, self.client, self.study, self.spec = records, records.client, study, study.spec
        parent = self._parent()
        self.parent, self.experiment, self.status = parent.info.run_id, parent.info.experiment_id, parent.info.status
        self.children: dict[int, tuple[str, str | None]] = {}  # each trial's run, and its state there
        self.steps: dict[int, dict[str, int]] = {}  # the last one logged of each curve of a running trial
        self.progress: dict[str, float] = {}
        trials = {trial.number: trial for trial in study.journal.trials()}
        for run in records.search([self.experiment], f"tags.mlflow.parentRunId = '{self.parent}'"):
            if "trial" in run.data.tags:
                self._adopt(run, trials.get(int(run.data.tags["trial"])))
        if parent.info.run_name != self._name():
            self.client.update_run(self.parent, name=self._name())

    def update(self, ended: bool = False) -> None:
        """Copies what is new. Once the search has `ended`, a trial that is left running was cut off."""
        trials = self.study.journal.trials()
        for trial in trials:
            if ended and trial.state == "running":
                trial = replace(trial, state="interrupted")
            if trial.state == "running" and self.status != "RUNNING" and trial.number not in self.children:
                self.client.update_run(self.parent, "RUNNING")
                self.status = "RUNNING"
            if trial.state == "running" or trial.state != self.children.get(trial.number, (None, None))[1]:
                self._log_trial(trial)
        progress: dict[str, float] = {"trials_done": sum(trial.state in ENDED for trial in trials)}
        if scores := [self.study.score(trial) for trial in trials if trial.state == "complete"]:
            progress[f"best_so_far_val_{self.spec.objective}"] = max(scores)
        if progress != self.progress:
            self.records.log(
                self.parent, metrics={name: [(int(progress["trials_done"]), x)] for name, x in progress.items()}
            )
            self.progress = progress

    def finish(self, status: str | None) -> None:
        """Ends the parent run at the time of its last trial. With no status, the run keeps the one that it has."""
        self.update(ended=not is_running(self.study.folder))
        counts = {f"trials_{state}": count for state, count in self.study.counts().items()}
        if best := self.study.best():
            self._log_best(best)
        if (figures := self.study.folder / "figures").is_dir():
            self.client.log_artifacts(self.parent, str(figures), "figures")
        if status or self.status == "RUNNING":
            status = status or "FINISHED"
            ended = max((trial.ended for trial in self.study.journal.trials() if trial.ended), default=None)
            self.client.set_terminated(
                self.parent, status if best or status != "FINISHED" else "FAILED", milliseconds(ended)
            )
        self.records.log(self.parent, metrics=counts, tags={**self.study.provenance, "copied": stamp(self.study)})

    def _parent(self) -> Run:
        """Finds or makes the parent run. It stays in the experiment in which it began."""
        named = "MLFLOW_EXPERIMENT_NAME" in os.environ
        for run in self.records.tagged("search", self.study.token):
            home = self.client.get_experiment(run.info.experiment_id)
            if home.lifecycle_stage == "deleted":
                self.client.restore_experiment(home.experiment_id)
                run = self.client.get_run(run.info.run_id)
            if run.info.lifecycle_stage == "active":
                if named and home.name != database.experiment_name(""):
                    log.warning("This study began in the MLflow experiment '%s', and stays there.", home.name)
                elif not named and home.name == database.experiment_name(self.spec.source.label):
                    self.records.experiment(self.spec.source.label)  # which describes it
                return run
        started = min((trial.started for trial in self.study.journal.trials() if trial.started), default=None)
        tags = {**self._tags(), "kind": "search", "search": self.study.token, "outcome": "not yet tested"}
        tags[NOTE] = as_text(self.spec.describe())
        home_id = self.records.experiment(self.spec.source.label)
        return self.client.get_run(self.records.create_run(home_id, self._name(), tags, self.spec.source, started))

    def _name(self) -> str:
        name = self.study.name or f"{self.spec.label} {self.study.id}"
        return f"{name} (quick)" if self.spec.quick else name

    def _adopt(self, run: Run, trial: Trial | None) -> None:
        if not trial or any(run.data.params.get(name, str(x)) != str(x) for name, x in trial.params.items()):
            if run.info.lifecycle_stage == "active":  # a damaged journal has lost it
                self.client.delete_run(run.info.run_id)
            return
        self.children[trial.number] = run.info.run_id, run.data.tags.get("state")
        if run.data.tags.get("state") == "running":
            histories = {name: self.client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
            self.steps[trial.number] = {name: max(point.step for point in points) for name, points in histories.items()}
        wrong = [name for name in TRANSFER_METRICS if trial.result and trial.result.metrics[name] is None]
        wrong = [f"val_{name}" for name in wrong if not math.isnan(run.data.metrics.get(f"val_{name}", math.nan))]
        if wrong and run.info.lifecycle_stage == "active":  # as format 1 logged them. MLflow cannot delete a metric.
            self.records.log(run.info.run_id, metrics=dict.fromkeys(wrong, math.nan))

    def _tags(self) -> dict[str, Any]:
        spec, source = self.spec, self.spec.source
        return {
            **self.study.provenance,
            "study": self.study.folder.name,
            "method": spec.method.name,
            "dataset": source.label,
            "fingerprint": source.fingerprint,
            "protocol": spec.protocol.describe(),
            "quick": str(spec.quick).lower(),
            "objective": spec.objective,
        }

    def _log_trial(self, trial: Trial) -> None:
        if trial.state == "running" and not trial.run:
            return  # its parameters are still being written
        run, logged = self._child(trial), self.children[trial.number][1]
        live, steps = read_live(self.study.folder, trial.number), self.steps.setdefault(trial.number, {})
        tags = {"error": trial.failure.message[:4000]} if trial.failure else {}
        if result := trial.result:
            live = {"curves": result.curves, "logs": {}}
            with suppress(InputError):  # only a finished run is stored
                live["logs"] = read_run(Store(self.study.out).path(trial.run or ""), whole=False).logs
            tags["marks"] = ", ".join(result.marks)
        curves = {name: [p for p in points if p[0] > steps.get(name, 0)] for name, points in curves_of(**live).items()}
        curves = {name: points for name, points in curves.items() if points}
        if trial.state == logged and not curves:
            return
        if trial.state != "running":
            self.client.set_terminated(run, STATUSES[trial.state], milliseconds(trial.ended))
        scores = scores_of(result) if result and trial.state == "complete" else {}
        self.records.log(run, {**self.spec.fixed, **trial.params}, {**curves, **scores}, {**tags, "state": trial.state})
        self.children[trial.number] = run, trial.state
        steps |= {name: points[-1][0] for name, points in curves.items()}
        if trial.state != "running":
            del self.steps[trial.number]

    def _child(self, trial: Trial) -> str:
        if trial.number in self.children:
            run, _ = self.children[trial.number]
            if self.client.get_run(run).info.lifecycle_stage == "deleted":
                self.client.restore_run(run)
            return run
        tags = {**self._tags(), "kind": "trial", "mlflow.parentRunId": self.parent, "trial": str(trial.number)}
        name = f"{self.study.name or self.spec.label} trial {trial.number}"
        if trial.params == self.spec.default_params:
            name += " (default)"
        run = self.records.create_run(self.experiment, name, tags, self.spec.source, trial.started)
        self.children[trial.number] = run, None
        return run

    def _log_best(self, best: StoredBest) -> None:
        spec, confirmation, default = self.spec, best.confirmation, self.study.default_trial()
        params = {**spec.protocol.to_dict(), **{f"space.{name}": dimension for name, dimension in spec.space.items()}}
        metrics = {f"best_val_{spec.objective}": best.value}
        if default:
            metrics[f"default_val_{spec.objective}"] = self.study.score(default)
        tags: dict[str, Any] = {f"best.{name}": value for name, value in best.params.items()}
        tags |= {
            "best_trial": best.trial,
            "best_config": config_text(best.config),
            "marks": ", ".join(best.result.marks),
        }
        tags |= {"outcome": best.outcome, **self._description(best)}
        if confirmation:
            metrics |= {f"expected_val_{spec.objective}_{part}": x for part, x in asdict(confirmation.expected).items()}
            tags["verdict"] = best.verdict
            gains, sides = (
                {"gain": confirmation.gain},
                {"test": confirmation.test, "default_test": confirmation.default},
            )
            if parts := confirmation.calibration:
                gains |= {
                    "gain_from_calibration": parts.gain_from_calibration,
                    "gain_from_tuning": parts.gain_from_tuning,
                }
                sides["calibrated_default_test"] = parts.default
            metrics |= {f"{name}_{part}": value for name, gain in gains.items() for part, value in asdict(gain).items()}
            for side, scores in sides.items():
                for name, statistic in scores.items():
                    metrics |= {
                        f"{side}_{name}_{part}": getattr(statistic, part) for part in ("mean", "std") if statistic
                    }
        self.records.log(self.parent, params, metrics, tags)
        self.client.log_text(self.parent, config_text(best.config), "best/config.yaml")
        try:
            registry.register(self.client, self.parent, best, self.study)
        except MlflowException as error:  # many servers have none, or let few people write to it
            reason = database.without_secrets(str(error)).splitlines()[0][:150]
            log.warning("MLflow has the runs and the best config, but its model registry did not take it (%s).", reason)

    def _description(self, best: StoredBest) -> dict[str, str]:
        """Writes the summary as a description, which the UI does not cut off.

        One that the user has rewritten is kept.
        """
        tags, plain = self.client.get_run(self.parent).data.tags, self.spec.describe()
        if tags.get(NOTE, plain) not in (plain, as_text(plain)) and tags.get("described") != digest(tags[NOTE]):
            return {}
        lines, top = [best.verdict, f"Selected: {assignments(best.params)}."], self.study.score(self.study.leaders()[0])
        if top != best.value:
            lines.append(
                f"Two scores are called best. best_so_far, {top:.1f}, is the highest of any trial, so biased upwards. "
                f"best_val, {best.value:.1f}, is that of the configuration that did best on fresh seeds."
            )
        lines.append(plain)
        text = as_text("\n\n".join(lines))[:2500] + self._plot_link()
        return {NOTE: text, "described": digest(text)}

    def _plot_link(self) -> str:
        """Links to a saved view. MLflow's own comparison would show the first metric and fields in the alphabet."""
        metric, key = f"val_{self.spec.objective}", self.study.token[:12]
        section = {"uuid": "czsl", "name": "Hyperparameters", "display": True, "isReordered": False, "columns": 1}
        chart = {"uuid": key, "type": "PARALLEL", "metricSectionId": "czsl", "showAllRuns": True, "isGenerated": False}
        view = {
            "searchFilter": f"tags.`mlflow.parentRunId` = '{self.parent}' AND tags.state = 'complete'",
            "orderByKey": f"metrics.`{metric}`",
            "orderByAsc": False,
            "compareRunSections": [section],
            "compareRunCharts": [{**chart, "selectedParams": [*self.spec.space], "selectedMetrics": [metric]}],
            "runsHiddenMode": "SHOW_ALL",
        }
        try:
            self.client.set_experiment_tag(self.experiment, f"mlflow.sharedViewState.{key}", json.dumps(view))
        except MlflowException:  # a server may let only its owner edit an experiment
            return ""
        query = urlencode({"viewStateShareKey": key, "compareRunsMode": "CHART", "workflowType": "machine_learning"})
        return f"\n\n[Parallel coordinates of its trials](#/experiments/{self.experiment}/runs?{query})"


def stamp(study: StoredStudy) -> str:
    """Changes whenever the study does."""
    files = (study.folder / name for name in ("journal.log", "confirmation.json"))
    return " ".join([f"format {FORMAT}", *(str(path.stat().st_size) for path in files if path.exists())])
