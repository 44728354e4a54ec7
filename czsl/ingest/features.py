"""Reads a user's image features and labels from a file of arrays, a table, or a folder of such files.

`read_features` chooses a reader by the kind of file. In a file of arrays, the features and the labels are found by
their names or their shapes. In a table, the columns of the labels and of the split are found first, and the remaining
columns of numbers are the features. Some data comes in pieces, with a file or an array for each class or for each part
of the split (train, val or test). Each piece is then read by itself, and the pieces are stacked.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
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
    columns: tuple[str, ...] = ()  # the names of the features
    parts: list[str] | None = None  # train, val or test for each image, if the data came with a split


def read_features(path: Path, labels_path: Path | None = None, hints: Hints = Hints(), whole: bool = True) -> Features:
    """Reads the features in a file or a folder, with their labels and their split if there are any.

    Suppose that the user names the array train_features. If `whole` is true, test_features is read as well.
    """
    if path.is_dir():
        found = _from_folder(path, labels_path, hints)
    else:
        found = _from_file(path, labels_path, hints, whole=whole)
    if labels_path and not found.parts and kind_of(labels_path) == "text":
        parts = _parts_beside_labels(labels_path, len(found.matrix), hints)
        found = replace(found, parts=parts)
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(found.matrix, np.float32)
    bad_rows = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if len(bad_rows):
        row = bad_rows[0]
        class_note = f" (class {found.labels[row]!r})" if found.labels else ""
        raise InputError(f"{path}: row {row + 1}{class_note} holds NaN or infinity.")
    return replace(found, matrix=matrix)


def read_labels(path: Path, count: int | None, hints: Hints) -> list[str]:
    """Reads the labels of `count` images. If a text file has one line too many, its first line may be a header."""
    if kind_of(path) in READERS:
        with open_arrays(path) as arrays:
            labels = arrays.pick("labels", hints.labels_array, fits=lambda array: array.axes == 1)
            if labels is None:
                raise InputError(f"{path} has no vector with a label for each image.")
            return _as_texts(path, labels, hints)
    if kind_of(path) != "text":
        raise wrong_kind(path, "labels", "write a text file with a line for each image.")
    rows = [row.cells for row in read_rows(path, hints.encoding, spaces_separate=False)]

    # CUB lists each image's number, and then the image's class.
    pairs = [cells[0].split(maxsplit=1) if len(cells) == 1 else cells for cells in rows]
    has_pair_for_each_image = len(pairs) == count and all(len(pair) == 2 for pair in pairs)
    if has_pair_for_each_image and counts_up([pair[0] for pair in pairs]):
        return [_plain_label(label) for _, label in pairs]

    # A table has a header that names the column of the labels.
    for number, cells in enumerate(rows[:SAMPLE_ROWS]):
        column = hints.label_place(path, cells) if len(cells) == len(rows[-1]) else None
        if column is not None:
            return [_plain_label(row[column]) if len(row) > column else "" for row in rows[number + 1 :]]
    has_several_columns = rows and len(rows[-1]) > 1
    named_column_is_missing = hints.label_column and hints.label_column not in hints.found
    if has_several_columns or named_column_is_missing:
        raise no_label_column(path, hints)

    names = [_plain_label(cells[0]) for cells in rows]
    if len(names) - 1 == count and (names[0] == "0" or names[0] not in names[1:]):
        header = names.pop(0)
        log.info("%s: its first line, '%s', is a header.", path.name, header)
    return names


def _parts_beside_labels(path: Path, count: int, hints: Hints) -> list[str] | None:
    """Reads the split from the file of labels, if that file is a table with a column for the split."""
    rows = [row.cells for row in read_rows(path, hints.encoding, spaces_separate=False)]
    if len(rows) <= count:
        return None
    header = rows[-count - 1]
    if len(header) < 2:
        return None
    body = rows[-count:]
    column = split_column(path, header, body[:SAMPLE_ROWS], hints)
    if column is None:
        return None
    cells = [row[column] if len(row) > column else "" for row in body]
    return parts_in(path, header[column], cells)


def _from_file(path: Path, labels_path: Path | None, hints: Hints, whole: bool) -> Features:
    kind = kind_of(path)
    if kind in READERS:
        with open_arrays(path) as arrays:
            found = _from_any_arrays(arrays, labels_path, hints, whole=whole)
        matrix = found.matrix
        first_label = f"{found.labels[0]}: " if found.labels else ""
        log.info("%s: %s images × %s features.", path.name, f"{len(matrix):,}", f"{matrix.shape[1]:,}")
        log.info("  Its first row: %s%s", first_label, few([f"{value:g}" for value in matrix[0]]))
        return found
    if kind == "text":
        columns, found = _read_text_table(path, hints)
    elif kind == "Parquet":
        columns, found = _read_parquet_table(path, hints)
    else:
        raise wrong_kind(path, "features", _FIX)
    return _from_columns(columns, found, labels_path)


def _from_folder(folder: Path, labels_path: Path | None, hints: Hints) -> Features:
    """Reads a folder that holds a file for each class, or a subfolder of files for each class."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    if labels_path or not files:
        raise InputError(
            f"{folder} must hold a file of features for each class, named after it, and needs no --labels."
        )
    relative_paths = [path.relative_to(folder).with_suffix("").parts for path in files]
    file_parts, class_paths = parts_of_paths(relative_paths)
    pieces = {}
    logger = logging.getLogger(__package__)
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.WARNING)  # otherwise each class would add two lines to the log
        for number, (file, class_path) in enumerate(zip(files, class_paths, strict=True)):
            piece = read_features(file, labels_path=None, hints=hints)
            top_name = class_path[0]
            labels = piece.labels or [top_name] * len(piece.matrix)
            part = file_parts[number] if file_parts else part_of(top_name)
            parts_from_path = [part] * len(labels) if part else None
            pieces[str(file)] = replace(piece, labels=labels, parts=piece.parts or parts_from_path)
    found = _stacked(folder, pieces)
    log.info("%s: %s images × %s features.", folder.name, f"{len(found.matrix):,}", f"{found.matrix.shape[1]:,}")
    return found


