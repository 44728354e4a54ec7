"""A user's image features and labels, from a file of arrays or a table."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.data.names import few, key
from czsl.errors import InputError
from czsl.ingest.array_files import READERS, open_arrays
from czsl.ingest.columns import Columns
from czsl.ingest.kinds import decoded, kind_of, wrong_kind
from czsl.ingest.numbers import NumberReader, counts_up, is_number
from czsl.ingest.tables import (
    LABEL_TITLES,
    SAMPLE_ROWS,
    Hints,
    InputRow,
    InputTable,
    as_table,
    no_label_column,
    padded,
    read_rows,
)

log = logging.getLogger(__name__)

_FILE_TITLES = {"file", "filename", "file name", "path", "image"}
_FIX = "save the arrays with np.savez(path, features=..., labels=...)."


@dataclass(frozen=True)
class Features:
    matrix: np.ndarray  # a row for each image
    labels: list[str] | None
    columns: tuple[str, ...] = ()  # their names


def read_features(path: Path, labels_path: Path | None = None, hints: Hints = Hints()) -> Features:
    kind = kind_of(path)
    if kind in READERS:
        found = _from_arrays(path, labels_path, hints)
    elif kind in ("text", "Parquet"):
        found = _from_columns(*(_text if kind == "text" else _parquet)(path, hints), labels_path)
    else:
        raise wrong_kind(path, "features", _FIX)
    with np.errstate(over="ignore"):
        matrix, labels = np.ascontiguousarray(found.matrix, np.float32), found.labels
    if len(rows := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        named = f" (class {labels[rows[0]]!r})" if labels else ""
        raise InputError(f"{path}: row {rows[0] + 1}{named} holds NaN or infinity.")
    return Features(matrix, labels, found.columns)


def read_labels(path: Path, count: int | None, hints: Hints) -> list[str]:
    """Reads the labels of `count` images. If there is one line more, it is a header."""
    if kind_of(path) in READERS:
        with open_arrays(path) as arrays:
            if (labels := arrays.pick("labels", hints.labels_array, lambda each: each.axes == 1)) is None:
                raise InputError(f"{path} has no vector with a label for each image.")
            return _names(path, labels, hints)
    if kind_of(path) != "text":
        raise wrong_kind(path, "labels", "write a text file with a line for each image.")
    rows = [row.cells for row in read_rows(path, hints.encoding, spaces_separate=False)]
    parted = [cells[0].split(maxsplit=1) if len(cells) == 1 else cells for cells in rows]
    if len(parted) == count and all(len(cells) == 2 for cells in parted) and counts_up([cells[0] for cells in parted]):
        return [_whole(label) for _, label in parted]  # each image's number and then its class, as CUB lists them
    for number, cells in enumerate(rows[:SAMPLE_ROWS]):
        column = hints.label_place(path, cells) if len(cells) == len(rows[-1]) else None
        if column is not None:
            return [_whole(cells[column]) if len(cells) > column else "" for cells in rows[number + 1 :]]
    if (rows and len(rows[-1]) > 1) or (hints.label_column and hints.label_column not in hints.found):
        raise no_label_column(path, hints)
    names = [_whole(cells[0]) for cells in rows]
    if len(names) - 1 == count and (names[0] == "0" or names[0] not in names[1:]):
        log.info("%s: its first line, '%s', is a header.", path.name, names.pop(0))
    return names


def _from_arrays(path: Path, labels_path: Path | None, hints: Hints) -> Features:
    with open_arrays(path) as arrays:
        matrix = arrays.pick(
            "features",
            hints.features_array,
            lambda each: len(each.shape) > 1 and (each.axes > 1 or len(arrays.stored) == 1),
        )
        if matrix is None:
            raise InputError(f"{path} holds no matrix of features. Instead, {_FIX}")
        matrix = matrix.reshape(matrix.shape[:2]) if matrix.ndim > 2 and {*matrix.shape[2:]} == {1} else matrix
        matrix = matrix[:, 0] if matrix.ndim == 3 and matrix.shape[1] == 1 else matrix
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
            raise InputError(
                f"The features in {path} must be numbers, a row an image, not {matrix.dtype} {matrix.shape}."
            )
        shape, stored = matrix.shape, None
        if not labels_path and len(arrays.stored) > 1:
            stored = arrays.pick("labels", hints.labels_array, lambda each: each.axes == 1 and max(each.shape) in shape)
    labels = (
        read_labels(labels_path, len(matrix), hints)
        if labels_path
        else None
        if stored is None
        else _names(path, stored, hints)
    )
    if kind_of(path) == "MATLAB" and labels and len(labels) == shape[1]:  # which often has a column for each image
        if shape[0] == shape[1]:
            raise InputError(
                f"The features in {path} are square, so rows or columns could be the images. Instead, {_FIX}"
            )
        matrix = matrix.T
    _check_count(path, matrix, labels)
    log.info("%s: %s images × %s features.", path.name, f"{len(matrix):,}", f"{matrix.shape[1]:,}")
    log.info("  Its first row: %s%s", f"{labels[0]}: " if labels else "", few([f"{x:g}" for x in matrix[0]]))
    return Features(matrix, labels)


def _from_columns(columns: Columns, matrix: np.ndarray, labels: list[str] | None, labels_path: Path | None) -> Features:
    labels = read_labels(labels_path, len(matrix), columns.hints) if labels_path else labels
    _check_count(columns.table.path, matrix, labels)
    matrix = columns.without_numbering(matrix, labels or [], leading=int(any(columns.table.header)))
    columns.show("images", labels[0] if labels else "", matrix)
    return Features(matrix, labels, columns.names)


def _text(path: Path, hints: Hints) -> tuple[Columns, np.ndarray, list[str] | None]:
    table = as_table(path, read_rows(path, hints.encoding), hints)
    columns, label = _columns(table, hints)
    reader, used = NumberReader(path, hints.decimal), columns.used
    titles, rows, labels = [*map(table.title, used)], [], []
    for line, cells in padded(table):
        if len(cells) > len(table.header):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, and the rows above it have {len(table.header)}."
            )
        rows.append(reader.row([cells[column] for column in used], f"line {line}", titles).astype(np.float32))
        labels.append("" if label is None else _whole(cells[label]))
    reader.check()
    return columns, np.array(rows), None if label is None else labels


def _parquet(path: Path, hints: Hints) -> tuple[Columns, np.ndarray, list[str] | None]:
    """Reads features from Parquet: its numeric columns, or its one column of lists."""
    import pandas
    from pyarrow import ArrowException, parquet

    try:
        metadata = parquet.read_metadata(path)
        if (
            sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
            > 4 * MAX_FEATURE_VALUES
        ):
            raise InputError(f"{path} is over the limit of {MAX_FEATURE_VALUES:,} values.")
        frame = pandas.read_parquet(path).rename(columns=str)
        frame = frame.reset_index(drop=not any(frame.index.names))
        lists = [name for name in frame if isinstance(frame[name].iloc[0], np.ndarray) and name not in hints.drop]
        if len(lists := [name for name in lists if hints.features_array in (None, name)]) > 1:
            raise InputError(f"Say which column of {path} holds the features, with --features-array: {few(lists)}.")
        vectors = np.stack(frame[lists[0]].to_list()) if lists else None
    except (ArrowException, OSError, ValueError, IndexError) as error:
        raise InputError(f"Cannot read {path} as a Parquet table of features ({error}).") from error
    if vectors is not None:
        words = frame[[name for name in frame if key(name) in {*LABEL_TITLES, key(hints.label_column or "label")}]]
        frame = pandas.concat([words, pandas.DataFrame(vectors).rename(columns=str)], axis=1)
    sample = [
        InputRow(line, [*map(str, cells)])
        for line, cells in enumerate(frame.head(SAMPLE_ROWS).to_numpy(object), start=1)
    ]
    columns, label = _columns(InputTable(path, [*frame.columns], sample, ()), hints)
    matrix = frame.iloc[:, columns.used].apply(pandas.to_numeric, errors="coerce").to_numpy(np.float32, na_value=np.nan)
    return (
        columns,
        matrix,
        None if label is None else _names(path, frame.iloc[:, label].to_numpy(object, na_value=""), hints),
    )


def _columns(table: InputTable, hints: Hints) -> tuple[Columns, int | None]:
    """Finds the feature columns, and the label column: the one that was named, is titled so, or alone holds words."""
    titles, sample = [*map(key, table.header)], [*padded(table, table.sample)]
    columns = Columns(
        table, hints, {column: "it names files" for column, title in enumerate(titles) if title in _FILE_TITLES}
    )
    dropped = table.find(hints.drop)
    worded = [
        c
        for c in columns.used
        if c not in dropped
        and any(row.cells[c] for row in sample)
        and not any(is_number(row.cells[c]) for row in sample)
    ]
    worded = [column for column in worded if titles[column] not in ("id", "index")]
    if hints.label_column:
        label = next(iter(hints.columns([hints.label_column], table)), None)  # or it is meant for the file of labels
    else:
        label = hints.label_place(table.path, ["" if c in dropped else title for c, title in enumerate(table.header)])
        label = worded[0] if label is None and len(worded) == 1 else label
    columns.left_out |= {} if label is None else {label: "the labels"}
    columns.leave_out_words(sample)
    return columns, label


def _check_count(path: Path, matrix: np.ndarray, labels: Sequence[str] | None) -> None:
    if labels is not None and len(labels) != len(matrix):
        hint = " Is the matrix transposed?" if len(labels) == matrix.shape[1] else ""
        raise InputError(f"{path} has features for {len(matrix)} images, but there are {len(labels)} labels.{hint}")


def _names(path: Path, labels: np.ndarray, hints: Hints) -> list[str]:
    if labels.size != max(labels.shape, default=1):
        raise InputError(f"The labels in {path} must be one name for each image, not a matrix of shape {labels.shape}.")

    def name(value: object) -> str:
        if isinstance(value, bytes):
            return decoded(value, path, hints.encoding)
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    return [name(value).strip() for value in labels.ravel().tolist()]


def _whole(label: str) -> str:
    """Writes a whole number plainly. pandas and np.savetxt write class 3 as 3.0 or 3.000e+00."""
    return f"{float(label):.15g}" if re.fullmatch(r"-?\d+\.0+|-?\d\.\d+e\+\d\d", label) else label
