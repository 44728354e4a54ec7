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
    """Returns the labels of the classes that a run uses, in order of arrival."""
    names = dataset.class_names
    count = protocol.classes or len(names)
    if count > len(names):
        raise InputError(f"`--classes` is {count}, but the dataset has {len(names)} classes.")
    if protocol.class_order is None:
        order = np.arange(count)
        return order if protocol.order_seed is None else shuffled(order, protocol.order_seed, "class order")
    listed = _listed_labels(protocol.class_order, names)
    if len(listed) < count:
        unlisted = np.setdiff1d(range(len(names)), listed)
        missing = few([names[label] for label in unlisted], 4)
        raise InputError(
            f"`--class-order` lists {len(listed)} of {count} classes, and lacks {missing}. Add them, or give "
            f"`--classes {len(listed)}` to use only those listed."
        )
    return np.array(listed[:count])


def _listed_labels(listed: Sequence[str], names: Sequence[str]) -> list[int]:
    """Returns the label of each entry of --class-order. The entries are class names, or else they are all numbers."""
    repeated = [name for name, count in Counter(listed).items() if count > 1]
    if repeated:
        raise InputError(f"`--class-order` lists '{repeated[0]}' twice.")
    label_of = matched(listed, names)
    unknown = [name for name in listed if name not in label_of]
    if not unknown:
        return [label_of[name] for name in listed]
    if all(name.isdecimal() for name in listed) and not any(name.isdecimal() for name in names):
        return _labels_from_numbers([int(name) for name in listed], names)
    nearest = get_close_matches(unknown[0], names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else f" The classes are: {few(names)}."
    raise InputError(
        f"`--class-order` lists '{unknown[0]}', which is no class of the dataset, or is the name of two classes.{hint}"
    )


def _labels_from_numbers(numbers: Sequence[int], names: Sequence[str]) -> list[int]:
    """Reads numbers as positions in the dataset, or as the numbers in names such as `001.Black_footed_Albatross`."""
    if len(set(numbers)) < len(numbers):
        repeated, _ = Counter(numbers).most_common(1)[0]
        raise InputError(f"`--class-order` lists {repeated} twice.")
    class_count = len(names)
    from_one = [number - 1 for number in numbers]
    by_name = _by_number_in_name(numbers, names)
    if by_name:
        if by_name != from_one and 0 not in numbers and max(numbers) <= class_count:
            place = next(place for place, label in enumerate(by_name) if label != from_one[place])
            raise InputError(
                f"In `--class-order`, {numbers[place]} could mean the class '{names[by_name[place]]}', or the class at "
                f"that position in the dataset, '{names[from_one[place]]}'. List the names of the classes, or count "
                "their positions from 0."
            )
        if 0 in numbers and by_name != numbers and max(numbers) < class_count:
            raise InputError("The numbers in `--class-order` could be positions or parts of names. List the names.")
        return by_name
    if 0 in numbers and max(numbers) < class_count:
        return list(numbers)
    if 0 not in numbers and max(numbers) == class_count:
        return from_one
    raise InputError(f"The numbers in `--class-order` must count all {class_count} classes from 0 or from 1.")


def _by_number_in_name(numbers: Sequence[int], names: Sequence[str]) -> list[int] | None:
    """Returns the labels of the classes whose names start with `numbers`.

    The result is None unless every name starts with a different number, and each of `numbers` starts some name.
    """
    label_of = {}
    for label, name in enumerate(names):
        leading_digits = re.match(r"\d+", name)
        if leading_digits:
            label_of[int(leading_digits[0])] = label
    if len(label_of) < len(names) or any(number not in label_of for number in numbers):
        return None
    return [label_of[number] for number in numbers]