def _from_any_arrays(arrays: Arrays, labels_path: Path | None, hints: Hints, whole: bool) -> Features:
    """Reads a file with arrays for each part of the split, with a matrix for each class, or with one matrix."""
    by_part = _group_by_part(arrays)
    if len(by_part) > 1 and (whole or not hints.features_array):
        if labels_path:
            raise InputError(f"{arrays.path} has arrays for {' and '.join(by_part)}, so each needs its labels there.")
        return _from_parts(arrays.path, by_part, hints, whole=whole)
    if not labels_path and not hints.features_array and _has_matrix_for_each_class(arrays):
        return _from_class_matrices(arrays, hints)
    return _from_one_matrix(arrays, labels_path, hints)


def _group_by_part(arrays: Arrays) -> dict[str, dict[str, Stored]]:
    """Groups arrays by the part in their names, so that train_features becomes `features` in the group `train`.

    A group without a matrix is left out.
    """
    groups: dict[str, dict[str, Stored]] = {}
    for name, array in arrays.stored.items():
        part, rest_of_name = part_in_name(name)
        if part and len(array.shape) > 0:
            groups.setdefault(part, {})[rest_of_name] = array
    return {part: group for part, group in groups.items() if any(array.axes > 1 for array in group.values())}


def _from_parts(path: Path, by_part: Mapping[str, dict[str, Stored]], hints: Hints, whole: bool) -> Features:
    # The names within a group have lost their part, so the names that the user gave must lose it too.
    features_array = hints.features_array and part_in_name(hints.features_array)[1]
    labels_array = hints.labels_array and part_in_name(hints.labels_array)[1]
    part_hints = replace(hints, features_array=features_array, labels_array=labels_array)
    pieces = {}
    for part in sorted(by_part, key=["train", "val", "test"].index):
        piece = _from_any_arrays(Arrays(path, by_part[part]), labels_path=None, hints=part_hints, whole=whole)
        pieces[part] = replace(piece, parts=[part] * len(piece.matrix))
    return _stacked(path, pieces)


