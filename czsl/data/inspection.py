"""What a dataset holds, and what in it would spoil a result."""

from typing import Any

import numpy as np

from czsl.data.dataset import Dataset


def describe(dataset: Dataset) -> dict[str, Any]:
    labels, split = dataset.labels, dataset.standard
    counts = np.bincount(labels, minlength=len(dataset.attributes))
    return {
        "images": len(labels),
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


def doubts(dataset: Dataset) -> list[str]:
    names, found = dataset.class_names, []
    if twins := _first_repeat(dataset.attributes):
        found.append(
            f"'{names[twins[0]]}' and '{names[twins[1]]}' have the same description, so few methods can part them."
        )
    if copies := _first_repeat(dataset.features):
        found.append(
            f"Images {copies[0] + 1} and {copies[1] + 1} (class '{names[dataset.labels[copies[1]]]}') have the same "
            "features. A copy on each side of the split flatters a score."
        )
    if len(blank := np.flatnonzero(~dataset.features.any(axis=1))):
        found.append(f"The features of image {blank[0] + 1} (class '{names[dataset.labels[blank[0]]]}') are all zero.")
    return found


def _first_repeat(rows: np.ndarray) -> tuple[int, int] | None:
    first: dict[int, int] = {}
    for number, row in enumerate(rows):
        if (earlier := first.setdefault(hash(row.tobytes()), number)) != number:
            return earlier, number
    return None
