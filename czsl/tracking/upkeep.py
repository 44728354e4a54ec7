"""Bringing MLflow into line with a whole results folder."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from czsl.errors import InputError
from czsl.studies.opening import is_running
from czsl.studies.store import Store, read_run
from czsl.studies.study import stored_studies
from czsl.studies.trained import Trained, trained_runs
from czsl.tracking import registry
from czsl.tracking.records import Records, curves_of, scores_of
from czsl.tracking.tracker import Tracker, stamp


def catch_up(records: Records, out: Path) -> None:
    """What a user deleted in the UI stays deleted."""
    experiments = records.experiments(deleted_too=True).values()
    parents = {run.data.tags["search"]: run for run in records.search([*experiments], "tags.search LIKE '%'")}
    for study in stored_studies(out):
        parent = parents.get(study.token)
        if parent and (parent.info.lifecycle_stage == "deleted" or parent.data.tags.get("copied") == stamp(study)):
            continue
        if is_running(study.folder):  # its own scribe sees to it
            continue
        cut_off = any(trial.state == "running" for trial in study.journal.trials())
        Tracker(records, study).finish("KILLED" if cut_off else "FINISHED")
    copied = {run.data.tags["trained"] for run in records.search([*experiments], "tags.trained LIKE '%'")}
    for trained in trained_runs(out):
        if trained.path.stem not in copied:
            _log_trained(records, trained)


def forget(records: Records, token: str, family: str, study_id: str) -> None:
    experiments = [*records.experiments().values()]
    for parent in [*records.search(experiments, f"tags.search = '{token}'")]:
        for run in [*records.search(experiments, f"tags.mlflow.parentRunId = '{parent.info.run_id}'"), parent]:
            if run.info.lifecycle_stage == "active":
                records.client.delete_run(run.info.run_id)
    registry.unregister(records.client, family, study_id)


def _log_trained(records: Records, trained: Trained) -> None:
    result, recipe = trained.result, trained.result.recipe
    with suppress(InputError, IndexError):
        result = replace(result, logs=read_run(Store(records.out).path(trained.runs[0]), whole=False).logs)
    name = f"train {recipe.method.label}, seed {recipe.seed}, on {result.stage}"
    run = records.client.create_run(records.experiment(recipe.data.label), run_name=name).info.run_id
    records.client.set_terminated(run)
    tags = {"method": recipe.method.name, "protocol": recipe.protocol.describe(), "marks": ", ".join(result.marks)}
    params = {**asdict(recipe.protocol), **trained.asked, "seed": recipe.seed}
    records.log(run, params, curves_of(result) | scores_of(result), {**tags, "trained": trained.path.stem})
