"""Copies a study to MLflow: a parent run for the search, and a child run for each trial.

A `Tracker` first finds the runs that MLflow already has for the study. Each update then compares the journal with those
runs, and logs only the difference. At the end, the parent run gets the best configuration and the tag `copied`. That
tag holds the study's stamp, so that a later command can see whether the copy is up to date.
"""

import logging
import os
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from czsl.errors import InputError
from czsl.files import FORMAT
from czsl.hashing import digest
from czsl.labels import assignments
from czsl.storage.confirmation import StoredConfirmation
from czsl.storage.journal import ENDED, Trial
from czsl.storage.live import read_live
from czsl.storage.opening import is_running
from czsl.storage.runs import Store, read_run
from czsl.storage.study import StoredBest, StoredStudy
from czsl.tracking import database, registry
from czsl.tracking.records import NOTE, Records, as_text, curves_of, milliseconds, scores_of
from czsl.tracking.views import links_to_trials
from czsl.training.config_file import config_text
from czsl.upgrade import wrong_transfer_metrics

log = logging.getLogger(__name__)

# MLflow has no status for a pruned run, so the `state` tag tells a pruned run from an interrupted run.
STATUSES = {"complete": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


class Tracker:
    """Copies one study to MLflow. It adds only what MLflow lacks, so it can take over at any point."""

    def __init__(self, records: Records, study: StoredStudy) -> None:
        self.records = records
        self.client = records.client
        self.study = study
        self.spec = study.spec
        parent = self._find_or_create_parent()
        self.parent = parent.info.run_id
        self.experiment = parent.info.experiment_id
        self.status = parent.info.status
        self.children: dict[int, tuple[str, str | None]] = {}  # each trial's run id, and the state that MLflow has
        self.steps: dict[int, dict[str, int]] = {}  # for each running trial, the last logged step of each curve
        self.progress: dict[str, float] = {}
        trials = {trial.number: trial for trial in study.journal.trials()}
        for run in records.search([self.experiment], f"tags.mlflow.parentRunId = '{self.parent}'"):
            if "trial" in run.data.tags:
                number = int(run.data.tags["trial"])
                self._adopt(run, trials.get(number))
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
            _, logged_state = self.children.get(trial.number, (None, None))
            if trial.state == "running" or trial.state != logged_state:
                self._log_trial(trial)
        progress: dict[str, float] = {"trials_done": sum(trial.state in ENDED for trial in trials)}
        scores = [self.study.score(trial) for trial in trials if trial.state == "complete"]
        if scores:
            progress[f"best_so_far_val_{self.spec.objective}"] = max(scores)
        if progress != self.progress:
            step = int(progress["trials_done"])
            metrics = {name: [(step, value)] for name, value in progress.items()}
            self.records.log(self.parent, metrics=metrics)
            self.progress = progress

    def finish(self, status: str | None) -> None:
        """Ends the parent run at the time of its last trial. With no status, a run that has ended keeps its status."""
        self.update(ended=not is_running(self.study.folder))
        counts = {f"trials_{state}": count for state, count in self.study.counts().items()}
        if best := self.study.best():
            self._log_best(best)
        figures = self.study.folder / "figures"
        if figures.is_dir():
            self.client.log_artifacts(self.parent, str(figures), "figures")
        if status or self.status == "RUNNING":
            status = status or "FINISHED"
            if status == "FINISHED" and not best:
                status = "FAILED"
            end_times = [trial.ended for trial in self.study.journal.trials() if trial.ended]
            ended = max(end_times, default=None)
            self.client.set_terminated(self.parent, status, milliseconds(ended))
        tags = {**self.study.provenance, "copied": stamp(self.study)}
        self.records.log(self.parent, metrics=counts, tags=tags)

    def _find_or_create_parent(self) -> Run:
        """Returns the parent run. An existing run stays in the MLflow experiment in which it began."""
        user_named_experiment = "MLFLOW_EXPERIMENT_NAME" in os.environ
        dataset = self.spec.source.label
        for run in self.records.tagged("search", self.study.token):
            experiment = self.client.get_experiment(run.info.experiment_id)
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(experiment.experiment_id)
                run = self.client.get_run(run.info.run_id)
            if run.info.lifecycle_stage == "active":
                if user_named_experiment and experiment.name != database.experiment_name(""):
                    log.warning("This study began in the MLflow experiment '%s', and stays there.", experiment.name)
                elif not user_named_experiment and experiment.name == database.experiment_name(dataset):
                    self.records.experiment(dataset)  # this call brings the experiment's description up to date
                return run
        start_times = [trial.started for trial in self.study.journal.trials() if trial.started]
        started = min(start_times, default=None)
        tags = {**self._tags(), "kind": "search", "search": self.study.token, "outcome": "not yet tested"}
        tags[NOTE] = as_text(self.spec.describe())
        experiment_id = self.records.experiment(dataset)
        run_id = self.records.create_run(experiment_id, self._name(), tags, self.spec.source, started)
        return self.client.get_run(run_id)

    def _name(self) -> str:
        name = self.study.name or f"{self.spec.label} {self.study.id}"
        return f"{name} (quick)" if self.spec.quick else name

    def _adopt(self, run: Run, trial: Trial | None) -> None:
        """Takes over a child run that MLflow already has. `trial` is the journal's trial with the same number."""
        run_id = run.info.run_id
        is_active = run.info.lifecycle_stage == "active"
        if not trial or _has_other_params(run, trial):
            # The journal was damaged, and has lost the trial that this run copied.
            if is_active:
                self.client.delete_run(run_id)
            return
        logged_state = run.data.tags.get("state")
        self.children[trial.number] = run_id, logged_state
        if logged_state == "running":
            histories = {name: self.client.get_metric_history(run_id, name) for name in run.data.metrics}
            self.steps[trial.number] = {name: max(point.step for point in points) for name, points in histories.items()}
        wrong = wrong_transfer_metrics(run.data.metrics, trial.result.metrics) if trial.result else {}
        if wrong and is_active:
            self.records.log(run_id, metrics=wrong)

    def _tags(self) -> dict[str, Any]:
        spec = self.spec
        source = spec.source
        return {
            **self.study.provenance,
            "study": self.study.folder.name,
            "method": spec.method.name,
            "dataset": source.label,
            "fingerprint": source.fingerprint,
            "protocol": spec.protocol.tag,
            "quick": str(spec.quick).lower(),
            "objective": spec.objective,
        }

    def _log_trial(self, trial: Trial) -> None:
        if trial.state == "running" and not trial.run:
            return  # its parameters are still being written
        run = self._find_or_create_child(trial)
        _, logged_state = self.children[trial.number]
        live = read_live(self.study.folder, trial.number)
        last_steps = self.steps.setdefault(trial.number, {})
        tags = {"error": trial.failure.message[:4000]} if trial.failure else {}
        result = trial.result
        if result:
            live = {"curves": result.curves, "logs": {}}
            with suppress(InputError):  # only a finished run is stored
                path = Store(self.study.out).path(trial.run or "")
                live["logs"] = read_run(path, whole=False).logs
            tags["marks"] = ", ".join(result.marks)
        new_curves = {}
        for name, points in curves_of(**live).items():
            last_step = last_steps.get(name, 0)
            new_points = [(step, value) for step, value in points if step > last_step]
            if new_points:
                new_curves[name] = new_points
        if trial.state == logged_state and not new_curves:
            return
        if trial.state != "running":
            self.client.set_terminated(run, STATUSES[trial.state], milliseconds(trial.ended))
        scores = scores_of(result) if result and trial.state == "complete" else {}
        self.records.log(
            run,
            params={**self.spec.fixed, **trial.params},
            metrics={**new_curves, **scores},
            tags={**tags, "state": trial.state},
        )
        self.children[trial.number] = run, trial.state
        for name, new_points in new_curves.items():
            last_steps[name] = new_points[-1][0]
        if trial.state != "running":
            del self.steps[trial.number]

    def _find_or_create_child(self, trial: Trial) -> str:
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
        spec = self.spec
        default = self.study.default_trial()
        space = {f"space.{name}": dimension for name, dimension in spec.space.items()}
        params = {**spec.protocol.to_dict(), **space}
        metrics = {f"best_val_{spec.objective}": best.value}
        if default:
            metrics[f"default_val_{spec.objective}"] = self.study.score(default)
        tags: dict[str, Any] = {f"best.{name}": value for name, value in best.params.items()}
        tags["best_trial"] = best.trial
        tags["best_config"] = config_text(best.config)
        tags["marks"] = ", ".join(best.result.marks)
        tags["outcome"] = best.outcome
        tags |= self._description_tags(best)
        if best.confirmation:
            metrics |= _confirmation_metrics(best.confirmation, spec.objective)
            tags["verdict"] = best.verdict
        self.records.log(self.parent, params, metrics, tags)
        self.client.log_text(self.parent, config_text(best.config), "best/config.yaml")
        try:
            registry.register(self.client, self.parent, best, self.study)
        except InputError as error:
            log.warning("MLflow has the runs and the best config, but its model registry did not take it. %s", error)
        except MlflowException as error:  # many servers have no registry, or let few people write to it
            reason = database.without_secrets(str(error)).partition("\n")[0][:150]
            log.warning("MLflow has the runs and the best config, but its model registry did not take it (%s).", reason)

    def _description_tags(self, best: StoredBest) -> dict[str, str]:
        """Returns the tags that show the study's summary as the run's description.

        A description that the user has rewritten is kept. To notice a rewrite, the tag `described` holds the digest of
        the description that czsl last wrote.
        """
        tags = self.client.get_run(self.parent).data.tags
        about_study = self.spec.describe()
        current = tags.get(NOTE, about_study)
        is_first_description = current in (about_study, as_text(about_study))
        if not is_first_description and tags.get("described") != digest(current):
            return {}
        lines = [best.verdict, f"Selected: {assignments(best.params)}."]
        top = self.study.score(self.study.leaders()[0])
        if top != best.value:
            lines.append(
                f"The metric best_so_far, {top:.1f}, is the highest score of any trial, so it includes some luck. "
                f"The metric best_val, {best.value:.1f}, is the score of the trial that did best on fresh seeds."
            )
        lines.append(about_study)
        links = links_to_trials(self.client, self.experiment, self.parent, self.study)
        summary = as_text("\n\n".join(lines))[:2500]
        text = f"{links}\n\n{summary}".strip()  # the links come first, since the UI folds all but the first lines
        return {NOTE: text, "described": digest(text)}


def _has_other_params(run: Run, trial: Trial) -> bool:
    """Whether the run has logged a different value for any of the trial's parameters."""
    logged = run.data.params
    return any(name in logged and logged[name] != str(value) for name, value in trial.params.items())


def _confirmation_metrics(confirmation: StoredConfirmation, objective: str) -> dict[str, Any]:
    gains = {"gain": confirmation.gain}
    sides = {"test": confirmation.test, "default_test": confirmation.default}
    if calibration := confirmation.calibration:
        gains["gain_from_calibration"] = calibration.gain_from_calibration
        gains["gain_from_tuning"] = calibration.gain_from_tuning
        sides["calibrated_default_test"] = calibration.default
    metrics = {}
    for part, value in asdict(confirmation.expected).items():
        metrics[f"expected_val_{objective}_{part}"] = value
    for name, gain in gains.items():
        for part, value in asdict(gain).items():
            metrics[f"{name}_{part}"] = value
    for side, scores in sides.items():
        for name, statistic in scores.items():
            if statistic:
                metrics[f"{side}_{name}_mean"] = statistic.mean
                metrics[f"{side}_{name}_std"] = statistic.std
    return metrics


def stamp(study: StoredStudy) -> str:
    """Returns a text that changes whenever the study changes."""
    paths = [study.folder / "journal.log", study.folder / "confirmation.json"]
    sizes = [str(path.stat().st_size) for path in paths if path.exists()]
    return " ".join([f"format {FORMAT}", *sizes, f"used {study.used!r}"])
