"""Copies a czsl experiment to MLflow: a parent run for each column (a dataset), and a child run for each cell.

The parent run's tag `copied` holds the experiment's stamp, and is written last. A copy with another stamp, or with no
stamp, is out of date or incomplete, so that copy is deleted and made again.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlflow.entities import Run

from czsl import upgrade
from czsl.files import safe_name
from czsl.labels import shown
from czsl.storage.experiment import Cell, Experiment
from czsl.tracking.records import NOTE, OWNER, Records, as_text


def copy_experiment(records: Records, experiment: Experiment) -> None:
    """Copies an experiment to MLflow. An earlier copy is replaced if, for example, a failed cell has since been run."""
    stamp = experiment.stamp()
    copies = list(records.tagged("experiment", experiment.folder.name))
    copies = [run for run in copies if records.is_ours(run) or OWNER not in run.data.tags]
    up_to_date_columns = {run.data.tags["column"] for run in copies if _is_up_to_date(run, experiment, stamp)}
    for run in copies:
        if not records.is_ours(run):
            continue
        has_provenance = experiment.provenance.items() <= run.data.tags.items()
        if run.data.tags["column"] not in up_to_date_columns:
            records.delete_with_children(run)
        elif run.info.lifecycle_stage == "active" and not has_provenance:
            records.log(run.info.run_id, tags=experiment.provenance)
    for column, cells in experiment.columns.items():
        runnable = [cell for cell in cells if not cell.lacks]
        if runnable and column not in up_to_date_columns:
            _copy_column(records, experiment, column, runnable, stamp)


def _is_up_to_date(copy: Run, experiment: Experiment, stamp: str) -> bool:
    copied = copy.data.tags.get("copied")
    return copied == stamp or upgrade.is_current_copy(copied, copy.info.start_time / 1000, experiment)


def _copy_column(records: Records, experiment: Experiment, column: str, cells: Sequence[Cell], stamp: str) -> None:
    sources = (repeat.recipe.data for cell in cells for repeat in cell.repeats)
    data = next(sources, None)
    mlflow_experiment = records.experiment(data.label if data else cells[0].dataset)
    tags = {
        **experiment.provenance,
        "experiment": experiment.folder.name,
        "column": column,
        "kind": "experiment",
        NOTE: _description(experiment, column, cells),
        OWNER: records.owner,
    }
    parent = records.create_run(mlflow_experiment, f"{experiment.name} {experiment.id}", tags, data)
    for cell in cells:
        _copy_cell(records, experiment, cell, mlflow_experiment, parent)
    records.client.set_terminated(parent)
    # Each row is logged as a parameter too. The UI folds a description after a few lines, but shows parameters whole.
    params = {}
    for number, cell in enumerate(cells, start=1):
        label, *results = _row(experiment, cell)
        params[f"{number:02} {safe_name(label)}"] = ", ".join(text for text in results if text)
    records.log(parent, params, tags={"copied": stamp})


def _description(experiment: Experiment, column: str, cells: Sequence[Cell]) -> str:
    """The result, the rows and the notes of one column, in Markdown.

    The rows are a list, since MLflow draws a table without any space between its cells.
    """
    items = []
    for cell in cells:
        label, *results = [" ".join(text.split()) for text in _row(experiment, cell)]
        outcome = "; ".join(text for text in results if text)
        items.append(f"- **{as_text(label)}**: {as_text(outcome)}")
    finding = experiment.finding(column) or ""
    paragraphs = [as_text(finding), "\n".join(items), as_text(f"{experiment.title}, on {column}.")]
    for note in experiment.notes:
        named = _columns_named(note, experiment)
        if column in named or not named:
            paragraphs.append(as_text(note))
    return "\n\n".join(paragraphs).strip()[:4900]


def _columns_named(note: str, experiment: Experiment) -> list[str]:
    """Returns the columns that a note names, as in "Memory is unequal on CUB".

    One title may begin with another, as "CUB 2" begins with "CUB". So the longest title is tried first.
    """
    longest_first = sorted(experiment.columns, key=len, reverse=True)
    any_title = "|".join(re.escape(title) for title in longest_first)
    return re.findall(rf" on ({any_title})(?!\w)", note)


def _row(experiment: Experiment, cell: Cell) -> list[str]:
    """Returns the cell's label, score, difference from its baseline and verdict, as texts."""
    difference = ""
    verdict = ""
    if contrast := cell.contrast:
        interval = "" if contrast.low is None else f" ({contrast.low:+.1f} to {contrast.high:+.1f})"
        difference = f"{contrast.mean:+.1f}{interval} against {contrast.baseline}"
        verdict = contrast.verdict(experiment.objective)
    elif cell.error:
        verdict = "failed"
    elif _is_baseline(experiment, cell):
        verdict = "the baseline"
    statistic = cell.metrics.get(experiment.objective)
    score = f"{experiment.stage} {experiment.objective} {statistic}" if statistic else ""
    return [cell.label, score, difference, verdict]


def _is_baseline(experiment: Experiment, cell: Cell) -> bool:
    return any(each.contrast and each.contrast.baseline == cell.label for each in experiment.columns[cell.column])


def _selected(cell: Cell) -> dict[str, Any]:
    """Returns the hyperparameters that the cell's searches selected.

    The cell's scores are means over all repeats. So a single value is given only if every repeat selected that value.
    """
    selected: dict[str, Any] = {}
    for name in dict.fromkeys(name for repeat in cell.repeats for name in repeat.picked):
        values = [repeat.picked.get(name, "unused") for repeat in cell.repeats]
        if all(value == values[0] for value in values):
            selected[name] = values[0]
        else:
            selected[name] = f"by repeat: {', '.join(map(shown, values))}"[:500]
    return selected


def _copy_cell(records: Records, experiment: Experiment, cell: Cell, mlflow_experiment: str, parent: str) -> None:
    tags = {
        **experiment.provenance,
        "mlflow.parentRunId": parent,
        "method": str(cell.method),
        "selection": cell.selection,
        "row": cell.label,
        "kind": "cell",
    }
    data = cell.repeats[0].recipe.data if cell.repeats else None
    run = records.create_run(mlflow_experiment, cell.label, tags, data)
    metrics: dict[str, Any] = {}
    for name, score in cell.metrics.items():
        if score:
            metrics[f"{experiment.stage}_{name}_mean"] = score.mean
            metrics[f"{experiment.stage}_{name}_std"] = score.std
    if cell.harmonic:
        mean_by_task = np.mean(cell.harmonic, axis=0).tolist()
        metrics["harmonic"] = list(enumerate(mean_by_task, start=1))
    outcome = {"error": cell.error[:4000]} if cell.error else {"marks": ", ".join(cell.marks)}
    if contrast := cell.contrast:
        metrics |= {"difference_mean": contrast.mean, "difference_low": contrast.low, "difference_high": contrast.high}
        outcome["baseline"] = contrast.baseline
        outcome["verdict"] = contrast.verdict(experiment.objective)
    elif _is_baseline(experiment, cell):
        # The baseline gets zeros, since MLflow draws a run that lacks a metric above all other runs.
        metrics |= {"difference_mean": 0.0, "difference_low": 0.0, "difference_high": 0.0}
        outcome["verdict"] = "the baseline"
    records.log(run, params={**cell.set, **_selected(cell)}, metrics=metrics, tags=outcome)
    records.client.set_terminated(run, "FAILED" if cell.error else "FINISHED")
