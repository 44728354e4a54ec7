"""A study's copy in MLflow: a parent run for the search, and a child run for each trial."""

import math
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from mlflow.entities import Run

from czsl.errors import InputError
from czsl.files import FORMAT
from czsl.protocol.metrics import TRANSFER_METRICS
from czsl.studies.journal import Trial
from czsl.studies.store import Store, read_run
from czsl.studies.study import Best, Study
from czsl.tracking import registry
from czsl.tracking.records import Records, curves_of, milliseconds, scores_of
from czsl.training.config_file import config_text

# MLflow has no status for a pruned run, so the `state` tag tells it from an interrupted one.
STATUSES = {"complete": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


class Tracker:
    """It finds out what MLflow already holds and adds the rest, so it can take over at any point."""

    def __init__(self, records: Records, study: Study) -> None:
        self.records, self.client, self.study, self.plan = records, records.client, study, study.plan
        self.experiment = records.experiment(self.plan.source.label)
        self.parent = self._parent()
        self.children: dict[int, tuple[str, str | None]] = {}  # each trial's run, and its state there
        trials = {trial.number: trial for trial in study.journal.trials()}
        for run in records.search([self.experiment], f"tags.mlflow.parentRunId = '{self.parent}'"):
            if "trial" in run.data.tags:
                self._adopt(run, trials.get(int(run.data.tags["trial"])))
        self.client.update_run(self.parent, "RUNNING", self._name())

    def update(self) -> None:
        for trial in self.study.journal.trials():
            if trial.state != self.children.get(trial.number, (None, None))[1]:
                self._log_trial(trial)

    def finish(self, status: str) -> None:
        self.update()
        counts = {f"trials_{state}": count for state, count in self.study.counts().items()}
        if best := self.study.best():
            self._log_best(best)
        if (figures := self.study.folder / "figures").is_dir():
            self.client.log_artifacts(self.parent, str(figures), "figures")
        self.client.set_terminated(self.parent, status if best or status != "FINISHED" else "FAILED")
        self.records.log(self.parent, metrics=counts, tags={"copied": stamp(self.study)})

    def _parent(self) -> str:
        for run in self.records.search([self.experiment], f"tags.search = '{self.study.token}'"):
            if run.info.lifecycle_stage == "active":
                return run.info.run_id
        tags = {**self._tags(), "search": self.study.token, "mlflow.note.content": self.plan.describe()}
        return self.client.create_run(self.experiment, tags=tags, run_name=self._name()).info.run_id

    def _name(self) -> str:
        name = self.study.name or f"{self.plan.label} {self.study.id}"
        return f"{name} (quick)" if self.plan.quick else name

    def _adopt(self, run: Run, trial: Trial | None) -> None:
        if not trial or any(run.data.params.get(name, str(x)) != str(x) for name, x in trial.params.items()):
            if run.info.lifecycle_stage == "active":  # a damaged journal has lost it
                self.client.delete_run(run.info.run_id)
            return
        self.children[trial.number] = run.info.run_id, run.data.tags.get("state")
        wrong = [name for name in TRANSFER_METRICS if trial.result and trial.result.metrics[name] is None]
        wrong = [f"val_{name}" for name in wrong if not math.isnan(run.data.metrics.get(f"val_{name}", math.nan))]
        if wrong and run.info.lifecycle_stage == "active":  # as format 1 logged them. MLflow cannot delete a metric.
            self.records.log(run.info.run_id, metrics=dict.fromkeys(wrong, math.nan))

    def _tags(self) -> dict[str, Any]:
        plan, source = self.plan, self.plan.source
        return {
            "study": self.study.folder.name,
            "method": plan.method.name,
            "dataset": source.label,
            "fingerprint": source.fingerprint,
            "protocol": plan.protocol.describe(),
            "quick": str(plan.quick).lower(),
            "objective": plan.objective,
        }

    def _log_trial(self, trial: Trial) -> None:
        if trial.state == "running" and len(trial.params) < len(self.plan.space):
            return  # the sampler is still at it
        run, params = self._child(trial), {**self.plan.fixed, **trial.params}
        metrics: dict[str, Any] = {}
        tags = {"error": trial.failure.message[:4000]} if trial.failure else {}
        if result := trial.result:
            with suppress(InputError):  # only a finished run is stored
                result = replace(result, logs=read_run(Store(self.study.out).path(trial.run or ""), whole=False).logs)
            metrics |= curves_of(result) | (scores_of(result) if trial.state == "complete" else {})
            tags["marks"] = ", ".join(result.marks)
        if trial.state != "running":
            self.client.set_terminated(run, STATUSES[trial.state], milliseconds(trial.ended))
        self.records.log(run, params, metrics, {**tags, "state": trial.state})
        self.children[trial.number] = run, trial.state

    def _child(self, trial: Trial) -> str:
        if trial.number in self.children:
            run, _ = self.children[trial.number]
            if self.client.get_run(run).info.lifecycle_stage == "deleted":
                self.client.restore_run(run)
            return run
        tags = {**self._tags(), "mlflow.parentRunId": self.parent, "trial": str(trial.number)}
        name = (
            f"trial {trial.number} (default)" if trial.params == self.plan.default_params else f"trial {trial.number}"
        )
        run = self.client.create_run(self.experiment, milliseconds(trial.started), tags, name).info.run_id
        self.children[trial.number] = run, None
        return run

    def _log_best(self, best: Best) -> None:
        plan, confirmation, default = self.plan, best.confirmation, self.study.default_trial()
        params = {**asdict(plan.protocol), **{f"space.{name}": dimension for name, dimension in plan.space.items()}}
        metrics = {f"best_val_{plan.objective}": best.value}
        if default:
            metrics[f"default_val_{plan.objective}"] = self.study.score(default)
        tags: dict[str, Any] = {f"best.{name}": value for name, value in best.params.items()}
        tags |= {"best_trial": best.trial, "best_config": config_text(best.config), "marks": ", ".join(best.marks)}
        if confirmation:
            tags["verdict"] = best.config["result"]["verdict"]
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
        registry.register(self.client, self.parent, best, self.study.id)


def stamp(study: Study) -> str:
    """Changes whenever the study does."""
    files = (study.folder / name for name in ("journal.log", "confirmation.json"))
    return " ".join([f"format {FORMAT}", *(str(path.stat().st_size) for path in files if path.exists())])
