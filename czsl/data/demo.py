"""A small synthetic dataset, for trying czsl with no download."""

from dataclasses import replace

import numpy as np

from czsl.data.dataset import Dataset, StandardSplit

CLASSES = 40
UNSEEN_CLASSES = 10
IMAGES_PER_CLASS = 80
ATTRIBUTES = 16
WIDTH = 64


def generate() -> Dataset:
    """Generates the demo dataset.

    The mean of a class's features is a non-linear function of its attributes, plus a part that no attribute explains.
    """
    random = np.random.RandomState(0)  # NumPy never changes this generator's stream
    attributes = random.rand(CLASSES, ATTRIBUTES) ** 2
    attributes /= np.linalg.norm(attributes, axis=1, keepdims=True)
    hidden = np.tanh((attributes - attributes.mean(axis=0)) @ random.randn(ATTRIBUTES, 32) * 2)
    means = hidden @ random.randn(32, WIDTH) / 32**0.5 + 0.3 * random.randn(CLASSES, WIDTH)
    labels = np.repeat(np.arange(CLASSES), IMAGES_PER_CLASS)
    features = 0.3 * np.maximum(means[labels] + 1.2 * random.randn(len(labels), WIDTH), 0)

    images = np.arange(len(labels))
    unseen = labels % (CLASSES // UNSEEN_CLASSES) == 3
    held_out = images % 5 == 0
    standard = StandardSplit(
        trainval=images[~unseen & ~held_out],
        test_seen=images[~unseen & held_out],
        test_unseen=images[unseen],
        validation_classes=images[:0],
    )
    names = tuple(f"synthetic {number + 1}" for number in range(CLASSES))
    # Rounding hides last-bit differences between processors, which would change the fingerprint.
    return Dataset(
        features=features.round(4).astype(np.float32),
        labels=labels,
        attributes=attributes.round(4).astype(np.float32),
        class_names=names,
        standard=standard,
    )


def in_one_space(dataset: Dataset) -> Dataset:
    """Returns the same images, with class descriptions that lie in the space of the image features.

    Each description is the class's mean feature vector plus noise. This imitates the text tower of a model such as
    CLIP, which describes a class only roughly.
    """
    classes = range(len(dataset.attributes))
    means = np.array([dataset.features[dataset.labels == label].mean(axis=0) for label in classes])
    means -= means.mean(axis=0)
    noise = np.random.RandomState(0).randn(*means.shape)
    descriptions = means + means.std() * noise
    unit_descriptions = descriptions / np.linalg.norm(descriptions, axis=1, keepdims=True)
    return replace(dataset, attributes=unit_descriptions.astype(np.float32))
