"""Image features, their labels, and a description of each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from czsl.data.about import About
from czsl.data.arrays import Attributes, dataset_fields
from czsl.data.split import MAX_CLASSES, Given, StandardSplit, first_equal_rows
from czsl.errors import InputError
from czsl.hashing import digest_arrays

MAX_FEATURE_VALUES = 4_000_000_000  # ImageNet-1k at 2,048 features is 2.6 billion


@dataclass(frozen=True)
class Dataset:
    """Image features, their labels, and each class's attributes. Make one with `from_arrays`."""

    features: np.ndarray  # (images, width), float32
    labels: np.ndarray  # (images,), from 0
    attributes: np.ndarray  # (classes, attributes), float32
    class_names: tuple[str, ...]
    standard: StandardSplit
    name: str = "arrays"
    about: About = field(default_factory=About)

    @classmethod
    def from_arrays(
        cls,
        features: ArrayLike,
        labels: ArrayLike,
        attributes: Attributes,
        *,
        class_names: Sequence[str] | None = None,
        name: str = "arrays",
        seed: int = 0,
        roles: Mapping[Any, str] | None = None,
        split: Sequence[str] | None = None,
    ) -> "Dataset":
        """A dataset that serves wherever a dataset's name does. Arrays, tensors and DataFrames all do.

        Args:
            features: a row for each image.
            labels: each image's class: its row of `attributes`, counted from 0, or its name.
            attributes: a row for each class, or a dict or a DataFrame from names to rows. Rows are scaled to unit
                length, as the benchmarks' are. Their order is the class order.
            class_names: the name of each row of `attributes`.
            name: what results call it.
            seed: draws the unseen classes and the test images of the dynamic and offline settings.
            roles: a dict from a class to `unseen`, `val` or `seen`. Classes that it leaves out are seen.
            split: `train`, `val` or `test` for each image.
        """
        return cls(*dataset_fields(features, labels, attributes, class_names, name, Given(seed, roles, split)))

    def __repr__(self) -> str:
        (images, width), (classes, attributes) = self.features.shape, self.attributes.shape
        return f"<Dataset {self.name}: {images:,} images × {width:,}, {classes:,} classes × {attributes:,}>"

    def __post_init__(self) -> None:
        self._check_shapes()
        self._check_values()
        self._check_standard_split()

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that can change a score, and with nothing else (such as the order of an index)."""
        split = self.standard
        indices = [split.trainval, split.test_seen, split.test_unseen, split.validation_classes]
        if len(split.validation_images):
            indices.append(split.validation_images)
        return digest_arrays(self.features, self.labels, self.attributes, *map(np.sort, indices))

    @cached_property
    def originals(self) -> np.ndarray:
        return first_equal_rows(self.features)

    @property
    def has_repeats(self) -> bool:
        return bool((self.originals != np.arange(len(self.labels))).any())

    def _check_shapes(self) -> None:
        classes = len(self.attributes)
        if len(self.features) != len(self.labels):
            raise InputError(f"There are features for {len(self.features)} images but {len(self.labels)} labels.")
        if len(self.class_names) != classes:
            raise InputError(f"There are {len(self.class_names)} class names but attributes for {classes} classes.")
        if not 2 <= classes <= MAX_CLASSES:
            raise InputError(f"There are {classes:,} classes; czsl takes from 2 to {MAX_CLASSES:,}.")
        if len(undescribed := np.flatnonzero(self.labels >= classes)):
            image = undescribed[0]
            raise InputError(
                f"Image {image + 1} has label {self.labels[image] + 1}, but only {classes} classes have attributes."
            )

    def _check_values(self) -> None:
        if len(images := np.flatnonzero(~np.isfinite(self.features).all(axis=1))):
            name = self.class_names[self.labels[images[0]]]
            raise InputError(f"The features of image {images[0] + 1} (class '{name}') hold NaN or infinity.")
        if len(classes := np.flatnonzero(~np.isfinite(self.attributes).all(axis=1))):
            raise InputError(f"The attributes of class '{self.class_names[classes[0]]}' hold NaN or infinity.")

    def _check_standard_split(self) -> None:
        split = self.standard
        images = np.concatenate([split.trainval, split.test_seen, split.test_unseen])
        if len(images) and images.max() >= len(self.labels):
            raise InputError(
                f"The split names image {images.max() + 1}, but there are {len(self.labels)} images. "
                "Do the features and the split belong to the same dataset?"
            )
        if len(repeated := np.flatnonzero(np.bincount(images) > 1)):
            raise InputError(f"Image {repeated[0] + 1} is listed twice in the split. Each image has one role.")
        if len(both := np.intersect1d(self.labels[split.trainval], self.labels[split.test_unseen])):
            raise InputError(f"Class '{self.class_names[both[0]]}' is in test_unseen_loc, but has training images too.")
