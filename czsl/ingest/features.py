"""A user's image features and labels, from a file of arrays or a table."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.data.names import few, key
from czsl.data.split import part_of
from czsl.errors import InputError
from czsl.ingest.array_files import READERS, Arrays, Stored, open_arrays
from czsl.ingest.columns import Columns
from czsl.ingest.given_split import part_in_name, parts_in, parts_of_paths, split_column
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
    parts: list[str] | None = None  # of the split that it came with


def read_features(path: Path, labels_path: Path | None = None, hints: Hints = Hints(), whole: bool = True) -> Features:
    """Reads a file or a folder. With `whole`, an array such as train_features comes with its test array."""
    if path.is_dir():
        found = _from_folder(path, labels_path, hints)
    elif (kind := kind_of(path)) in READERS:
        with open_arrays(path) as arrays:
            found = _from_parts(arrays, labels_path, hints, whole) or _from_arrays(arrays, labels_path, hints)
        rows, first = found.matrix, f"{found.labels[0]}: " if found.labels else ""
        log.info("%s: %s images × %s features.", path.name, f"{len(rows):,}", f"{rows.shape[1]:,}")
        log.info("  Its first row: %s%s", first, few([f"{x:g}" for x in rows[0]]))
    elif kind in ("text", "Parquet"):
        found = _from_columns(*(_text if kind == "text" else _parquet)(path, hints), labels_path)
    else:
        raise wrong_kind(path, "features", _FIX)
    if labels_path and not found.parts and kind_of(labels_path) == "text":
        found = replace(found, parts=_parts_beside_labels(labels_path, len(found.matrix), hints))
    with np.errstate(over="ignore"):
        matrix, labels = np.ascontiguousarray(found.matrix, np.float32), found.labels
    if len(rows := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        named = f" (class {labels[rows[0]]!r})" if labels else ""
        raise InputError(f"{path}: row {rows[0] + 1}{named} holds NaN or infinity.")
    return replace(found, matrix=matrix)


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


def _parts_beside_labels(path: Path, count: int, hints: Hints) -> list[str] | None:
    rows = [row.cells for row in read_rows(path, hints.encoding, spaces_separate=False)]
    if len(rows) <= count or len(header := rows[-count - 1]) < 2:
        return None
    if (column := split_column(path, header, rows[-count:][:SAMPLE_ROWS], hints)) is None:
        return None
    return parts_in(path, header[column], [row[column] if len(row) > column else "" for row in rows[-count:]])


def _from_folder(folder: Path, labels_path: Path | None, hints: Hints) -> Features:
    """Reads a file for each class, or a folder of files for each."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    if labels_path or not files:
        raise InputError(
            f"{folder} must hold a file of features for each class, named after it, and needs no --labels."
        )
    parts, places = parts_of_paths([path.relative_to(folder).with_suffix("").parts for path in files])
    pieces, logger = [], logging.getLogger(__package__)
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.WARNING)  # or each class would take two lines
        for number, (file, place) in enumerate(zip(files, places, strict=True)):
            found, part = read_features(file, None, hints), parts[number] if parts else part_of(place[0])
            labels = found.labels or [place[0]] * len(found.matrix)
            pieces.append(replace(found, labels=labels, parts=found.parts or ([part] * len(labels) if part else None)))
    found = _stacked(folder, dict(zip(map(str, files), pieces, strict=True)))
    log.info("%s: %s images × %s features.", folder.name, f"{len(found.matrix):,}", f"{found.matrix.shape[1]:,}")
    return found


def _from_parts(arrays: Arrays, labels_path: Path | None, hints: Hints, whole: bool) -> Features | None:
    """Reads arrays such as train_features and test_features, or an array for each class. None for other layouts."""
    groups: dict[str, dict[str, Stored]] = {}
    for name, stored in arrays.stored.items():
        if (named := part_in_name(name))[0] and len(stored.shape) > 0:
            groups.setdefault(named[0], {})[named[1]] = stored
    groups = {part: own for part, own in groups.items() if any(each.axes > 1 for each in own.values())}
    if len(groups) > 1 and (whole or not hints.features_array):
        if labels_path:
            raise InputError(f"{arrays.path} has arrays for {' and '.join(groups)}, so each needs its labels there.")
        features, labels = (name and part_in_name(name)[1] for name in (hints.features_array, hints.labels_array))
        within, pieces = replace(hints, features_array=features, labels_array=labels), {}
        for part in sorted(groups, key=["train", "val", "test"].index):
            own = Arrays(arrays.path, groups[part])
            found = _from_parts(own, None, within, whole) or _from_arrays(own, None, within)
            pieces[part] = replace(found, parts=[part] * len(found.matrix))
        return _stacked(arrays.path, pieces)
    shapes = [each.shape for each in arrays.stored.values()]
    if labels_path or hints.features_array or "features" in map(key, arrays.stored) or len(shapes) < 2:
        return None
    if sum(each.axes > 1 for each in arrays.stored.values()) < 2:  # one matrix, with MATLAB's row of labels
        return None
    if any(len(shape) != 2 or shape[1] != shapes[0][1] for shape in shapes):
        return None
    matrices = {name: _from_arrays(Arrays(arrays.path, {name: x}), None, hints) for name, x in arrays.stored.items()}
    return _stacked(arrays.path, {name: Features(x.matrix, [name] * len(x.matrix)) for name, x in matrices.items()})


