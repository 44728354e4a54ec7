"""Writes an experiment as its file would have it, with every row's values and search space spelt out.

`spec_file.py` reads such a document back. The document is stored with the results, and `czsl export` hands it over.
"""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

from czsl.data.source import Source
from czsl.hpo.space import space_to_dict
from czsl.workflows.experiment.plan import ExperimentPlan, PlannedCell
from czsl.workflows.experiment.spec import OPTIONS, ExperimentSpec, Row


def design_of(plan: ExperimentPlan) -> dict[str, Any]:
    """Returns the `document`, in which a user's method is named by its code, and the `files` of the user's metrics."""
    spec = plan.spec
    document = {
        "name": spec.name,
        "title": spec.title,
        "notes": list(spec.notes),
        "curve": spec.curve,
        "sweep": spec.is_sweep or None,
        **vars(spec.options),
        **spec.run,
        "calibrate": any(planned.cell.chooses_offset for planned in plan.cells),
        "tune_on": spec.tune_on and _data(spec.tune_on)["dataset"],
        "metrics": _metrics(spec),
        **_datasets_and_rows(plan),
    }
    files = {}
    for metric in spec.own_metrics:
        if metric.file:
            files[f"metrics/{metric.name}.py"] = metric.file.read_text(encoding="utf-8")
        files |= {f"metrics/{path}": text for path, text in metric.neighbours().items()}
    document = {key: value for key, value in document.items() if value not in (None, [])}
    return {"document": document, "files": files, "optuna": metadata.version("optuna")}


def _metrics(spec: ExperimentSpec) -> list[str]:
    """A metric that was given as a function has no file, and is left out."""
    own = {metric.name: metric for metric in spec.own_metrics}
    names = []
    for name in spec.metrics:
        if name not in own:
            names.append(name)
        elif own[name].file:
            names.append(f"metrics/{name}.py:{name}")
    return names


def _datasets_and_rows(plan: ExperimentPlan) -> dict[str, Any]:
    """A row that is the same on several datasets is written once."""
    spec = plan.spec
    places = [(column, row) for column in spec.columns for row in spec.rows_of(column)]
    columns: dict[str, dict[str, Any]] = {}
    fingerprints: dict[str, set[str | None]] = {}
    rows: list[dict[str, Any]] = []
    datasets_of_rows: list[list[str]] = []
    for (column, row), planned in zip(places, plan.cells, strict=True):
        if not planned.recipes:
            continue
        title = planned.cell.column
        source = planned.recipes[0].data
        label = column.label or source.dataset
        columns.setdefault(title, {"label": label, **_data(source)})
        columns[title] |= _as_run(spec.options_of(column), planned)
        fingerprints.setdefault(title, set()).add(source.fingerprint)
        entry = _row(row, planned)
        if entry not in rows:
            rows.append(entry)
            datasets_of_rows.append([])
        datasets_of_rows[rows.index(entry)].append(label)
    return {
        "datasets": list(columns.values()),
        "fingerprints": {title: found.pop() for title, found in fingerprints.items() if len(found) == 1},
        "rows": [{**entry, "datasets": labels} for entry, labels in zip(rows, datasets_of_rows, strict=True)],
    }


def _data(source: Source) -> dict[str, str]:
    files = {name: value for name in ("features", "attributes") if (value := getattr(source, name))}
    return {"dataset": source.folder or source.dataset, **files}


def _as_run(options: Mapping[str, Any], planned: PlannedCell) -> dict[str, Any]:
    """A class order is written out, since its file does not go along."""
    written = dict(options)
    if "class_order" in written:
        written["class_order"] = planned.recipes[0].protocol.class_order
    return written


def _row(row: Row, planned: PlannedCell) -> dict[str, Any]:
    method = planned.recipes[0].method
    entry: dict[str, Any] = {}
    if label := row.stem if row.varied else row.label:
        entry["label"] = label
    entry["method"] = method.name if method.bundled else f"{method.name}@{method.code}"
    entry |= _as_run({name: value for name, value in row.settings.options.items() if name not in row.varied}, planned)
    entry["set"] = {name: value for name, value in planned.cell.set.items() if name not in (*OPTIONS, *row.varied)}
    if row.varied:
        entry["vary"] = {name: [value] for name, value in row.varied.items()}
    if planned.study_specs:
        entry["space"] = {}
        for name, line in space_to_dict(planned.study_specs[0].space).items():
            entry["space"][name] = {key: value for key, value in line.items() if value is not None}
    if planned.against:
        entry["against"] = planned.against
    return entry
