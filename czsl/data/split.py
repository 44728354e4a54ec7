"""Makes a dataset's own split, from what the user gave or by random draws.

Each class has a *role*: seen, val (a seen class that is set aside for validation) or unseen. Each image belongs to a
*part*: train, val or test. The user may give the roles, the parts, both or neither, and czsl draws whatever is missing.
Each class's draws are seeded by its name, so they do not depend on the order of the classes. When test images are
drawn, duplicate images are kept together: all copies go where the first copy went.
"""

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
# Three draws use this share: the unseen classes among all classes, the validation classes among the remaining classes,
# and the test images among the images of a seen class.
SHARE = 0.2


def first_equal_rows(rows: np.ndarray) -> np.ndarray:
    """Returns, for each row, the index of the first row that has the same values."""
    first_with_hash: dict[int, int] = {}
    originals = []
    for index, row in enumerate(rows):
        row_hash = hash((row + 0.0).tobytes())  # adding 0.0 turns -0.0 into 0.0
        originals.append(first_with_hash.setdefault(row_hash, index))
    return np.array(originals, int)


@dataclass(frozen=True)
class StandardSplit:
    """The benchmark's own split: image indices from 0, and the seen classes that it sets aside for validation."""

    trainval: np.ndarray
    test_seen: np.ndarray
    test_unseen: np.ndarray
    validation_classes: np.ndarray
    validation_images: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # only if the user gave them


@dataclass(frozen=True)
class Given:
    """What the user says about the split. Anything that the user leaves open is drawn with the seed."""

    seed: int = 0
    roles: Mapping[str, str] | None = None
    parts: Sequence[str] | None = None  # train, val or test for each image
    test_share: float | None = None


def number_and_split(
    features: np.ndarray, labels: Sequence[str], names: Sequence[str], given: Given, about: About
) -> tuple[np.ndarray, StandardSplit, About]:
    """Returns each image's class number, the split, and `about` with notes on how the split was made.

    If the user gave a split, an unseen class may have training images. Those images are in none of the split's lists
    of training and test images. The static setting still trains on them.
    """
    class_names(list(labels), names)  # refuses a class with too few images
    number_of = {name: number for number, name in enumerate(names)}
    class_numbers = np.array([number_of[label] for label in labels])
    role_of = given.roles

    is_test = _given_test_images(given)
    if is_test is not None:
        only_tested = [names[number] for number in np.setdiff1d(class_numbers, class_numbers[~is_test])]
        if not role_of and only_tested:
            log.info("These classes have only test images, so they are the unseen ones: %s.", few(only_tested))
            role_of = {name: "unseen" if name in only_tested else "seen" for name in names}
        untrainable = [name for name in only_tested if role_of and role_of[name] != "unseen"]
        if untrainable:
            raise InputError(f"Class '{untrainable[0]}' is to be seen, but all its images are test images.")
        log.info("It keeps its own split, with %s test images.", f"{is_test.sum():,}")
        validation_count = len(_given_validation_images(given))
        if validation_count:
            log.info("Searches will be scored on its %s validation images.", f"{validation_count:,}")
    about = replace(about, roles="given" if role_of else "drawn", given_split=is_test is not None)

    if not role_of:
        role_of = drawn_roles(names, given.seed)
    roles = np.array([role_of[name] for name in names])
    if not {"seen", "unseen"} <= set(roles):
        raise InputError("The roles must make at least one class seen, and one unseen.")
    is_unseen = roles[class_numbers] == "unseen"
    if is_test is None:
        is_drawn = _drawn_test_images(class_numbers, names, given)
        is_test = is_unseen | is_drawn[first_equal_rows(features)]

    # If the user gave an unseen class no test images, all images of that class are tested.
    class_has_test_images = np.isin(class_numbers, class_numbers[is_test])
    split = StandardSplit(
        trainval=np.flatnonzero(~is_unseen & ~is_test),
        test_seen=np.flatnonzero(~is_unseen & is_test),
        test_unseen=np.flatnonzero(is_unseen & (is_test | ~class_has_test_images)),
        validation_classes=np.flatnonzero(roles == "val"),
        validation_images=_given_validation_images(given),
    )
    return class_numbers, split, replace(about, tests_seen=len(split.test_seen) > 0)


def part_of(word: object) -> str | None:
    """Returns train, val or test, if the word means one of them."""
    return PARTS.get(str(word).strip().casefold())


def _given_test_images(given: Given) -> np.ndarray | None:
    """Returns a mask of the test images that the user gave, or None if the user gave no split."""
    if given.parts is None:
        return None
    present = set(given.parts)
    if len(present) < 2:
        return None
    if given.test_share is not None:
        raise InputError("This data comes with its own test images. Leave out `--test-share`.")
    if "test" in present:
        return np.array(given.parts) == "test"
    log.warning("There are no test images, so the validation images serve as such.")
    return np.array(given.parts) == "val"


def _given_validation_images(given: Given) -> np.ndarray:
    """Returns the images that the user marked `val`, unless those images have to serve as test images."""
    if given.parts is None or not {"train", "test"} <= set(given.parts):
        return np.empty(0, int)
    return np.flatnonzero(np.array(given.parts) == "val")


def _drawn_test_images(labels: np.ndarray, names: Sequence[str], given: Given) -> np.ndarray:
    """Draws a share of each class's images as test images, and returns them as a mask."""
    share = SHARE if given.test_share is None else given.test_share
    at_least = 1 if share > 0 else 0
    is_test = np.zeros(len(labels), bool)
    class_ends = np.bincount(labels).cumsum()
    images_by_class = np.split(labels.argsort(kind="stable"), class_ends[:-1])
    for images, name in zip(images_by_class, names, strict=True):
        random = np.random.RandomState(derive_seed(given.seed, "test", seed_key(name)))
        shuffled = random.permutation(images)
        count = max(at_least, round(share * len(images)))
        count = min(len(images) - 2, count)  # one image must remain for training, and one for validation
        is_test[shuffled[:count]] = True
    return is_test


def class_names(labels: Sequence[str], expected: Sequence[str] = ()) -> list[str]:
    """Returns the distinct labels, and refuses a class with too few images."""
    if "" in labels:
        raise InputError(f"Image {labels.index('') + 1} has no label.")
    counts = {**dict.fromkeys(expected, 0), **Counter(labels)}
    if not 2 <= len(counts) <= MAX_CLASSES:
        raise InputError(f"The labels name {len(counts):,} classes; czsl takes from 2 to {MAX_CLASSES:,}.")
    scarce = [name for name, count in counts.items() if count < MIN_IMAGES]
    if scarce:
        refuse_lookalikes(list(counts), scarce)
        raise InputError(
            f"Class '{scarce[0]}' has {counts[scarce[0]]} usable images and needs {MIN_IMAGES}: "
            "one each for training, validation and test."
        )
    return list(counts)


def drawn_roles(names: Sequence[str], seed: int) -> dict[str, str]:
    shuffled = sorted(names, key=lambda name: derive_seed(seed, "role", seed_key(name)))
    unseen_count = max(1, round(SHARE * len(shuffled)))
    validation_count = round(SHARE * (len(shuffled) - unseen_count))
    roles = {}
    for rank, name in enumerate(shuffled):
        if rank < unseen_count:
            roles[name] = "unseen"
        elif rank < unseen_count + validation_count:
            roles[name] = "val"
        else:
            roles[name] = "seen"
    return roles