def _stacked(path: Path, pieces: Mapping[str, Features]) -> Features:
    (name, first), *others = pieces.items()
    for other, piece in others:
        if (piece.matrix.shape[1], piece.columns) != (first.matrix.shape[1], first.columns):
            raise InputError(f"{path}: {name} and {other} do not have the same columns of features.")
    if sum(piece.matrix.size for piece in pieces.values()) > MAX_FEATURE_VALUES:
        raise InputError(f"{path} is over the limit of {MAX_FEATURE_VALUES:,} values.")
    labels, parts = (
        [*chain(*lists)] if all(lists) else None
        for lists in ([each.labels or [] for each in pieces.values()], [each.parts or [] for each in pieces.values()])
    )
    return Features(np.vstack([piece.matrix for piece in pieces.values()]), labels, first.columns, parts)


def _from_arrays(arrays: Arrays, labels_path: Path | None, hints: Hints) -> Features:
    path, names = arrays.path, [name for name in arrays.stored if name not in hints.drop]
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
        raise InputError(f"The features in {path} must be numbers, a row an image, not {matrix.dtype} {matrix.shape}.")
    shape, labels, parts = matrix.shape, None, None
    hints.found.update({*hints.drop} & {*arrays.stored})
    vectors = [name for name in names if arrays.stored[name].axes == 1 and max(arrays.stored[name].shape) in shape]
    if (place := split_column(path, vectors, [], hints)) is not None:
        parts = parts_in(path, vectors[place], _names(path, arrays.stored[vectors[place]].load(), hints))
        arrays = Arrays(path, {name: each for name, each in arrays.stored.items() if name != vectors[place]})
    if labels_path:
        labels = read_labels(labels_path, len(matrix), hints)
    elif len(arrays.stored) > 1:
        asked = hints.labels_array
        if not asked and (part := part_in_name(hints.features_array or "")[0]):
            arrays = Arrays(path, {name: x for name, x in arrays.stored.items() if part_in_name(name)[0] == part})
        stored = arrays.pick("labels", asked, lambda each: each.axes == 1 and max(each.shape) in shape)
        labels = None if stored is None else _names(path, stored, hints)
    if kind_of(path) == "MATLAB" and labels and len(labels) == shape[1]:  # which often has a column for each image
        if shape[0] == shape[1]:
            raise InputError(
                f"The features in {path} are square, so rows or columns could be the images. Instead, {_FIX}"
            )
        matrix = matrix.T
    _check_count(path, matrix, labels)
    return Features(matrix, labels, parts=parts)


def _from_columns(columns: Columns, found: Features, labels_path: Path | None) -> Features:
    matrix = found.matrix
    labels = read_labels(labels_path, len(matrix), columns.hints) if labels_path else found.labels
    _check_count(columns.table.path, matrix, labels)
    matrix = columns.without_numbering(matrix, labels or [], leading=int(any(columns.table.header)))
    columns.show("images", labels[0] if labels else "", matrix)
    return Features(matrix, labels, columns.names, found.parts)


def _text(path: Path, hints: Hints) -> tuple[Columns, Features]:
    table = as_table(path, read_rows(path, hints.encoding), hints)
    columns, label, split = _columns(table, hints)
    reader, used = NumberReader(path, hints.decimal), columns.used
    titles, rows, labels, marks = [*map(table.title, used)], [], [], []
    for line, cells in padded(table):
        if len(cells) > len(table.header):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, and the rows above it have {len(table.header)}."
            )
        rows.append(reader.row([cells[column] for column in used], f"line {line}", titles).astype(np.float32))
        labels.append("" if label is None else _whole(cells[label]))
        marks.append("" if split is None else cells[split])
    reader.check()
    parts = None if split is None else parts_in(path, table.header[split], marks)
    return columns, Features(np.array(rows), None if label is None else labels, parts=parts)


def _parquet(path: Path, hints: Hints) -> tuple[Columns, Features]:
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
        titles, first = [*frame], frame.head(SAMPLE_ROWS).map(lambda x: str(x) if np.ndim(x) == 0 else "")
        place = split_column(path, titles, first.to_numpy().tolist(), hints)
        wanted = {*LABEL_TITLES, key(hints.label_column or "label"), *([] if place is None else [key(titles[place])])}
        words = frame[[name for name in frame if key(name) in wanted]]
        frame = pandas.concat([words, pandas.DataFrame(vectors).rename(columns=str)], axis=1)
    sample = [
        InputRow(line, [*map(str, cells)])
        for line, cells in enumerate(frame.head(SAMPLE_ROWS).to_numpy(object), start=1)
    ]
    columns, label, split = _columns(InputTable(path, [*frame.columns], sample, ()), hints)
    matrix = frame.iloc[:, columns.used].apply(pandas.to_numeric, errors="coerce").to_numpy(np.float32, na_value=np.nan)
    labels = None if label is None else _names(path, frame.iloc[:, label].to_numpy(object, na_value=""), hints)
    parts = None if split is None else parts_in(path, frame.columns[split], [*map(str, frame.iloc[:, split])])
    return columns, Features(matrix, labels, parts=parts)


def _columns(table: InputTable, hints: Hints) -> tuple[Columns, int | None, int | None]:
    """Finds the columns of the features, the labels and the split. Untitled labels are the only words."""
    titles, sample = [*map(key, table.header)], [*padded(table, table.sample)]
    columns = Columns(
        table, hints, {column: "it names files" for column, title in enumerate(titles) if title in _FILE_TITLES}
    )
    if (split := split_column(table.path, table.header, [row.cells for row in sample], hints)) is not None:
        columns.left_out[split] = "the split"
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
    return columns, label, split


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
