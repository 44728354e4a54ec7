"""A dataset from arrays in memory. It equals the one that `czsl data import` makes of the same numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from czsl.data.about import About
from czsl.data.names import matched, refuse_lookalikes
from czsl.data.split import ROLES, Given, StandardSplit, number_and_split, part_of
from czsl.errors import InputError, choose

DEMO = "demo"
Attributes = ArrayLike | Mapping[Any, ArrayLike]


def dataset_fields(
    features: Any, labels: Any, attributes: Any, class_names: Sequence[str] | None, name: str, given_split: Given
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...], StandardSplit, str, About]:
    if not re.fullmatch(r"\w[\w.-]{0,59}", str(name)) or name.lower() == DEMO:
        raise InputError(
            f"A dataset's name has up to 60 letters, digits and _ . - and is not demo. {name!r} will not do."
        )
    names, rows = described(attributes, class_names)
    given = _labels_of(matrix := as_matrix(features, "features", np.float32), labels)
    by_number = given.dtype.kind in "biuf" and (class_names is not None or names is None)
    names = names or [str(row) for row in range(len(rows))]
    if len({*names}) < len(names):
        raise InputError("Two classes have the same name.")
    spelt = _names_of_rows(given, names) if by_number else [_spelt(label) for label in given.tolist()]
    places = matched(distinct := [*dict.fromkeys(spelt)], names)
    if unknown := [label for label in distinct if label not in places]:
        refuse_lookalikes(distinct, unknown)
        raise InputError(f"The label '{unknown[0]}' names no row of attributes. Give the rows' names as class_names.")
    about = About(column_names(attributes), features="features", feature_names=column_names(features))
    named = [names[places[label]] for label in spelt]
    numbered, split, about = number_and_split(matrix, named, names, _checked(given_split, names, len(named)), about)
    return matrix, numbered, unit_rows(rows).astype(np.float32), tuple(names), split, name.lower(), about


def label_names(matrix: np.ndarray, labels: Any, class_names: Sequence[str] | None) -> list[str]:
    """Each image's class by name. With `class_names`, a number is a place in it."""
    given = _labels_of(matrix, labels)
    if class_names is not None and given.dtype.kind in "biuf":
        return _names_of_rows(given, [*map(_spelt, class_names)])
    return [_spelt(label) for label in given.tolist()]


def _labels_of(matrix: np.ndarray, labels: Any) -> np.ndarray:
    given = _array(labels, "labels")
    given = given[:, 0] if given.ndim == 2 and given.shape[1] == 1 else given
    if given.shape != matrix.shape[:1]:
        raise InputError(
            f"features has shape {matrix.shape}, so labels needs {len(matrix)} entries, not shape {given.shape}."
        )
    return given


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scales rows to unit length, like the benchmarks' attributes, for which the methods' defaults were set."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def described(attributes: Any, class_names: Sequence[str] | None) -> tuple[list[str] | None, np.ndarray]:
    names: Any = class_names
    if isinstance(attributes, Mapping):
        names, attributes = [*attributes], [_array(row, "attributes") for row in attributes.values()]
    elif hasattr(attributes, "columns") and names is None:
        names = attributes.index
    rows = as_matrix(attributes, "attributes", np.float64)
    if names is not None and len(names) != len(rows):
        raise InputError(f"There are {len(names)} class names, but attributes has {len(rows)} rows.")
    if class_names is not None and [*map(_spelt, names)] != [*map(_spelt, class_names)]:
        raise InputError("attributes names its classes already, and class_names differs. Leave it out.")
    return None if names is None else [_spelt(name) for name in names], rows


def column_names(given: Any) -> tuple[str, ...]:
    """Returns a DataFrame's column names, or nothing if they are not all text."""
    names = tuple(getattr(given, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def _checked(given: Given, names: Sequence[str], images: int) -> Given:
    """Parses the roles and the parts. A class that the roles leave out is seen."""
    if given.roles is not None:
        places = matched([*map(_spelt, given.roles)], names)
        if unknown := [name for name in map(_spelt, given.roles) if name not in places]:
            raise InputError(f"roles names '{unknown[0]}', which is none of the classes.")
        roles = {names[places[_spelt(name)]]: ROLES[choose("role", x, ROLES)] for name, x in given.roles.items()}
        given = replace(given, roles={**dict.fromkeys(names, "seen"), **roles})
    if given.parts is None:
        return given
    if len(parts := [part for word in given.parts if (part := part_of(word))]) != images or images != len(given.parts):
        raise InputError(f"split needs train, val or test for each of the {images} images.")
    return replace(given, parts=parts)


def _names_of_rows(labels: np.ndarray, names: Sequence[str]) -> list[str]:
    if len(wrong := np.flatnonzero(~np.isin(labels, np.arange(len(names))))):
        hint = " If they count from 1, subtract 1." if labels.min() == 1 and labels.max() == len(names) else ""
        raise InputError(
            f"labels holds {labels[wrong[0]]}, but the rows of attributes go from 0 to {len(names) - 1}.{hint}"
        )
    return [names[label] for label in labels.astype(int)]


def _spelt(name: object) -> str:
    return str(int(name)) if isinstance(name, float) and name.is_integer() else str(name).strip()


def as_matrix(given: Any, what: str, dtype: type) -> np.ndarray:
    array = _array(given, what)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be a matrix of numbers, not {array.dtype} of shape {array.shape}.")
    with np.errstate(over="ignore"):  # the Dataset names the row that overflowed
        copy: np.ndarray = np.array(array, dtype, order="C")  # so that the caller's later changes do not reach it
    return copy


def _array(given: Any, what: str) -> np.ndarray:
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = given.double() if given.is_floating_point() and given.element_size() < 4 else given
    try:
        return np.asarray(given)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from error
