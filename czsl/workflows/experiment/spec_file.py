"""An experiment as people write it in YAML. `docs/experiments.md` has the format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.data.source import Source
from czsl.errors import InputError, canonical, choose
from czsl.methods.loader.method import Method
from czsl.options import ExperimentOptions, RunOptions
from czsl.storage.experiment import EACH_VARIED, measures
from czsl.storage.opening import check_name
from czsl.workflows.experiment.spec import OPTIONS, Column, ExperimentSpec, Row, Settings
from czsl.yaml_files import as_mapping, read_yaml

_PACKAGE = Path(__file__).parents[2]
BUNDLED = _PACKAGE / "papers" if (_PACKAGE / "papers").is_dir() else _PACKAGE.parent / "experiments"

_TOP = (
    "name",
    "title",
    "paper",
    "notes",
    "metrics",
    "curve",
    "calibrate",
    "sweep",
    "tune_on",
    "against",
    "method",
    "datasets",
    "fingerprints",
    "rows",
    "set",
    *OPTIONS,
    *fields.names(RunOptions),
)
_ROW = ("label", "method", "set", "space", "vary", "datasets", "published", "lacks", "against", *OPTIONS)
_COLUMN = ("label", "dataset", "set", "lacks", *OPTIONS)
_SINGULAR = {"dataset": "datasets", "name": "label"}

Resolve = Callable[[object], Source]  # finds a dataset by what the user calls it


def bundled_experiments() -> dict[str, Path]:
    def by_number(path: Path) -> tuple[str, int]:
        stem, _, number = path.stem.rpartition("-")
        return (stem, int(number)) if number.isdecimal() else (path.stem, 0)

    return {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"), key=by_number)}


def experiment_path(given: str) -> Path:
    if (path := Path(given).expanduser()).is_file():
        return path
    if len(path.parts) > 1 and path.parent.name != "experiments":
        raise InputError(f"There is no experiment file {path}.")
    return bundled_experiments()[choose("experiment", path.name.removesuffix(".yaml"), bundled_experiments())]


def read_spec(path: Path, resolve: Resolve) -> ExperimentSpec:
    document = read_yaml(path)
    try:
        return _spec(_keys(document, (*_TOP, *ExperimentOptions.__dataclass_fields__), "It"), path, resolve)
    except InputError as error:
        raise InputError(f"{path}: {error.marked}") from error


def beside(file: Path, given: str) -> str:
    """Resolves a path from the file's folder, if it exists there."""
    place = given.rpartition(":")[0] if ".py:" in given else given
    is_path = "/" in place or place.endswith((".py", ".yaml", ".yml", ".txt", ".csv", ".tsv"))
    return str(file.absolute().parent / given) if is_path and (file.parent / place).exists() else given


def _spec(top: Mapping[str, Any], path: Path, resolve: Resolve) -> ExperimentSpec:
    def source(name: object) -> Source:
        folder = Path(str(name))
        is_from_another_machine = top.get("fingerprints") and folder.is_absolute() and not folder.is_dir()
        if is_from_another_machine:
            return resolve(folder.name)
        return resolve(beside(path, str(name)))

    options = fields.build(
        ExperimentOptions, {name: top[name] for name in ExperimentOptions.__dataclass_fields__ if name in top}
    )
    metrics, own = measures([beside(path, str(name)) for name in _listed(top.get("metrics")) or ExperimentSpec.metrics])
    columns = [_column(entry, source, path) for entry in _listed(top.get("datasets"))]
    if not top.get("rows"):
        raise InputError("It has no rows. List them under 'rows:', each as in '- {method: icgzsl, set: {R: 1}}'.")
    if len({column.label for column in columns}) < len(columns):
        raise InputError("Two datasets have one name. Drop one, or give each a label.")
    is_sweep = fields.truth("sweep", top.get("sweep") or False)
    labels = [str(column.label) for column in columns]
    rows: list[Row] = []
    for number, entry in enumerate(_listed(top["rows"]), start=1):
        try:
            rows += _rows(entry, top.get("method"), path, labels, metrics, is_sweep)
        except InputError as error:
            raise InputError(f"row {number}: {error.marked}") from error
    if top.get("name"):
        check_name(str(top["name"]))
    varied = dict.fromkeys(name for row in rows for name in row.varied)
    return ExperimentSpec(
        str(top.get("name") or path.stem),
        str(top.get("title") or path.stem),
        rows,
        columns,
        options,
        _settings(top, path),
        run=fields.parse_all(RunOptions, {name: top[name] for name in fields.names(RunOptions) if name in top}),
        tune_on=source(top["tune_on"]) if top.get("tune_on") else None,
        metrics=metrics,
        curve=choose("curve", top["curve"], ["task", "running", EACH_VARIED, *varied]) if top.get("curve") else None,
        paper=top.get("paper") and str(top["paper"]),
        notes=[str(note) for note in _listed(top.get("notes"))],
        against=_text(top.get("against")),
        calibrate=fields.truth("calibrate", top.get("calibrate") or False),
        is_sweep=is_sweep,
        own_metrics=own,
        fingerprints={key: str(x) for key, x in as_mapping(top.get("fingerprints") or {}, "fingerprints").items()},
    )


