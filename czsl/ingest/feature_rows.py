"""Holds the features that a reader has found, and stacks the features that come in several pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.errors import InputError


@dataclass(frozen=True)
class Features:
    matrix: np.ndarray  # a row for each image
    labels: list[str] | None
    columns: tuple[str, ...] = ()  # the names of the features
    parts: list[str] | None = None  # train, val or test for each image, if the data came with a split


def stacked(path: Path, pieces: Mapping[str, Features]) -> Features:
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


def check_label_count(path: Path, matrix: np.ndarray, labels: Sequence[str] | None) -> None:
    if labels is not None and len(labels) != len(matrix):
        hint = " Is the matrix transposed?" if len(labels) == matrix.shape[1] else ""
        raise InputError(f"{path} has features for {len(matrix)} images, but there are {len(labels)} labels.{hint}")
