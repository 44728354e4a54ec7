"""A dataset's own split, as the user gave it or as it is drawn."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from czsl.data.about import About
from czsl.data.names import few, refuse_lookalikes, seed_key
from czsl.errors import InputError
from czsl.hashing import derive_seed

log = logging.getLogger(__name__)

PARTS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
ROLES = {"train": "seen", "seen": "seen", "val": "val", "validation": "val", "test": "unseen", "unseen": "unseen"}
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
    validation_images: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # those that the user gave


@dataclass(frozen=True)
class Given:
    """What the user says about the split. What they leave open is drawn from the seed."""

    seed: int = 0
    roles: Mapping[str, str] | None = None
    parts: Sequence[str] | None = None  # each image's: train, val or test
    test_share: float | None = None


def number_and_split(
    features: np.ndarray, labels: Sequence[str], names: Sequence[str], given: Given, about: About
) -> tuple[np.ndarray, StandardSplit, About]:
    """With a given split, the training images of an unseen class are in no list. The static setting trains on them."""
    class_names([*labels], names)
    numbers = {name: number for number, name in enumerate(names)}
    numbered, role_of = np.array([numbers[label] for label in labels]), given.roles
    if (test := _given_test_images(given)) is not None:
        untrained = [names[number] for number in np.setdiff1d(numbered, numbered[~test])]
        if not role_of and untrained:
            log.info("These classes have only test images, so they are the unseen ones: %s.", few(untrained))
            role_of = {name: "unseen" if name in untrained else "seen" for name in names}
        if wrong := [name for name in untrained if role_of and role_of[name] != "unseen"]:
            raise InputError(f"Class '{wrong[0]}' is to be seen, but all its images are test images.")
        log.info("It keeps its own split, with %s test images.", f"{test.sum():,}")
        if count := len(_given_validation_images(given)):
            log.info("Searches will be scored on its %s validation images.", f"{count:,}")
    about = replace(about, roles="given" if role_of else "drawn", given_split=test is not None)
    role_of = role_of or drawn_roles(names, given.seed)
    roles = np.array([role_of[name] for name in names])
    if not {"seen", "unseen"} <= {*roles}:
        raise InputError("The roles must make at least one class seen, and one unseen.")
    unseen = roles[numbered] == "unseen"
    if test is None:
        test = unseen | _drawn_test_images(numbered, names, given)[first_equal_rows(features)]
    tested = unseen & (test | ~np.isin(numbered, numbered[test]))
    split = StandardSplit(
        trainval=np.flatnonzero(~unseen & ~test),
        test_seen=np.flatnonzero(~unseen & test),
        test_unseen=np.flatnonzero(tested),
        validation_classes=np.flatnonzero(roles == "val"),
        validation_images=_given_validation_images(given),
    )
    return numbered, split, replace(about, tests_seen=bool(len(split.test_seen)))


def part_of(word: object) -> str | None:
    """Returns train, val or test, if the word means one of them."""
    return PARTS.get(str(word).strip().casefold())


def _given_test_images(given: Given) -> np.ndarray | None:
    if given.parts is None or len(present := {*given.parts}) < 2:
        return None
    if given.test_share is not None:
        raise InputError("This data comes with its own test images. Leave out --test-share.")
    if "test" not in present:
        log.warning("There are no test images, so the validation images serve as such.")
    return np.array(given.parts) == ("test" if "test" in present else "val")


def _given_validation_images(given: Given) -> np.ndarray:
    """Returns the images that the user marked `val`, unless those images have to serve as test images."""
    if given.parts is None or not {"train", "test"} <= set(given.parts):
        return np.empty(0, int)
    return np.flatnonzero(np.array(given.parts) == "val")


def _drawn_test_images(labels: np.ndarray, names: Sequence[str], given: Given) -> np.ndarray:
    share, test = SHARE if given.test_share is None else given.test_share, np.zeros(len(labels), bool)
    by_class = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    for members, name in zip(by_class, names, strict=True):
        drawn = np.random.RandomState(derive_seed(given.seed, "test", seed_key(name))).permutation(members)
        test[drawn[: min(len(members) - 2, max(share > 0, round(share * len(members))))]] = True
    return test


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