def _column(entry: object, source: Resolve, path: Path) -> Column:
    keys = _keys(entry, _COLUMN, "A dataset") if isinstance(entry, dict) else {"dataset": entry}
    if keys.get("lacks") and keys.get("label"):
        return Column(str(keys["label"]), None, lacks=str(keys["lacks"]))
    if not (name := keys.get("dataset")):
        raise InputError("Each entry of 'datasets' is a name, or has a 'dataset'.")
    found = source(str(name))
    return Column(str(keys.get("label") or found.dataset), found, _settings(keys, path))


def _rows(
    entry: object, usual: object, path: Path, columns: Sequence[str], metrics: Sequence[str], is_sweep: bool
) -> list[Row]:
    keys = _keys(entry, _ROW, "A row") if isinstance(entry, dict) else {"method": entry}
    only = [choose("dataset", name, columns) for name in _listed(keys.get("datasets"))] or None
    published = {
        choose("dataset", column, columns): _figures(figures, metrics)
        for column, figures in as_mapping(keys.get("published") or {}, "published").items()
    }
    if keys.get("lacks") and keys.get("label"):
        return [Row(str(keys["label"]), None, lacks=str(keys["lacks"]), only=only, published=published)]
    if not (named := keys.get("method") or usual):
        raise InputError("It names no method.")
    settings = _settings(keys, path)
    space = keys.get("space")
    if isinstance(space, str):
        space = beside(path, space)
    row = Row.of(Method.of(beside(path, str(named))), settings.set, space, keys.get("label"))
    row = replace(row, settings=replace(row.settings, options=settings.options), only=only, published=published)
    row = replace(row, against=_text(keys.get("against")))
    if not keys.get("label"):
        row = replace(row, label=row.at(settings.options).label)
    if not keys.get("vary"):
        return [row]
    if published:
        raise InputError("A published figure belongs to one row, so it cannot go with 'vary'.")
    if is_sweep and not keys.get("label"):
        row = replace(row, label="")  # a sweep's rows are called by their values alone
    return row.over(as_mapping(keys["vary"], "vary"))


def _figures(figures: object, metrics: Sequence[str]) -> dict[str, str]:
    if len(listed := _listed(figures)) != len(metrics):
        raise InputError(f"'published' needs a figure, or null, for each of {', '.join(metrics)}.")
    return {name: str(figure) for name, figure in zip(metrics, listed, strict=True) if figure is not None}


def _settings(keys: Mapping[str, Any], path: Path) -> Settings:
    options = {name: keys[name] for name in OPTIONS if name in keys}
    if isinstance(order := options.get("class_order"), str):
        options["class_order"] = beside(path, order)
    return Settings(as_mapping(keys.get("set") or {}, "set"), options)


def _keys(entry: object, valid: Sequence[str], what: str) -> dict[str, Any]:
    def name(key: str) -> str:
        other = _SINGULAR.get(canonical(key))
        return other if other and other in valid and canonical(key) not in valid else choose("key", key, valid)

    return {name(key): value for key, value in as_mapping(entry, what).items()}


def _text(label: object) -> str | None:
    if isinstance(label, list | dict):
        raise InputError("'against' takes the label of one row.")
    return None if label is None else str(label)


def _listed(value: object) -> list[Any]:
    return [] if value is None else fields.as_list(value)
