"""An experiment as its file would have it, with every row's values and search space written out."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from czsl.data.source import Source
from czsl.hpo.space import space_to_dict
from czsl.workflows.experiment.plan import PlannedCell
from czsl.workflows.experiment.spec import OPTIONS, ExperimentSpec, Row


def design_of(spec: ExperimentSpec, plan: Sequence[PlannedCell]) -> dict[str, Any]:
    """Returns the `document`, in which a user's method is named by its code, and the `files` of the user's metrics."""
    places = [(column, row) for column in spec.columns for row in spec.rows_of(column)]
    columns, rows, fingerprints = dict[str, Any](), list[dict[str, Any]](), dict[str, set[str | None]]()
    labels = {row.label: row.label if row.stem or not row.varied else f"{_stem(row)} {row.label}" for row in spec.rows}
    for (column, row), planned in zip(places, plan, strict=True):
        if not planned.recipes:
            continue
        title, recipe = planned.cell.column, planned.recipes[0]
        options = {**spec.shared.options, **column.settings.options, **spec.from_cli.options}
        columns.setdefault(title, {"label": column.label or recipe.data.dataset, **_data(recipe.data)})
        columns[title] |= _as_run(options, planned)
        fingerprints.setdefault(title, set()).add(recipe.data.fingerprint)
        entry = _row(row, planned) | ({"against": labels[planned.against]} if planned.against else {})
        if not (same := next((each for each in rows if each == {**entry, "datasets": each["datasets"]}), None)):
            rows.append(same := {**entry, "datasets": []})
        same["datasets"].append(columns[title]["label"])
    own = {each.name: each.file for each in spec.own_metrics}
    document = {
        **{"name": spec.name, "title": spec.title, "notes": [*spec.notes], "curve": spec.curve},
        **vars(spec.options),
        **spec.run,
        "calibrate": any(planned.cell.chooses_offset for planned in plan),
        "tune_on": spec.tune_on and _data(spec.tune_on)["dataset"],
        "metrics": [f"metrics/{x}.py:{x}" if x in own else x for x in spec.metrics if own.get(x, True)],
        "datasets": [*columns.values()],
        "fingerprints": {title: found.pop() for title, found in fingerprints.items() if len(found) == 1},
        "rows": rows,
    }
    files = {f"metrics/{name}.py": file.read_text(encoding="utf-8") for name, file in own.items() if file}
    for metric in spec.own_metrics:
        files |= {f"metrics/{path}": text for path, text in metric.neighbours().items()}
    document = {key: value for key, value in document.items() if value not in (None, [])}
    return {"document": document, "files": files, "optuna": metadata.version("optuna")}


def _data(source: Source) -> dict[str, str]:
    files = {name: value for name in ("features", "attributes") if (value := getattr(source, name))}
    return {"dataset": source.folder or source.dataset, **files}


def _as_run(options: Mapping[str, Any], planned: PlannedCell) -> dict[str, Any]:
    """A class order is written out, since its file does not go along."""
    return {**options, **({"class_order": planned.recipes[0].protocol.class_order} if "class_order" in options else {})}


def _stem(row: Row) -> str:
    assert row.method
    return row.stem or row.method.label


def _row(row: Row, planned: PlannedCell) -> dict[str, Any]:
    method = planned.recipes[0].method
    entry: dict[str, Any] = {"label": _stem(row) if row.varied else row.label}
    entry["method"] = method.name if method.bundled else f"{method.name}@{method.code}"
    entry |= _as_run({name: x for name, x in row.settings.options.items() if name not in row.varied}, planned)
    entry["set"] = {name: x for name, x in planned.cell.set.items() if name not in (*OPTIONS, *row.varied)}
    if row.varied:
        entry["vary"] = {name: [value] for name, value in row.varied.items()}
    if planned.study_specs:
        space = space_to_dict(planned.study_specs[0].space)
        entry["space"] = {name: {key: x for key, x in line.items() if x is not None} for name, line in space.items()}
    return entry
