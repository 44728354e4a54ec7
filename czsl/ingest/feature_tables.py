"""Finds the features and the labels in a text table or a Parquet table.

The columns of the labels and of the split are found first. The remaining columns of numbers are the features.
"""

from pathlib import Path

import numpy as np

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.data.names import few, key
from czsl.errors import InputError
from czsl.ingest.columns import Columns
from czsl.ingest.feature_rows import Features, check_label_count
from czsl.ingest.given_split import parts_in, split_column
from czsl.ingest.kinds import kind_of
from czsl.ingest.label_files import as_labels, plain_label, read_labels
from czsl.ingest.numbers import NumberReader, is_number
from czsl.ingest.tables import (
    LABEL_TITLES,
    SAMPLE_ROWS,
    Hints,
    InputRow,
    InputTable,
    as_table,
    padded,
    read_rows,
)

_FILE_TITLES = {"file", "filename", "file name", "path", "image"}


def from_table(path: Path, labels_path: Path | None, hints: Hints) -> Features:
    """Reads a text or Parquet table, adds the labels from their own file, if any, and removes the numbering columns."""
    read = _read_parquet_table if kind_of(path) == "Parquet" else _read_text_table
    columns, found = read(path, hints)
    matrix = found.matrix
    labels = read_labels(labels_path, len(matrix), hints) if labels_path else found.labels
    check_label_count(path, matrix, labels)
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
            labels.append(plain_label(cells[label_column]))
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
                f"Say which column of {path} holds the features, with `--features-array`: {few(candidates)}."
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
        labels = as_labels(path, label_cells, hints)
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
