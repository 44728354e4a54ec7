"""Finds the features and the labels in a file of arrays, by the arrays' names or shapes.

Some files have an array for each class, or for each part of the split (train, val or test). Each piece is then read by
itself, and the pieces are stacked.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from czsl.data.names import key
from czsl.errors import InputError
from czsl.ingest.array_files import Arrays, Stored
from czsl.ingest.feature_rows import Features, check_label_count, stacked
from czsl.ingest.given_split import part_in_name, parts_in, split_column
from czsl.ingest.kinds import kind_of
from czsl.ingest.label_files import as_labels, read_labels
from czsl.ingest.tables import (
    Hints,
)

SAVE_AS_NPZ = "save the arrays with np.savez(path, features=..., labels=...)."


def from_arrays(arrays: Arrays, labels_path: Path | None, hints: Hints, whole: bool) -> Features:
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
        piece = from_arrays(Arrays(path, by_part[part]), labels_path=None, hints=part_hints, whole=whole)
        pieces[part] = replace(piece, parts=[part] * len(piece.matrix))
    return stacked(path, pieces)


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
    return stacked(arrays.path, pieces)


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
        cells = as_labels(path, arrays.stored[split_name].load(), hints)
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
            labels = as_labels(path, label_array, hints)

    # A MATLAB file often has a column for each image.
    if kind_of(path) == "MATLAB" and labels and len(labels) == shape[1]:
        if shape[0] == shape[1]:
            raise InputError(
                f"The features in {path} are square, so rows or columns could be the images. Instead, {SAVE_AS_NPZ}"
            )
        matrix = matrix.T
    check_label_count(path, matrix, labels)
    return Features(matrix, labels, parts=parts)


def _pick_matrix(arrays: Arrays, hints: Hints) -> np.ndarray:
    """Loads the array of features, and removes extra axes of length 1."""

    def could_be_features(array: Stored) -> bool:
        return len(array.shape) > 1 and (array.axes > 1 or len(arrays.stored) == 1)

    path = arrays.path
    matrix = arrays.pick("features", hints.features_array, fits=could_be_features)
    if matrix is None:
        raise InputError(f"{path} holds no matrix of features. Instead, {SAVE_AS_NPZ}")
    if matrix.ndim > 2 and set(matrix.shape[2:]) == {1}:
        matrix = matrix.reshape(matrix.shape[:2])
    if matrix.ndim == 3 and matrix.shape[1] == 1:
        matrix = matrix[:, 0]
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(f"The features in {path} must be numbers, a row an image, not {matrix.dtype} {matrix.shape}.")
    return matrix
