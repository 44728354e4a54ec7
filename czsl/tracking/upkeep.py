"""Keeps MLflow in line with a whole results folder: copies what MLflow lacks, and deletes what was removed."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from czsl.errors import InputError
from czsl.storage.experiment import stored_experiments
from czsl.storage.opening import is_running
from czsl.storage.runs import Store, read_run
from czsl.storage.study import StoredStudy, stored_studies
from czsl.storage.trained import Trained, trained_runs
from czsl.tracking import registry
from czsl.tracking.experiments import copy_experiment
from czsl.tracking.records import OWNER, Records, curves_of, scores_of
from czsl.tracking.tracker import Tracker, stamp

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 15
PROGRESS_SECONDS = 10


def catch_up(records: Records, out: Path) -> None:
    """Copies all that MLflow lacks. What a user deleted in the UI stays deleted."""
    parents = {run.data.tags["search"]: run for run in records.tagged("search")}
    for study in _with_progress(stored_studies(out)):
        parent = parents.get(study.token)
        if parent and parent.info.lifecycle_stage == "deleted":
            continue
        if parent and parent.data.tags.get("copied") == stamp(study):
            continue
        if is_running(study.folder):  # the running search has its own MLflow process, which copies the study
            if not parent:
                _await_parent(records, study.token)
            continue
        cut_off = any(trial.state == "running" for trial in study.journal.trials())
        best = study.best()
        tested_since = best is not None and best.standing == "confirmed"
        Tracker(records, study).finish("KILLED" if cut_off and not tested_since else "FINISHED")
    for experiment in stored_experiments(out):
        copy_experiment(records, experiment)
    copied = {
        run.data.tags["trained"]
        for run in records.tagged("trained")
        if records.is_ours(run) or OWNER not in run.data.tags
    }
    for trained in trained_runs(out):
        if trained.path.stem not in copied:
            _log_trained(records, trained)


def _with_progress(studies: Sequence[StoredStudy]) -> Iterator[StoredStudy]:
    reported_at = time.monotonic()
    for number, study in enumerate(studies):
        if time.monotonic() - reported_at > PROGRESS_SECONDS:
            log.info("Copying to MLflow: %d of %d studies are done.", number, len(studies))
            reported_at = time.monotonic()
        yield study


def forget_study(records: Records, token: str, family: str) -> None:
    parents = list(records.tagged("search", token))
    for parent in parents:
        records.delete_with_children(parent)
    parent_ids = [parent.info.run_id for parent in parents]
    try:
        registry.check_aliases(records.client, family)
    except InputError:  # such a registry has never taken the study's configs
        return
    registry.unregister(records.client, family, token, parent_ids)


def forget_experiment(records: Records, name: str) -> None:
    parents = [run for run in records.tagged("experiment", name) if records.is_ours(run)]
    for parent in parents:
        if parent.info.lifecycle_stage == "active":
            # Overwrite the stamp, so that the experiment is copied again if it is run again.
            records.log(parent.info.run_id, tags={"copied": "removed"})
            records.delete_with_children(parent)


def _await_parent(records: Records, token: str) -> None:
    """Waits until a running search has made its parent run, so that the UI can link to the run.

    This process cannot make the run, since only the search knows the name of its MLflow experiment.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not any(records.tagged("search", token)) and time.monotonic() < deadline:
        time.sleep(0.5)


def _log_trained(records: Records, trained: Trained) -> None:
    result = trained.result
    recipe = result.recipe
    with suppress(InputError, IndexError):  # the stored run cannot be read, or the record names no run
        path = Store(records.out).path(trained.runs[0])
        stored_run = read_run(path, whole=False)
        result = replace(result, logs=stored_run.logs)
    name = f"train {recipe.method.label}, seed {recipe.seed}, on {result.stage}"
    experiment = records.experiment(recipe.data.label)
    run = records.create_run(experiment, name, trained.provenance, recipe.data)
    records.client.set_terminated(run)
    tags = {
        "kind": "train",
        "method": recipe.method.name,
        "protocol": recipe.protocol.tag,
        "marks": ", ".join(result.marks),
        OWNER: records.owner,
        "trained": trained.path.stem,
    }
    params = {**recipe.protocol.to_dict(), **trained.asked, "seed": recipe.seed}
    metrics = curves_of(result.curves, result.logs) | scores_of(result)
    records.log(run, params, metrics, tags)
