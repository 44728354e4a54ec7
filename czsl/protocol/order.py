"""Which classes a run uses, and in which order they arrive."""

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
        numbers = [*map(int, listed)]
        if (0 in numbers) == (len(names) in numbers) or max(numbers) > len(names):
            raise InputError(f"The numbers in --class-order must count all {len(names)} classes from 0 or from 1.")
        return [number - (0 not in numbers) for number in numbers]
    nearest = get_close_matches(unknown[0], names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else f" The classes are: {few(names)}."
    raise InputError(f"--class-order lists '{unknown[0]}', which is no class of the dataset, or is there twice.{hint}")
