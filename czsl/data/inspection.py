"""What a dataset holds, and what in it would spoil a result."""

from typing import Any

import numpy as np

from czsl.data.dataset import Dataset, first_equal_rows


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
    if len(blank := np.flatnonzero(~dataset.features.any(axis=1))):
        found.append(f"The features of image {blank[0] + 1} (class '{names[dataset.labels[blank[0]]]}') are all zero.")
    return found