def _has_matrix_for_each_class(arrays: Arrays) -> bool:
    if len(arrays.stored) < 2 or "features" in map(key, arrays.stored):
        return False
    # MATLAB stores a vector of labels with two axes, but such a vector does not count as a second matrix.
    matrix_count = sum(array.axes > 1 for array in arrays.stored.values())
    if matrix_count < 2:
        return False
    shapes = [array.shape for array in arrays.stored.values()]
    return all(len(shape) == 2 and shape[1] == shapes[0][1] for shape in shapes)


def _from_class_matrices(arrays: Arrays, hints: Hints) -> Features:
    pieces = {}
    for name, array in arrays.stored.items():
        matrix = _from_one_matrix(Arrays(arrays.path, {name: array}), labels_path=None, hints=hints).matrix
        pieces[name] = Features(matrix, labels=[name] * len(matrix))
    return _stacked(arrays.path, pieces)


def _stacked(path: Path, pieces: Mapping[str, Features]) -> Features:
    """Stacks the rows of the pieces. The result has labels, or parts, only if every piece has them."""
    first_name, *other_names = pieces
    first = pieces[first_name]
    for name in other_names:
        piece = pieces[name]
        if piece.matrix.shape[1] != first.matrix.shape[1] or piece.columns != first.columns:
            raise InputError(f"{path}: {first_name} and {name} do not have the same columns of features.")
    if sum(piece.matrix.size for piece in pieces.values()) > MAX_FEATURE_VALUES:
        raise InputError(f"{path} is over the limit of {MAX_FEATURE_VALUES:,} values.")
    return Features(
        matrix=np.vstack([piece.matrix for piece in pieces.values()]),
        labels=_concatenated([piece.labels for piece in pieces.values()]),
        columns=first.columns,
        parts=_concatenated([piece.parts for piece in pieces.values()]),
    )


def _concatenated(lists: Sequence[list[str] | None]) -> list[str] | None:
    """Concatenates the lists, or returns None if any list is missing or empty."""
    result = []
    for items in lists:
        if not items:
            return None
        result += items
    return result


def _from_one_matrix(arrays: Arrays, labels_path: Path | None, hints: Hints) -> Features:
    """Reads one matrix of features, and the vectors of labels and parts that belong to it."""
    path = arrays.path
    matrix = _pick_matrix(arrays, hints)
    shape = matrix.shape

    def has_entry_for_each_image(array: Stored) -> bool:
        return array.axes == 1 and max(array.shape) in shape

    dropped = set(hints.drop) & set(arrays.stored)
    hints.found.update(dropped)
    vectors = [name for name, array in arrays.stored.items() if name not in dropped and has_entry_for_each_image(array)]
    parts = None
    split_position = split_column(path, header=vectors, sample=[], hints=hints)
    if split_position is not None:
        split_name = vectors[split_position]
        cells = _as_texts(path, arrays.stored[split_name].load(), hints)
        parts = parts_in(path, split_name, cells)
        arrays = Arrays(path, {name: array for name, array in arrays.stored.items() if name != split_name})

    labels = None
    if labels_path:
        labels = read_labels(labels_path, len(matrix), hints)
    elif len(arrays.stored) > 1:
        part, _ = part_in_name(hints.features_array or "")
        if part and not hints.labels_array:  # for example, the labels of X_test are among the other test arrays
            same_part = {name: array for name, array in arrays.stored.items() if part_in_name(name)[0] == part}
            arrays = Arrays(path, same_part)
        label_array = arrays.pick("labels", hints.labels_array, fits=has_entry_for_each_image)
        if label_array is not None:
            labels = _as_texts(path, label_array, hints)

    # A MATLAB file often has a column for each image.
    if kind_of(path) == "MATLAB" and labels and len(labels) == shape[1]:
        if shape[0] == shape[1]:
            raise InputError(
                f"The features in {path} are square, so rows or columns could be the images. Instead, {_FIX}"
            )
        matrix = matrix.T
    _check_count(path, matrix, labels)
    return Features(matrix, labels, parts=parts)


