"""A user's image features and labels, from NumPy's files or a table."""

import math
import zipfile
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO

import numpy as np

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.data.tables import SAMPLE_ROWS, NumberReader, counts_up, is_number, is_remarks, key, read_rows
from czsl.errors import InputError

_LABEL_COLUMNS = {"label", "labels", "class", "class name", "target", "category"}
_SPARE_COLUMNS = {"id", "index", "file", "filename", "file name", "path", "image", "unnamed: 0"}


def read_features(
    path: Path, labels_path: Path | None = None, decimal: str | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """A row for each image, and each one's class if a file gives it."""
    if path.suffix.lower() in (".npy", ".npz"):
        features, stored = _read_array(path, "features"), _read_array(path, "labels")
        if features is None:
            raise InputError(f"{path} has no array called 'features'. Save it with np.savez(features=..., labels=...).")
        labels = None if stored is None or path.suffix.lower() == ".npy" else _names(path, stored)
    else:
        features, labels = _read_table(path, decimal)
    if features.ndim != 2 or features.dtype.kind not in "biuf" or not features.size:
        raise InputError(
            f"The features in {path} must be numbers, a row an image, not {features.dtype} {features.shape}."
        )
    if labels_path:
        labels = _read_labels(labels_path, len(features))
    if labels is not None and len(labels) != len(features):
        hint = " Is the matrix transposed?" if len(labels) == features.shape[1] else ""
        raise InputError(f"{path} has features for {len(features)} images, but there are {len(labels)} labels.{hint}")
    with np.errstate(over="ignore"):
        features = np.ascontiguousarray(features, np.float32)
    if len(rows := np.flatnonzero(~np.isfinite(features).all(axis=1))):
        raise InputError(
            f"{path}: row {rows[0] + 1}{f' (class {labels[rows[0]]!r})' if labels else ''} holds NaN or infinity."
        )
    return features, labels


def _read_array(path: Path, name: str) -> np.ndarray | None:
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r")
        with zipfile.ZipFile(path) as archive:
            member = next((member for member in archive.namelist() if member.lower() == f"{name}.npy"), None)
            if member is None:
                return None
            with archive.open(member) as file:
                _check_size(path, file)
                file.seek(0)
                return np.load(file)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                f"{path} holds Python objects, and czsl unpickles nothing. Save labels as np.array(names, dtype=str)."
            ) from error
        raise InputError(f"Cannot read {path} as a NumPy file ({error}). Is it cut short?") from error


def _check_size(path: Path, file: IO[bytes]) -> None:
    """From the header, since a small archive can unpack to more than any memory."""
    first_version = np.lib.format.read_magic(file) == (1, 0)
    shape, _, kind = (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(
        file
    )
    if math.prod(shape) * max(1, kind.itemsize // 8) > MAX_FEATURE_VALUES:
        raise InputError(f"An array in {path} has shape {shape}: over the limit of {MAX_FEATURE_VALUES:,} values.")


def _names(path: Path, labels: np.ndarray) -> list[str]:
    if labels.size != max(labels.shape, default=1):
        raise InputError(f"The labels in {path} must be one name for each image, not a matrix of shape {labels.shape}.")
    values = labels.ravel().tolist()
    return [
        (
            x.decode(errors="replace") if isinstance(x, bytes) else f"{x:.15g}" if isinstance(x, float) else str(x)
        ).strip()
        for x in values
    ]


def _read_labels(path: Path, count: int) -> list[str]:
    if path.suffix.lower() in (".npy", ".npz"):
        if (labels := _read_array(path, "labels")) is None:
            raise InputError(f"{path} has no array called 'labels'.")
        return _names(path, labels)
    rows = [row.cells for row in read_rows(path)]
    for number, cells in enumerate(rows[:SAMPLE_ROWS]):
        if (column := _label_column(cells)) is not None and len(cells) == len(rows[-1]):
            return [cells[column] if len(cells) > column else "" for cells in rows[number + 1 :]]
    if rows and len(rows[-1]) > 1:
        raise InputError(f"{path} has several columns. Head the one with the classes 'label'.")
    names = [cells[0] for cells in rows]
    headed = len(names) == count + 1 and names[0] not in names[1:]
    return names[headed:]


def _read_table(path: Path, decimal: str | None) -> tuple[np.ndarray, list[str] | None]:
    rows = read_rows(path, spaces_separate=True)
    sample = list(islice(rows, SAMPLE_ROWS))
    start = next((i for i, row in enumerate(sample) if _is_data(row.cells)), None)
    if start is None:
        raise InputError(f"{path} has no row of numbers. Features are a .npz, a .npy, or a table with a row an image.")
    columns = list(zip_longest(*(row.cells for row in sample[start:]), fillvalue=""))
    above = sample[start - 1].cells if start else []
    header = (
        above + [""] * (len(columns) - len(above)) if len(above) >= max(2, len(columns) - 1) else [""] * len(columns)
    )
    header = header[-1:] + header[:-1] if len(above) == len(columns) - 1 > 1 else header  # R leaves the corner out
    columns += [("",)] * (len(header) - len(columns))
    spare = {i for i, title in enumerate(header) if key(title) in _SPARE_COLUMNS}
    spare |= {0} if any(header) and not header[0] and is_number(columns[0][0]) else set()  # the rows' numbers
    texts = [i for i, cells in enumerate(columns) if any(cells) and not any(map(is_number, cells)) and i not in spare]
    label = texts[0] if _label_column(header) is None and len(texts) == 1 else _label_column(header)
    kept = [i for i, cells in enumerate(columns) if i not in (label, *spare) and not is_remarks(path, header[i], cells)]
    reader, titles = NumberReader(path, decimal), [header[i] or str(i + 1) for i in kept]
    features, labels = [], []
    for line, cells in chain(sample[start:], rows):
        if len(cells) > len(header):
            raise InputError(f"{path}, line {line} has {len(cells)} cells, and the rows above it have {len(header)}.")
        cells += [""] * (len(header) - len(cells))
        features.append(reader.row([cells[i] for i in kept], f"line {line}", titles).astype(np.float32))
        labels.append("" if label is None else cells[label])
    reader.check()
    return np.array(features), None if label is None else labels


def _is_data(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    return len(numbers) >= max(2, sum(map(bool, cells)) / 2) and not counts_up(numbers)


def _label_column(header: Sequence[str]) -> int | None:
    return next((i for i, title in enumerate(header) if key(title) in _LABEL_COLUMNS), None)
