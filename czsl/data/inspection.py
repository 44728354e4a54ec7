"""Summarises a dataset, and finds problems in the data that would spoil a result."""

import math
from typing import Any

import numpy as np

from czsl.data.dataset import Dataset, first_equal_rows
from czsl.data.names import few


def describe(dataset: Dataset) -> dict[str, Any]:
    labels = dataset.labels
    split = dataset.standard
    counts = np.bincount(labels, minlength=len(dataset.attributes))
    return {
        "images": len(labels),
        "repeated_images": len(labels) - len(np.unique(dataset.originals)),
        "width": dataset.features.shape[1],
        "signed": bool(dataset.features.min() < 0),
        "classes": len(counts),
        "images_per_class": [int(counts.min()), int(counts.max())],
        "attributes": dataset.attributes.shape[1],
        "seen_classes": len(np.unique(labels[split.trainval])),
        "validation_classes": len(split.validation_classes),
        "unseen_classes": len(np.unique(labels[split.test_unseen])),
        "fingerprint": dataset.fingerprint,
    }


def warnings(dataset: Dataset) -> list[str]:
    names = dataset.class_names
    messages = []
    for twin, first in enumerate(first_equal_rows(dataset.attributes)):
        if twin != first:
            messages.append(
                f"'{names[first]}' and '{names[twin]}' have the same description, so few methods can part them."
            )
            break

    seen_classes = np.unique(dataset.labels[dataset.standard.trainval])
    in_any_class = dataset.attributes.any(axis=0)
    in_a_seen_class = dataset.attributes[seen_classes].any(axis=0)
    only_unseen = np.flatnonzero(in_any_class & ~in_a_seen_class)
    if len(only_unseen) and (dataset.about.roles == "given" or not dataset.about.tests_seen):
        titles = dataset.about.attribute_names
        listed = few([titles[column] if titles else f"number {column + 1}" for column in only_unseen.tolist()])
        messages.append(f"No seen class has these attributes, so no method can learn what they look like: {listed}.")

    blank_images = np.flatnonzero(~dataset.features.any(axis=1))
    if len(blank_images):
        image = blank_images[0]
        messages.append(f"The features of image {image + 1} (class '{names[dataset.labels[image]]}') are all zero.")
    return messages


def unlike_scales(features: np.ndarray) -> tuple[float, float] | None:
    """Returns the smallest and the largest column size if a few columns are far larger than the rest, or else None.

    A column's size is the mean absolute value of its non-zero entries, in a sample of up to 2,000 rows. The features
    of a pretrained backbone should pass this test: some of their columns are always or mostly zero, but many columns
    have similar sizes.
    """
    step = math.ceil(len(features) / 2000)
    rows = np.abs(features[::step]).astype(float)
    sizes = rows.sum(axis=0) / np.maximum(1, np.count_nonzero(rows, axis=0))
    sizes = sizes[sizes > 1e-8 * sizes.max()]
    if not len(sizes):
        return None
    lower_quartile = np.quantile(sizes, 0.25, method="lower")
    largest = sizes.max()
    share_of_large_columns = np.mean(sizes > largest / 30)
    enough_share = 0.5 if len(sizes) < 64 else 0.1
    if largest > 100 * lower_quartile and share_of_large_columns < enough_share:
        return sizes.min(), largest
    return None
