"""Which images are held out. A split looks at features only to keep equal rows on one side."""

import math
from dataclasses import replace

import numpy as np

from czsl.data.dataset import Dataset
from czsl.data.split import StandardSplit
from czsl.hashing import derive_seed

HELD_OUT = 0.2
REFERENCE_SEED = 42


def shuffled(items: np.ndarray, seed: int, *purpose: str | int) -> np.ndarray:
    # RandomState's stream is frozen, so a stored result keeps its split under every NumPy.
    return np.random.RandomState(derive_seed(seed, *purpose)).permutation(items)


def hold_out(images: np.ndarray, labels: np.ndarray, seed: int, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    """(kept, held out): a fifth of each class's images, at least one, but never its last."""
    images = np.sort(images)
    images = images[np.argsort(labels[images], kind="stable")]
    held, random = [images[:0]], np.random.RandomState()  # making one for each class would cost most of the time
    for members in np.split(images, np.flatnonzero(np.diff(labels[images])) + 1):
        if len(members) > 1:
            count = max(1, round(HELD_OUT * len(members)))
            random.seed(derive_seed(seed, purpose, int(labels[members[0]])))
            held.append(random.permutation(members)[:count])
    held_out = np.sort(np.concatenate(held))
    return np.setdiff1d(images, held_out), held_out


def draw_shots(images: np.ndarray, labels: np.ndarray, shots: int, seed: int) -> np.ndarray:
    """Draws `shots` of each class's images. A draw of fewer shots with the same seed is a subset."""
    drawn = []
    for label in np.unique(labels[images]):
        members = np.sort(images[labels[images] == label])
        drawn.append(shuffled(members, seed, "shots", int(label))[:shots])
    return np.sort(np.concatenate(drawn))


def hold_out_reference(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(kept, test) as in ICGZSL's released code. It is not stratified, so a class can lack test images."""
    order = images[np.random.RandomState(REFERENCE_SEED).permutation(len(images))]
    count = math.ceil(HELD_OUT * len(images))
    return np.sort(order[count:]), np.sort(order[:count])


def together(sides: tuple[np.ndarray, np.ndarray], originals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(kept, held out), with each image on the side of the first of its equals. A copy would bias the score upwards."""
    images = np.sort(np.concatenate(sides))
    _, first, group = np.unique(originals[images], return_index=True, return_inverse=True)
    held = np.isin(images[first], sides[1])[group]
    return images[~held], images[held]


def draw_classes(classes: np.ndarray, seed: int) -> np.ndarray:
    """A fifth of the classes, to play the unseen ones in validation."""
    return shuffled(np.sort(classes), seed, "validation classes")[: max(1, round(HELD_OUT * len(classes)))]


def own_split(dataset: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(kept, test) by the dataset's own test images. A benchmark's unseen class has only those, so a fifth stay so."""
    labels, standard = dataset.labels, dataset.standard
    test = np.concatenate([standard.test_seen, standard.test_unseen])
    kept = np.setdiff1d(np.arange(len(labels)), test)
    untrained = ~np.isin(labels[test], labels[kept])
    freed, held = together(hold_out(test[untrained], labels, seed, "test"), dataset.originals)
    return np.union1d(kept, freed), np.union1d(test[~untrained], held)


def with_drawn_roles(dataset: Dataset, classes: np.ndarray, seed: int, split_seed: int) -> StandardSplit:
    """Draws as many of `classes` as unseen, and for validation, as the dataset's own split has."""
    labels, standard, images = dataset.labels, dataset.standard, np.arange(len(dataset.labels))
    counts = [np.isin(classes, own).sum() for own in (labels[standard.test_unseen], standard.validation_classes)]
    unseen, validation, _ = np.split(shuffled(np.sort(classes), seed, "roles"), np.cumsum(counts))
    is_unseen = np.isin(labels, unseen)
    test = np.isin(images, own_split(dataset, split_seed)[1] if len(standard.test_seen) else [])
    tested = is_unseen & test if dataset.about.given_split else is_unseen
    return replace(
        standard,
        trainval=images[~is_unseen & ~test],
        test_seen=images[~is_unseen & test],
        test_unseen=images[tested],
        validation_classes=validation,
    )
