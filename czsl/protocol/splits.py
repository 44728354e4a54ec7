"""Which images are held out for validation and for testing.

Images are given by their rows in the dataset. A split depends on labels and seeds. It looks at the features only to
keep duplicate images, which have equal features, on the same side.
"""

import math
from dataclasses import replace

import numpy as np

from czsl.data.dataset import Dataset
from czsl.data.split import StandardSplit
from czsl.hashing import derive_seed

HELD_OUT = 0.2
REFERENCE_SEED = 42


def shuffled(items: np.ndarray, seed: int, *purpose: str | int) -> np.ndarray:
    # NumPy never changes the numbers that RandomState draws, so a stored result keeps its split in every NumPy version.
    return np.random.RandomState(derive_seed(seed, *purpose)).permutation(items)


def hold_out(images: np.ndarray, labels: np.ndarray, seed: int, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kept and the held-out images.

    Each class holds out a fifth of its images, and at least one. A class with only one image keeps that image.
    """
    images = np.sort(images)
    images = images[np.argsort(labels[images], kind="stable")]
    class_starts = np.flatnonzero(np.diff(labels[images])) + 1
    held = [images[:0]]  # an empty array, in case no class holds out an image
    # One generator is seeded again for each class. Making a new generator for each class would take most of the time.
    random = np.random.RandomState()
    for members in np.split(images, class_starts):
        if len(members) > 1:
            label = int(labels[members[0]])
            count = max(1, round(HELD_OUT * len(members)))
            random.seed(derive_seed(seed, purpose, label))
            held.append(random.permutation(members)[:count])
    held_out = np.sort(np.concatenate(held))
    return np.setdiff1d(images, held_out), held_out


def draw_shots(images: np.ndarray, labels: np.ndarray, shots: int, seed: int) -> np.ndarray:
    """Draws `shots` images of each class. With the same seed, a smaller draw is a subset of a larger draw."""
    drawn = []
    for label in np.unique(labels[images]):
        members = np.sort(images[labels[images] == label])
        drawn.append(shuffled(members, seed, "shots", int(label))[:shots])
    return np.sort(np.concatenate(drawn))


def hold_out_reference(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kept and the test images, split as in ICGZSL's released code.

    That split is not stratified, so a class can lack test images.
    """
    order = images[np.random.RandomState(REFERENCE_SEED).permutation(len(images))]
    count = math.ceil(HELD_OUT * len(images))
    return np.sort(order[count:]), np.sort(order[:count])


def together(sides: tuple[np.ndarray, np.ndarray], originals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kept and the held-out images of `sides`, with all copies of an image where the first copy is.

    A held-out copy of a training image would bias the score upwards. `originals` gives, for each image of the dataset,
    the first image that has the same features.
    """
    _, held_out = sides
    images = np.sort(np.concatenate(sides))
    _, first_copies, group = np.unique(originals[images], return_index=True, return_inverse=True)
    group_is_held = np.isin(images[first_copies], held_out)
    is_held = group_is_held[group]
    return images[~is_held], images[is_held]


def draw_classes(classes: np.ndarray, seed: int) -> np.ndarray:
    """Draws a fifth of the classes, to stand in for the unseen classes in validation."""
    count = max(1, round(HELD_OUT * len(classes)))
    return shuffled(np.sort(classes), seed, "validation classes")[:count]


def own_split(dataset: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kept and the test images, following the dataset's own test images.

    A benchmark's unseen class has only test images. A fifth of those images stay test images, and the rest are kept
    for training.
    """
    labels = dataset.labels
    standard = dataset.standard
    test = np.concatenate([standard.test_seen, standard.test_unseen])
    kept = np.setdiff1d(np.arange(len(labels)), test)
    in_test_only_class = ~np.isin(labels[test], labels[kept])
    sides = hold_out(test[in_test_only_class], labels, seed, "test")
    freed, still_test = together(sides, dataset.originals)
    return np.union1d(kept, freed), np.union1d(test[~in_test_only_class], still_test)


def with_drawn_roles(dataset: Dataset, classes: np.ndarray, seed: int, split_seed: int) -> StandardSplit:
    """Returns a split in which the unseen classes and the validation classes are drawn anew from `classes`.

    Each of the two roles gets as many of `classes` as it has in the dataset's own split.
    """
    labels = dataset.labels
    standard = dataset.standard
    images = np.arange(len(labels))
    unseen_count = np.isin(classes, labels[standard.test_unseen]).sum()
    validation_count = np.isin(classes, standard.validation_classes).sum()
    drawn = shuffled(np.sort(classes), seed, "roles")
    unseen_classes = drawn[:unseen_count]
    validation_classes = drawn[unseen_count : unseen_count + validation_count]

    is_unseen = np.isin(labels, unseen_classes)
    if len(standard.test_seen):
        _, test = own_split(dataset, split_seed)
        is_test = np.isin(images, test)
    else:
        is_test = np.zeros(len(images), bool)
    is_unseen_test = (is_unseen & is_test) if dataset.about.given_split else is_unseen
    return replace(
        standard,
        trainval=images[~is_unseen & ~is_test],
        test_seen=images[~is_unseen & is_test],
        test_unseen=images[is_unseen_test],
        validation_classes=validation_classes,
    )