def _pick_matrix(arrays: Arrays, hints: Hints) -> np.ndarray:
    """Loads the array of features, and removes extra axes of length 1."""

    def could_be_features(array: Stored) -> bool:
        return len(array.shape) > 1 and (array.axes > 1 or len(arrays.stored) == 1)

    path = arrays.path
    matrix = arrays.pick("features", hints.features_array, fits=could_be_features)
    if matrix is None:
        raise InputError(f"{path} holds no matrix of features. Instead, {_FIX}")
    if matrix.ndim > 2 and set(matrix.shape[2:]) == {1}:
        matrix = matrix.reshape(matrix.shape[:2])
    if matrix.ndim == 3 and matrix.shape[1] == 1:
        matrix = matrix[:, 0]
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(f"The features in {path} must be numbers, a row an image, not {matrix.dtype} {matrix.shape}.")
    return matrix


def _from_columns(columns: Columns, found: Features, labels_path: Path | None) -> Features:
    """Finishes reading a table: adds the labels from their own file, if any, and removes the numbering columns."""
    matrix = found.matrix
    labels = read_labels(labels_path, len(matrix), columns.hints) if labels_path else found.labels
    _check_count(columns.table.path, matrix, labels)
    has_header = any(columns.table.header)
    matrix = columns.without_numbering(matrix, labels or [], leading=1 if has_header else 0)
    columns.show("images", labels[0] if labels else "", matrix)
    return Features(matrix, labels, columns.names, found.parts)


def _read_text_table(path: Path, hints: Hints) -> tuple[Columns, Features]:
    table = as_table(path, read_rows(path, hints.encoding), hints)
    columns, label_column, part_column = _find_columns(table, hints)
    reader = NumberReader(path, hints.decimal)
    used = columns.used
    titles = [table.title(column) for column in used]
    rows = []
    labels = []
    part_cells = []
    for line, cells in padded(table):
        if len(cells) > len(table.header):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, and the rows above it have {len(table.header)}."
            )
        numbers = reader.row([cells[column] for column in used], f"line {line}", titles)
        rows.append(numbers.astype(np.float32))
        if label_column is not None:
            labels.append(_plain_label(cells[label_column]))
        if part_column is not None:
            part_cells.append(cells[part_column])
    reader.check()
    parts = None if part_column is None else parts_in(path, table.header[part_column], part_cells)
    return columns, Features(np.array(rows), labels=None if label_column is None else labels, parts=parts)


def _read_parquet_table(path: Path, hints: Hints) -> tuple[Columns, Features]:
    """Reads a Parquet table. The features are its one column of lists, or else its numeric columns."""
    import pandas
    from pyarrow import ArrowException, parquet

    try:
        metadata = parquet.read_metadata(path)
        byte_count = sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
        if byte_count > 4 * MAX_FEATURE_VALUES:
            raise InputError(f"{path} is over the limit of {MAX_FEATURE_VALUES:,} values.")
        frame = pandas.read_parquet(path).rename(columns=str)
        frame = frame.reset_index(drop=not any(frame.index.names))
        list_columns = [name for name in frame if isinstance(frame[name].iloc[0], np.ndarray)]
        candidates = [name for name in list_columns if name not in hints.drop and hints.features_array in (None, name)]
        if len(candidates) > 1:
            raise InputError(
                f"Say which column of {path} holds the features, with --features-array: {few(candidates)}."
            )
        vectors = np.stack(frame[candidates[0]].to_list()) if candidates else None
    except (ArrowException, OSError, ValueError, IndexError) as error:
        raise InputError(f"Cannot read {path} as a Parquet table of features ({error}).") from error

    if vectors is not None:
        # Each entry of the lists gets its own column. Of the other columns, only the labels and the split are kept.
        titles = list(frame)
        first_rows = frame.head(SAMPLE_ROWS).map(lambda cell: str(cell) if np.ndim(cell) == 0 else "")
        split_position = split_column(path, titles, first_rows.to_numpy().tolist(), hints)
        kept_titles = LABEL_TITLES | {key(hints.label_column or "label")}
        if split_position is not None:
            kept_titles.add(key(titles[split_position]))
        kept_columns = frame[[name for name in frame if key(name) in kept_titles]]
        feature_columns = pandas.DataFrame(vectors).rename(columns=str)
        frame = pandas.concat([kept_columns, feature_columns], axis=1)

    sample_cells = frame.head(SAMPLE_ROWS).to_numpy(object)
    sample = [InputRow(line, [str(cell) for cell in cells]) for line, cells in enumerate(sample_cells, start=1)]
    table = InputTable(path, header=list(frame.columns), sample=sample, rest=())
    columns, label_column, part_column = _find_columns(table, hints)
    numbers = frame.iloc[:, columns.used].apply(pandas.to_numeric, errors="coerce")
    matrix = numbers.to_numpy(np.float32, na_value=np.nan)
    labels = None
    if label_column is not None:
        label_cells = frame.iloc[:, label_column].to_numpy(object, na_value="")
        labels = _as_texts(path, label_cells, hints)
    parts = None
    if part_column is not None:
        part_cells = [str(cell) for cell in frame.iloc[:, part_column]]
        parts = parts_in(path, frame.columns[part_column], part_cells)
    return columns, Features(matrix, labels, parts=parts)


