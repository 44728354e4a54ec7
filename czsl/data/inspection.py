"""What a dataset holds, and what in it would spoil a result."""

from typing import Any

import numpy as np

from czsl.data.dataset import Dataset, first_equal_rows
from czsl.data.names import few


def describe(dataset: Dataset) -> dict[str, Any]:
    labels, split = dataset.labels, dataset.standard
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
    names, found = dataset.class_names, []
    for twin, first in enumerate(first_equal_rows(dataset.attributes)):
        if twin != first:
            found.append(
                f"'{names[first]}' and '{names[twin]}' have the same description, so few methods can part them."
            )
            break
    seen, titles = np.unique(dataset.labels[dataset.standard.trainval]), dataset.about.attribute_names
    only_unseen = np.flatnonzero(dataset.attributes.any(axis=0) & ~dataset.attributes[seen].any(axis=0))
    if len(only_unseen) and (dataset.about.roles == "given" or not dataset.about.tests_seen):
        listed = few([titles[column] if titles else f"number {column + 1}" for column in only_unseen.tolist()])
        found.append(f"No seen class has these attributes, so no method can learn what they look like: {listed}.")
    if len(blank := np.flatnonzero(~dataset.features.any(axis=1))):
        found.append(f"The features of image {blank[0] + 1} (class '{names[dataset.labels[blank[0]]]}') are all zero.")
    return found


def unlike_scales(features: np.ndarray) -> tuple[float, float] | None:
    """Returns a small and the largest column's size, if a few columns dwarf the rest.

    A size is taken over the entries that are not zero. A backbone has dead and rare columns, but many of like size.
    """
    rows = np.abs(features[:: -(-len(features) // 2000)]).astype(float)
    sizes = rows.sum(axis=0) / np.maximum(1, np.count_nonzero(rows, axis=0))
    if not len(sizes := sizes[sizes > 1e-8 * sizes.max()]):
        return None
    small, largest, share = np.quantile(sizes, 0.25, method="lower"), sizes.max(), 0.5 if len(sizes) < 64 else 0.1
    return (sizes.min(), largest) if largest > 100 * small and np.mean(sizes > largest / 30) < share else None
