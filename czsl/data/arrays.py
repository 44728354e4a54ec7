"""Builds a dataset from arrays in memory.

Every label is first turned into a class name, and each name is matched to a row of the attributes. The images are then
split by the same code that `czsl data import` uses, so both ways make the same dataset from the same numbers.
"""

import re
from collections import Counter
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
    """Checks the arguments of `Dataset.from_arrays`, and returns the values of the Dataset's fields in order."""
    if not re.fullmatch(r"\w[\w.-]{0,59}", str(name)) or name.lower() == DEMO:
        raise InputError(
            f"A dataset's name has up to 60 letters, digits and _ . - and is not demo. {name!r} will not do."
        )
    names, attribute_rows = described(attributes, class_names)
    matrix = as_matrix(features, "features", np.float32)
    given_labels = _label_vector(matrix, labels)
    labels_are_row_numbers = given_labels.dtype.kind in "biuf" and (class_names is not None or names is None)
    if not names:
        names = [str(row) for row in range(len(attribute_rows))]

    if labels_are_row_numbers:
        label_texts = _names_of_rows(given_labels, names)
    else:
        label_texts = [_as_name(label) for label in given_labels.tolist()]
    distinct = list(dict.fromkeys(label_texts))
    row_of = matched(distinct, names)
    unknown = [label for label in distinct if label not in row_of]
    if unknown:
        refuse_lookalikes(distinct, unknown)
        raise InputError(f"The label '{unknown[0]}' names no row of attributes. Give the rows' names as class_names.")

    about = About(attribute_names=column_names(attributes), features="features", feature_names=column_names(features))
    image_classes = [names[row_of[label]] for label in label_texts]
    given_split = _parse_given_split(given_split, names, len(image_classes))
    class_numbers, split, about = number_and_split(matrix, image_classes, names, given_split, about)
    unit_attributes = unit_rows(attribute_rows).astype(np.float32)
    return matrix, class_numbers, unit_attributes, tuple(names), split, name.lower(), about


def label_names(matrix: np.ndarray, labels: Any, class_names: Sequence[str] | None) -> list[str]:
    """Returns the name of each image's class. If `class_names` is given, a numeric label is an index into it."""
    given = _label_vector(matrix, labels)
    if class_names is not None and given.dtype.kind in "biuf":
        return _names_of_rows(given, [_as_name(name) for name in class_names])
    return [_as_name(label) for label in given.tolist()]


def _label_vector(matrix: np.ndarray, labels: Any) -> np.ndarray:
    given = _as_array(labels, "labels")
    if given.ndim == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if given.shape != matrix.shape[:1]:
        raise InputError(
            f"features has shape {matrix.shape}, so labels needs {len(matrix)} entries, not shape {given.shape}."
        )
    return given


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scales each row to unit length.

    The benchmarks' attributes have unit length, and the methods' defaults were chosen for such attributes.
    """
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def described(attributes: Any, class_names: Sequence[str] | None) -> tuple[list[str] | None, np.ndarray]:
    """Returns the class names, or None if there are none, and the attributes as a matrix with a row for each class."""
    names: Any = class_names
    if isinstance(attributes, Mapping):
        names = list(attributes)
        attributes = [_as_array(row, "attributes") for row in attributes.values()]
    elif hasattr(attributes, "columns") and names is None:
        names = attributes.index
    rows = as_matrix(attributes, "attributes", np.float64)
    if names is None:
        return None, rows
    if len(names) != len(rows):
        raise InputError(f"There are {len(names)} class names, but attributes has {len(rows)} rows.")
    row_names = [_as_name(name) for name in names]
    repeated = [name for name, count in Counter(row_names).items() if count > 1]
    if repeated:
        raise InputError(f"Two classes have the same name, '{repeated[0]}'. Give each class its own name.")
    if class_names is not None and row_names != [_as_name(name) for name in class_names]:
        raise InputError("attributes names its classes already, and class_names differs. Leave class_names out.")
    return row_names, rows


def column_names(given: Any) -> tuple[str, ...]:
    """Returns a DataFrame's column names, or an empty tuple if some of the names are not text."""
    names = tuple(getattr(given, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def _parse_given_split(given: Given, names: Sequence[str], image_count: int) -> Given:
    """Checks the classes' roles and the images' parts, and spells both in the standard way.

    A class that the user gave no role becomes a seen class.
    """
    if given.roles is not None:
        listed = [_as_name(name) for name in given.roles]
        row_of = matched(listed, names)
        unknown = [name for name in listed if name not in row_of]
        if unknown:
            raise InputError(f"roles names '{unknown[0]}', which is none of the classes.")
        roles = dict.fromkeys(names, "seen")
        for name, role in given.roles.items():
            class_name = names[row_of[_as_name(name)]]
            roles[class_name] = ROLES[choose("role", role, ROLES)]
        given = replace(given, roles=roles)
    if given.parts is None:
        return given
    parts = [part for part in map(part_of, given.parts) if part]
    if len(parts) != image_count or len(given.parts) != image_count:
        raise InputError(f"split needs train, val or test for each of the {image_count} images.")
    return replace(given, parts=parts)


def _names_of_rows(labels: np.ndarray, names: Sequence[str]) -> list[str]:
    is_row_number = np.isin(labels, np.arange(len(names)))
    wrong = np.flatnonzero(~is_row_number)
    if len(wrong):
        hint = " If they count from 1, subtract 1." if labels.min() == 1 and labels.max() == len(names) else ""
        raise InputError(
            f"labels holds {labels[wrong[0]]}, but the rows of attributes go from 0 to {len(names) - 1}.{hint}"
        )
    return [names[label] for label in labels.astype(int)]


def _as_name(name: object) -> str:
    """Returns a label as text. The float 3.0 gives the same text as the integer 3."""
    if isinstance(name, float) and name.is_integer():
        return str(int(name))
    return str(name).strip()


def as_matrix(given: Any, what: str, dtype: type) -> np.ndarray:
    array = _as_array(given, what)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"{what} must be a matrix of numbers, not {array.dtype} of shape {array.shape}.")
    with np.errstate(over="ignore"):  # Dataset reports an overflow later, and names the row
        # The array is copied, so that the caller's later changes do not affect the result.
        copy: np.ndarray = np.array(array, dtype, order="C")
    return copy


def _as_array(given: Any, what: str) -> np.ndarray:
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        if given.is_floating_point() and given.element_size() < 4:
            given = given.double()
    try:
        return np.asarray(given)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from error
