"""Reads each image's label from a text file or an array."""

import logging
import re
from pathlib import Path

import numpy as np

from czsl.errors import InputError
from czsl.ingest.array_files import READERS, open_arrays
from czsl.ingest.given_split import parts_in, split_column
from czsl.ingest.kinds import decoded, kind_of, wrong_kind
from czsl.ingest.numbers import counts_up
from czsl.ingest.tables import (
    SAMPLE_ROWS,
    Hints,
    no_label_column,
    read_rows,
)

log = logging.getLogger(__name__)


def read_labels(path: Path, count: int | None, hints: Hints) -> list[str]:
    """Reads the labels of `count` images. If a text file has one line too many, its first line may be a header."""
    if kind_of(path) in READERS:
        with open_arrays(path) as arrays:
            labels = arrays.pick("labels", hints.labels_array, fits=lambda array: array.axes == 1)
            if labels is None:
                raise InputError(f"{path} has no vector with a label for each image.")
            return as_labels(path, labels, hints)
    if kind_of(path) != "text":
        raise wrong_kind(path, "labels", "write a text file with a line for each image.")
    rows = [row.cells for row in read_rows(path, hints.encoding, spaces_separate=False)]

    # CUB lists each image's number, and then the image's class.
    pairs = [cells[0].split(maxsplit=1) if len(cells) == 1 else cells for cells in rows]
    has_pair_for_each_image = len(pairs) == count and all(len(pair) == 2 for pair in pairs)
    if has_pair_for_each_image and counts_up([pair[0] for pair in pairs]):
        return [plain_label(label) for _, label in pairs]

    # A table has a header that names the column of the labels.
    for number, cells in enumerate(rows[:SAMPLE_ROWS]):
        column = hints.label_place(path, cells) if len(cells) == len(rows[-1]) else None
        if column is not None:
            return [plain_label(row[column]) if len(row) > column else "" for row in rows[number + 1 :]]
    has_several_columns = rows and len(rows[-1]) > 1
    named_column_is_missing = hints.label_column and hints.label_column not in hints.found
    if has_several_columns or named_column_is_missing:
        raise no_label_column(path, hints)

    names = [plain_label(cells[0]) for cells in rows]
    if len(names) - 1 == count and (names[0] == "0" or names[0] not in names[1:]):
        header = names.pop(0)
        log.info("%s: its first line, '%s', is a header.", path.name, header)
    return names


def parts_beside_labels(path: Path, count: int, hints: Hints) -> list[str] | None:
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


def as_labels(path: Path, labels: np.ndarray, hints: Hints) -> list[str]:
    if labels.size != max(labels.shape, default=1):
        raise InputError(f"The labels in {path} must be one name for each image, not a matrix of shape {labels.shape}.")

    def as_text(value: object) -> str:
        if isinstance(value, bytes):
            return decoded(value, path, hints.encoding)
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    return [as_text(value).strip() for value in labels.ravel().tolist()]


def plain_label(label: str) -> str:
    """Turns the labels 3.0 and 3.000e+00 into 3. pandas and np.savetxt write class 3 in those ways."""
    if re.fullmatch(r"-?\d+\.0+|-?\d(\.\d+)?[eE]\+\d\d", label):
        return f"{float(label):.15g}"
    return label
