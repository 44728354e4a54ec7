"""A dataset's own split, and how one is drawn for data that comes without."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from czsl.data.names import refuse_lookalikes, seed_key
from czsl.errors import InputError
from czsl.hashing import derive_seed

MAX_CLASSES = 50_000
MIN_IMAGES = 3
SHARE = 0.2  # of the classes that are drawn as unseen, of the rest for validation, and of seen images for test


def first_equal_rows(rows: np.ndarray) -> np.ndarray:
    """For each row, the number of the first that equals it."""
    first: dict[int, int] = {}
    return np.array([first.setdefault(hash((row + 0.0).tobytes()), number) for number, row in enumerate(rows)], int)


@dataclass(frozen=True)
class StandardSplit:
    """The benchmark's own split: image indices from 0, and the seen classes that it sets aside for validation."""

    trainval: np.ndarray
    test_seen: np.ndarray
    test_unseen: np.ndarray
    validation_classes: np.ndarray


def number_and_split(
    features: np.ndarray, labels: Sequence[str], names: Sequence[str], role_of: Mapping[str, str], seed: int
) -> tuple[np.ndarray, StandardSplit]:
    class_names([*labels], names)
    numbers = {name: number for number, name in enumerate(names)}
    numbered = np.array([numbers[label] for label in labels])
    roles, test = np.array([role_of[name] for name in names]), np.zeros(len(labels), bool)
    by_class = np.split(numbered.argsort(kind="stable"), np.bincount(numbered).cumsum()[:-1])
    for members, class_name in zip(by_class, names, strict=True):
        drawn = np.random.RandomState(derive_seed(seed, "test", seed_key(class_name))).permutation(members)
        test[drawn[: max(1, round(SHARE * len(members)))]] = True
    unseen, test = roles[numbered] == "unseen", test[first_equal_rows(features)]
    return numbered, StandardSplit(*map(np.flatnonzero, (~unseen & ~test, ~unseen & test, unseen, roles == "val")))


def class_names(labels: Sequence[str], expected: Sequence[str] = ()) -> list[str]:
    """Returns the distinct labels, and refuses a class with too few images."""
    if "" in labels:
        raise InputError(f"Image {labels.index('') + 1} has no label.")
    counts = {**dict.fromkeys(expected, 0), **Counter(labels)}
    if not 2 <= len(counts) <= MAX_CLASSES:
        raise InputError(f"The labels name {len(counts):,} classes; czsl takes from 2 to {MAX_CLASSES:,}.")
    if scarce := [name for name, count in counts.items() if count < MIN_IMAGES]:
        refuse_lookalikes([*counts], scarce)
        raise InputError(
            f"Class '{scarce[0]}' has {counts[scarce[0]]} usable images and needs {MIN_IMAGES}: "
            "one each for training, validation and test."
        )
    return [*counts]


def drawn_roles(names: Sequence[str], seed: int) -> dict[str, str]:
    order = sorted(names, key=lambda name: derive_seed(seed, "role", seed_key(name)))
    unseen = max(1, round(SHARE * len(order)))
    held = unseen + round(SHARE * (len(order) - unseen))
    return {name: "unseen" if rank < unseen else "val" if rank < held else "seen" for rank, name in enumerate(order)}
