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

MAX_FEATURE_VALUES = 4_000_000_000  # ImageNet-1k with 2,048 features has 2.6 billion values


@dataclass(frozen=True)
class Dataset:
    """Image features, their labels, and each class's attributes.

    Get a dataset from `Dataset.from_arrays` or `czsl.load_dataset`.

    Example:
        >>> import numpy as np
        >>> random = np.random.default_rng(0)
        >>> features = random.normal(size=(100, 8))
        >>> labels = np.arange(100) % 10
        >>> attributes = random.random((10, 4))
        >>> czsl.Dataset.from_arrays(features, labels, attributes, name="mine")
        <Dataset mine: 100 images × 8, 10 classes × 4>
    """

    features: np.ndarray  # a float32 matrix with a row for each image
    labels: np.ndarray  # each image's class, as a row number of `attributes`, counted from 0
    attributes: np.ndarray  # a float32 matrix with a row for each class
    class_names: tuple[str, ...]  # the name of each row of `attributes`
    standard: StandardSplit  # the dataset's own split, with images counted from 0
    name: str = "arrays"  # the dataset's name in results
    about: About = field(default_factory=About)  # notes on how the dataset was made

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
        """Makes a dataset that you can pass in place of a dataset's name. It takes arrays, tensors and DataFrames.

        Args:
            features: a matrix with a row for each image.
            labels: each image's class, as the class's name or as its row of `attributes`, counted from 0.
            attributes: a matrix with a row for each class, or a dict or a DataFrame from class names to rows. Each row
                is scaled to unit length, as in the benchmarks. The order of the rows is the class order.
            class_names: the name of each row of `attributes`.
            name: the dataset's name in results.
            seed: the seed that draws the unseen classes and the test images of the dynamic and offline settings.
            roles: a dict from a class to `unseen`, `val` or `seen`. A class that is not in the dict is seen.
            split: `train`, `val` or `test` for each image.

        Returns:
            The `Dataset`.
        """
        given_split = Given(seed=seed, roles=roles, parts=split)
        matrix, class_numbers, attribute_rows, names, standard, name, about = dataset_fields(
            features, labels, attributes, class_names, name, given_split
        )
        return cls(matrix, class_numbers, attribute_rows, names, standard, name, about)

    def __repr__(self) -> str:
        images, width = self.features.shape
        classes, attributes = self.attributes.shape
        return f"<Dataset {self.name}: {images:,} images × {width:,}, {classes:,} classes × {attributes:,}>"

    def __post_init__(self) -> None:
        self._check_shapes()
        self._check_values()
        self._check_standard_split()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything in the data that can change a score.

        Other details, such as the order in which the split lists its images, do not change the digest.
        """
        split = self.standard
        indices = [split.trainval, split.test_seen, split.test_unseen, split.validation_classes]
        if len(split.validation_images):
            indices.append(split.validation_images)
        sorted_indices = [np.sort(index) for index in indices]
        return digest_arrays(self.features, self.labels, self.attributes, *sorted_indices)

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the row number of the first image that has the same features."""
        return first_equal_rows(self.features)

    @property
    def has_repeats(self) -> bool:
        """Whether any two images have the same features."""
        return bool((self.originals != np.arange(len(self.labels))).any())

    def _check_shapes(self) -> None:
        classes = len(self.attributes)
        if len(self.features) != len(self.labels):
            raise InputError(f"There are features for {len(self.features)} images but {len(self.labels)} labels.")
        if len(self.class_names) != classes:
            raise InputError(f"There are {len(self.class_names)} class names but attributes for {classes} classes.")
        if not 2 <= classes <= MAX_CLASSES:
            raise InputError(f"There are {classes:,} classes; czsl takes from 2 to {MAX_CLASSES:,}.")
        undescribed = np.flatnonzero(self.labels >= classes)
        if len(undescribed):
            image = undescribed[0]
            raise InputError(
                f"Image {image + 1} has label {self.labels[image] + 1}, but only {classes} classes have attributes."
            )

    def _check_values(self) -> None:
        images = np.flatnonzero(~np.isfinite(self.features).all(axis=1))
        if len(images):
            name = self.class_names[self.labels[images[0]]]
            raise InputError(f"The features of image {images[0] + 1} (class '{name}') hold NaN or infinity.")
        classes = np.flatnonzero(~np.isfinite(self.attributes).all(axis=1))
        if len(classes):
            raise InputError(f"The attributes of class '{self.class_names[classes[0]]}' hold NaN or infinity.")

    def _check_standard_split(self) -> None:
        split = self.standard
        images = np.concatenate([split.trainval, split.test_seen, split.test_unseen])
        if len(images) and images.max() >= len(self.labels):
            raise InputError(
                f"The split names image {images.max() + 1}, but there are {len(self.labels)} images. "
                "Do the features and the split belong to the same dataset?"
            )
        repeated = np.flatnonzero(np.bincount(images) > 1)
        if len(repeated):
            raise InputError(f"Image {repeated[0] + 1} is listed twice in the split. Each image has one role.")
        seen_and_unseen = np.intersect1d(self.labels[split.trainval], self.labels[split.test_unseen])
        if len(seen_and_unseen):
            name = self.class_names[seen_and_unseen[0]]
            raise InputError(f"Class '{name}' is in test_unseen_loc, but has training images too.")