def _find_columns(table: InputTable, hints: Hints) -> tuple[Columns, int | None, int | None]:
    """Finds the columns of the features, the column of the labels, and the column of the split.

    If no title marks the labels, and exactly one column holds words, that column holds the labels.
    """
    titles = [key(title) for title in table.header]
    sample = list(padded(table, table.sample))
    file_columns = [column for column, title in enumerate(titles) if title in _FILE_TITLES]
    columns = Columns(table, hints, left_out=dict.fromkeys(file_columns, "it names files"))
    part_column = split_column(table.path, table.header, [row.cells for row in sample], hints)
    if part_column is not None:
        columns.left_out[part_column] = "the split"

    dropped = table.find(hints.drop)
    word_columns = []
    for column in columns.used:
        cells = [row.cells[column] for row in sample]
        holds_words = any(cells) and not any(map(is_number, cells))
        if holds_words and column not in dropped and titles[column] not in ("id", "index"):
            word_columns.append(column)

    if hints.label_column:
        # If this table has no such column, the option may be meant for the file of labels.
        named = hints.columns([hints.label_column], table)
        label_column = named[0] if named else None
    else:
        header = ["" if column in dropped else title for column, title in enumerate(table.header)]
        label_column = hints.label_place(table.path, header)
        if label_column is None and len(word_columns) == 1:
            label_column = word_columns[0]
    if label_column is not None:
        columns.left_out[label_column] = "the labels"
    columns.leave_out_words(sample)
    return columns, label_column, part_column


def _check_count(path: Path, matrix: np.ndarray, labels: Sequence[str] | None) -> None:
    if labels is not None and len(labels) != len(matrix):
        hint = " Is the matrix transposed?" if len(labels) == matrix.shape[1] else ""
        raise InputError(f"{path} has features for {len(matrix)} images, but there are {len(labels)} labels.{hint}")


def _as_texts(path: Path, labels: np.ndarray, hints: Hints) -> list[str]:
    if labels.size != max(labels.shape, default=1):
        raise InputError(f"The labels in {path} must be one name for each image, not a matrix of shape {labels.shape}.")

    def as_text(value: object) -> str:
        if isinstance(value, bytes):
            return decoded(value, path, hints.encoding)
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    return [as_text(value).strip() for value in labels.ravel().tolist()]


def _plain_label(label: str) -> str:
    """Turns the labels 3.0 and 3.000e+00 into 3. pandas and np.savetxt write class 3 in those ways."""
    if re.fullmatch(r"-?\d+\.0+|-?\d\.\d+e\+\d\d", label):
        return f"{float(label):.15g}"
    return label
