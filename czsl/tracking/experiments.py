"""An experiment's copy in MLflow: on each dataset a parent run, and a child run for each cell."""

from dataclasses import asdict
from typing import Any

import numpy as np

from czsl.storage.experiment import Cell, Experiment
from czsl.tracking.records import NOTE, OWNER, Records, as_text


def copy_experiment(records: Records, experiment: Experiment) -> None:
    """Copies an experiment to MLflow. It replaces an earlier copy, if a failed cell has since been run."""
    content, copies = experiment.stamp(), [*records.tagged("experiment", experiment.folder.name)]
    copies = [run for run in copies if records.is_ours(run) or OWNER not in run.data.tags]
    current = {run.data.tags["column"] for run in copies if run.data.tags.get("copied") == content}
    for run in filter(records.is_ours, copies):
        if run.data.tags["column"] not in current:
            records.delete_with_children(run)
    for column, cells in experiment.columns.items():
        if column in current or not (cells := [cell for cell in cells if not cell.lacks]):
            continue
        recipes = (repeat.recipe for cell in cells for repeat in cell.repeats)
        home = records.experiment(next((recipe.data.label for recipe in recipes), cells[0].dataset))
        description = as_text("\n\n".join([f"{experiment.title}, on {column}.", *experiment.notes]))
        tags = {"experiment": experiment.folder.name, "column": column, "kind": "experiment", NOTE: description[:4900]}
        tags[OWNER] = records.owner
        parent = records.client.create_run(home, tags=tags, run_name=f"{experiment.name} {experiment.id}").info.run_id
        for cell in cells:
            _copy_cell(records, experiment, cell, home, parent)
        records.client.set_terminated(parent)
        records.log(parent, tags={"copied": content})


def _copy_cell(records: Records, experiment: Experiment, cell: Cell, home: str, parent: str) -> None:
    tags = {
        "mlflow.parentRunId": parent,
        "method": str(cell.method),
        "selection": cell.selection,
        "row": cell.label,
        "kind": "cell",
    }
    run = records.client.create_run(home, tags=tags, run_name=cell.label[:200]).info.run_id
    metrics: dict[str, Any] = {}
    for name, found in cell.metrics.items():
        if found:
            metrics |= {f"{experiment.stage}_{name}_mean": found.mean, f"{experiment.stage}_{name}_std": found.std}
    if cell.harmonic:
        metrics["harmonic"] = list(enumerate(np.mean(cell.harmonic, axis=0).tolist(), start=1))
    outcome = {"error": cell.error[:4000]} if cell.error else {"marks": ", ".join(cell.marks)}
    if contrast := cell.contrast:
        metrics |= {f"difference_{part}": asdict(contrast)[part] for part in ("mean", "low", "high")}
        outcome |= {"baseline": contrast.baseline, "distinguishable": str(contrast.distinguishable).lower()}
        outcome["verdict"] = contrast.verdict(experiment.objective)
    records.log(run, {**cell.set, **cell.best_pick}, metrics, outcome)
    records.client.set_terminated(run, "FAILED" if cell.error else "FINISHED")
