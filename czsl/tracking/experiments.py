"""An experiment's copy in MLflow: on each dataset a parent run, and a child run for each cell."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from czsl.files import safe_name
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
        elif run.info.lifecycle_stage == "active" and not experiment.provenance.items() <= run.data.tags.items():
            records.log(run.info.run_id, tags=experiment.provenance)
    for column, cells in experiment.columns.items():
        if column in current or not (cells := [cell for cell in cells if not cell.lacks]):
            continue
        data = next((repeat.recipe.data for cell in cells for repeat in cell.repeats), None)
        home = records.experiment(data.label if data else cells[0].dataset)
        tags = {**experiment.provenance, "experiment": experiment.folder.name, "column": column, "kind": "experiment"}
        tags |= {NOTE: _description(experiment, column, cells), OWNER: records.owner}
        parent = records.create_run(home, f"{experiment.name} {experiment.id}", tags, data)
        for cell in cells:
            _copy_cell(records, experiment, cell, home, parent)
        records.client.set_terminated(parent)
        # The UI folds a description after a few lines, and shows parameters whole.
        shown = {
            f"{n:02} {safe_name(cell.label)}": ", ".join(filter(None, _row(experiment, cell)[1:]))
            for n, cell in enumerate(cells, 1)
        }
        records.log(parent, shown, tags={"copied": content})


def _description(experiment: Experiment, column: str, cells: Sequence[Cell]) -> str:
    """The result, the table and the notes of one column, in Markdown."""
    rows = [["Row", f"{experiment.stage} {experiment.objective}", "Difference", "Verdict"], ["---"] * 4]
    rows += [[as_text(" ".join(text.split())) for text in _row(experiment, cell)] for cell in cells]
    others = [f" on {other}" for other in experiment.columns if other != column]
    notes = [note for note in experiment.notes if f" on {column}" in note or not any(x in note for x in others)]
    parts = [as_text(experiment.finding(column) or ""), "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join([*parts, *map(as_text, [f"{experiment.title}, on {column}.", *notes])]).strip()[:4900]


def _row(experiment: Experiment, cell: Cell) -> list[str]:
    difference, verdict = "", "failed" if cell.error else "the baseline" if _is_baseline(experiment, cell) else ""
    if each := cell.contrast:
        interval = "" if each.low is None else f" ({each.low:+.1f} to {each.high:+.1f})"
        difference, verdict = f"{each.mean:+.1f}{interval} against {each.baseline}", each.verdict(experiment.objective)
    return [cell.label, str(cell.metrics.get(experiment.objective) or ""), difference, verdict]


def _is_baseline(experiment: Experiment, cell: Cell) -> bool:
    return any(each.contrast and each.contrast.baseline == cell.label for each in experiment.columns[cell.column])


def _copy_cell(records: Records, experiment: Experiment, cell: Cell, home: str, parent: str) -> None:
    tags = {
        **experiment.provenance,
        "mlflow.parentRunId": parent,
        "method": str(cell.method),
        "selection": cell.selection,
        "row": cell.label,
        "kind": "cell",
    }
    run = records.create_run(home, cell.label, tags, cell.repeats[0].recipe.data if cell.repeats else None)
    metrics: dict[str, Any] = {}
    for name, found in cell.metrics.items():
        if found:
            metrics |= {f"{experiment.stage}_{name}_mean": found.mean, f"{experiment.stage}_{name}_std": found.std}
    if cell.harmonic:
        metrics["harmonic"] = list(enumerate(np.mean(cell.harmonic, axis=0).tolist(), start=1))
    outcome = {"error": cell.error[:4000]} if cell.error else {"marks": ", ".join(cell.marks)}
    if contrast := cell.contrast:
        metrics |= {f"difference_{part}": asdict(contrast)[part] for part in ("mean", "low", "high")}
        outcome |= {"baseline": contrast.baseline, "verdict": contrast.verdict(experiment.objective)}
    elif _is_baseline(experiment, cell):  # MLflow draws a run that lacks a metric above all others
        metrics |= {f"difference_{part}": 0.0 for part in ("mean", "low", "high")}
        outcome["verdict"] = "the baseline"
    records.log(run, {**cell.set, **cell.best_params}, metrics, outcome)
    records.client.set_terminated(run, "FAILED" if cell.error else "FINISHED")
