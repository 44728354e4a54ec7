"""Reads a user's image features and labels from a file of arrays, a table, or a folder of such files.

`read_features` chooses a reader by the kind of file. A folder has a file for each class, or for each part of the split
(train, val or test). Each file is then read by itself, and the rows are stacked.
"""

import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from czsl.data.names import few
from czsl.data.split import part_of
from czsl.errors import InputError
from czsl.ingest.array_files import READERS, open_arrays
from czsl.ingest.feature_arrays import SAVE_AS_NPZ, from_arrays
from czsl.ingest.feature_rows import Features, stacked
from czsl.ingest.feature_tables import from_table
from czsl.ingest.given_split import part_of_folder, parts_of_paths
from czsl.ingest.kinds import kind_of, wrong_kind
from czsl.ingest.label_files import parts_beside_labels
from czsl.ingest.tables import (
    Hints,
)

log = logging.getLogger(__name__)


def read_features(path: Path, labels_path: Path | None = None, hints: Hints = Hints(), whole: bool = True) -> Features:
    """Reads the features in a file or a folder, with their labels and their split if there are any.

    Suppose that the user names the array train_features. If `whole` is true, test_features is read as well.
    """
    if path.is_dir():
        found = _from_folder(path, labels_path, hints)
    else:
        found = _from_file(path, labels_path, hints, whole=whole)
    if labels_path and not found.parts and kind_of(labels_path) == "text":
        parts = parts_beside_labels(labels_path, len(found.matrix), hints)
        found = replace(found, parts=parts)
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(found.matrix, np.float32)
    bad_rows = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if len(bad_rows):
        row = bad_rows[0]
        class_note = f" (class {found.labels[row]!r})" if found.labels else ""
        raise InputError(f"{path}: row {row + 1}{class_note} holds NaN or infinity.")
    return replace(found, matrix=matrix)


def _from_file(path: Path, labels_path: Path | None, hints: Hints, whole: bool) -> Features:
    kind = kind_of(path)
    if kind in READERS:
        with open_arrays(path) as arrays:
            found = from_arrays(arrays, labels_path, hints, whole=whole)
        matrix = found.matrix
        first_label = f"{found.labels[0]}: " if found.labels else ""
        log.info("%s: %s images × %s features.", path.name, f"{len(matrix):,}", f"{matrix.shape[1]:,}")
        log.info("  Its first row: %s%s", first_label, few([f"{value:g}" for value in matrix[0]]))
        return found
    if kind in ("text", "Parquet"):
        return from_table(path, labels_path, hints)
    raise wrong_kind(path, "features", SAVE_AS_NPZ)


def _from_folder(folder: Path, labels_path: Path | None, hints: Hints) -> Features:
    """Reads a folder that holds a file for each class, or a subfolder of files for each class."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    if labels_path or not files:
        raise InputError(
            f"{folder} must hold a file of features for each class, named after the class, and needs no `--labels`."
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
            # Without labels of its own, a file such as bullet_train.npy is a class, and not a part of the split.
            part_in_file_name = part_of_folder(top_name) if piece.labels else part_of(top_name)
            part = file_parts[number] if file_parts else part_in_file_name
            parts_from_path = [part] * len(labels) if part else None
            pieces[str(file)] = replace(piece, labels=labels, parts=piece.parts or parts_from_path)
    found = stacked(folder, pieces)
    log.info("%s: %s images × %s features.", folder.name, f"{len(found.matrix):,}", f"{found.matrix.shape[1]:,}")
    return found
