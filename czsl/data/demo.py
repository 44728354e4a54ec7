"""A small synthetic dataset, for trying czsl with no download."""

from dataclasses import replace

import numpy as np

from czsl.data.dataset import Dataset, StandardSplit

CLASSES, UNSEEN_CLASSES, IMAGES_PER_CLASS, ATTRIBUTES, WIDTH = 40, 10, 80, 16, 64


def generate() -> Dataset:
    """Class means are a non-linear function of the attributes, plus a part that no attribute explains."""
    random = np.random.RandomState(0)  # NumPy never changes this generator's stream
    attributes = random.rand(CLASSES, ATTRIBUTES) ** 2
    attributes /= np.linalg.norm(attributes, axis=1, keepdims=True)
    hidden = np.tanh((attributes - attributes.mean(axis=0)) @ random.randn(ATTRIBUTES, 32) * 2)
    means = hidden @ random.randn(32, WIDTH) / 32**0.5 + 0.3 * random.randn(CLASSES, WIDTH)
    labels = np.repeat(np.arange(CLASSES), IMAGES_PER_CLASS)
    features = 0.3 * np.maximum(means[labels] + 1.2 * random.randn(len(labels), WIDTH), 0)

    images = np.arange(len(labels))
    unseen, held_out = labels % (CLASSES // UNSEEN_CLASSES) == 3, images % 5 == 0
    standard = StandardSplit(images[~unseen & ~held_out], images[~unseen & held_out], images[unseen], images[:0])
    names = tuple(f"synthetic {number + 1}" for number in range(CLASSES))
    # Rounding hides last-bit differences between processors, which would change the fingerprint.
    return Dataset(
        features.round(4).astype(np.float32), labels, attributes.round(4).astype(np.float32), names, standard
    )


def in_one_space(dataset: Dataset) -> Dataset:
    """The same images, with each class described in their own space, as a text tower would: roughly."""
    means = np.array(
        [dataset.features[dataset.labels == label].mean(axis=0) for label in range(len(dataset.attributes))]
    )
    means -= means.mean(axis=0)
    names = means + means.std() * np.random.RandomState(0).randn(*means.shape)
    return replace(dataset, attributes=(names / np.linalg.norm(names, axis=1, keepdims=True)).astype(np.float32))
