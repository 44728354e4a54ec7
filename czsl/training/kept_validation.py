"""What a calibrated model keeps, so that it can solve for its seen offset again when it is taught.

The rule `past` needs images of the old classes, and the user may no longer have those. So the model keeps a few rows of
each class, and the curves of the latest tasks. When a task arrives, the model scores the kept rows and the new images
before it learns. That gives one more curve, and the new offset is the best one over the latest curves, as in a run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from czsl.protocol.calibration import POOLED_TASKS, Curve
from czsl.protocol.splits import draw_shots

ROWS_PER_CLASS = 5


@dataclass(frozen=True)
class KeptValidation:
    features: np.ndarray  # as the learner takes them
    labels: np.ndarray
    curves: Sequence[Curve] = ()  # from just before each of the latest tasks

    @classmethod
    def empty(cls, width: int) -> "KeptValidation":
        return cls(np.empty((0, width), np.float32), np.empty(0, int))

    def with_classes(self, features: np.ndarray, labels: np.ndarray, seed: int) -> "KeptValidation":
        """Adds a few of these rows for each class that has none yet."""
        of_new_classes = np.flatnonzero(~np.isin(labels, self.labels))
        if not len(of_new_classes):
            return self
        rows = draw_shots(of_new_classes, labels, ROWS_PER_CLASS, seed)
        return KeptValidation(
            np.vstack([self.features, features[rows]]), np.append(self.labels, labels[rows]), self.curves
        )

    def with_curves(self, curves: Sequence[Curve]) -> "KeptValidation":
        latest = [*self.curves, *curves][-POOLED_TASKS:]
        return KeptValidation(self.features, self.labels, latest)

    def to_tensors(self) -> dict[str, Any]:
        curves = [[torch.tensor(array) for array in curve] for curve in self.curves]
        return {"features": torch.tensor(self.features), "labels": torch.tensor(self.labels), "curves": curves}

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Any]) -> "KeptValidation":
        curves = [Curve(*(tensor.numpy(force=True) for tensor in curve)) for curve in stored["curves"]]
        return cls(stored["features"].numpy(force=True), stored["labels"].numpy(force=True), curves)
