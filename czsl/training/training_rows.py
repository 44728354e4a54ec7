"""Finds the attributes of a learner that hold training rows, so that a model can be given away without them.

A learner may keep its rows in any container, at unit length, transposed, or as a module's weights. So czsl looks at
every array in the learner, and tests whether any of its rows points in the direction of a training row.
"""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np
import scipy  # SciPy loads scipy.spatial on first use, so a trial's process never loads it
from torch import Tensor

from czsl.data.arrays import unit_rows
from czsl.methods import Learner
from czsl.methods.learner import FeatureStore
from czsl.methods.state.snapshot import held

PROJECTED_WIDTH = 16  # rows are compared in a random projection, which is much faster
SAME_DIRECTION = 2e-3  # the distance between two unit rows that differ only by rounding to half precision
_NOT_STATE = ("config", "problem")


def attributes_with_rows(learner: Learner, training_rows: np.ndarray) -> list[str]:
    """Returns the names of the learner's attributes that hold any of `training_rows`, or a replay memory."""
    width = training_rows.shape[1]
    projection = np.random.RandomState(0).randn(width, PROJECTED_WIDTH).astype(np.float32) / PROJECTED_WIDTH**0.5
    known = scipy.spatial.KDTree(unit_rows(training_rows[training_rows.any(axis=1)]) @ projection)

    def holds_a_training_row(rows: np.ndarray) -> bool:
        projected = unit_rows(rows[np.isfinite(rows).all(axis=1)]) @ projection
        distances, _ = known.query(projected, distance_upper_bound=SAME_DIRECTION)
        return bool(np.isfinite(distances).any())

    names = []
    for name in vars(learner):
        if name in _NOT_STATE:
            continue
        if has_replay_memory(learner, name) or any(map(holds_a_training_row, feature_rows(learner, name))):
            names.append(name)
    return names


def has_replay_memory(learner: Learner, name: str) -> bool:
    return any(len(store) for store in _held_in(learner, name, FeatureStore))


def feature_rows(learner: Learner, name: str) -> Iterator[np.ndarray]:
    """Yields each array under an attribute that is as wide as the features, as a matrix of such rows."""
    width = learner.problem.width
    tensors = [each for each in _held_in(learner, name, Tensor) if each.is_floating_point() and not each.is_sparse]
    arrays = [tensor.float().numpy(force=True) for tensor in tensors]
    arrays += [each for each in _held_in(learner, name, np.ndarray) if each.dtype.kind == "f"]
    for array in arrays:
        if array.ndim and array.shape[-1] == width:
            yield array.reshape(-1, width)
        if array.ndim == 2 and array.shape[0] == width:
            yield array.T


def _held_in(learner: Learner, name: str, kind: type) -> list:
    only_that_attribute = SimpleNamespace(value=getattr(learner, name), problem=learner.problem)
    return held(only_that_attribute, kind, skipped=[learner])
