"""Which classes a run uses, and in which order they arrive."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from czsl.data.dataset import Dataset
from czsl.data.names import few, matched
from czsl.errors import InputError
from czsl.protocol.settings import Protocol
from czsl.protocol.splits import shuffled


def class_order(dataset: Dataset, protocol: Protocol) -> np.ndarray:
    names = dataset.class_names
    if (count := protocol.classes or len(names)) > len(names):
        raise InputError(f"--classes is {count}, but the dataset has {len(names)} classes.")
    if protocol.class_order is None:
        order = np.arange(count)
        return order if protocol.order_seed is None else shuffled(order, protocol.order_seed, "class order")
    if len(listed := _labels(protocol.class_order, names)) < count:
        missing = few([names[label] for label in np.setdiff1d(range(len(names)), listed)], 4)
        raise InputError(
            f"--class-order lists {len(listed)} of {count} classes, and lacks {missing}. Add them, or give --classes "
            f"{len(listed)} to use only those listed."
        )
    return np.array(listed[:count])


def _labels(listed: Sequence[str], names: Sequence[str]) -> list[int]:
    if twice := [name for name, count in Counter(listed).items() if count > 1]:
        raise InputError(f"--class-order lists '{twice[0]}' twice.")
    places = matched(listed, names)
    if not (unknown := [name for name in listed if name not in places]):
        return [places[name] for name in listed]
    if all(name.isdecimal() for name in listed) and not any(name.isdecimal() for name in names):
        return _numbered([int(name) for name in listed], names)
    nearest = get_close_matches(unknown[0], names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else f" The classes are: {few(names)}."
    raise InputError(f"--class-order lists '{unknown[0]}', which is no class of the dataset, or is there twice.{hint}")


def _numbered(numbers: Sequence[int], names: Sequence[str]) -> list[int]:
    """Reads numbers as positions in the dataset, or as the numbers in names such as `001.Black_footed_Albatross`."""
    if len(set(numbers)) < len(numbers):
        raise InputError(f"--class-order lists {Counter(numbers).most_common(1)[0][0]} twice.")
    classes = len(names)
    from_one = [number - 1 for number in numbers]
    by_name = _by_number_in_name(numbers, names)
    if by_name:
        if by_name != from_one and 0 not in numbers and max(numbers) <= classes:
            place = next(place for place, label in enumerate(by_name) if label != from_one[place])
            raise InputError(
                f"In --class-order, {numbers[place]} could mean the class '{names[by_name[place]]}', or the class at "
                f"that position in the dataset, '{names[from_one[place]]}'. List the names of the classes, or count "
                "their positions from 0."
            )
        if 0 in numbers and by_name != numbers and max(numbers) < classes:
            raise InputError("The numbers in --class-order could be positions or parts of names. List the names.")
        return by_name
    if 0 in numbers and max(numbers) < classes:
        return list(numbers)
    if 0 not in numbers and max(numbers) == classes:
        return from_one
    raise InputError(f"The numbers in --class-order must count all {classes} classes from 0 or from 1.")


def _by_number_in_name(numbers: Sequence[int], names: Sequence[str]) -> list[int] | None:
    labels = {}
    for label, name in enumerate(names):
        if found := re.match(r"\d+", name):
            labels[int(found[0])] = label
    if len(labels) < len(names) or not labels.keys() >= set(numbers):
        return None
    return [labels[number] for number in numbers]
