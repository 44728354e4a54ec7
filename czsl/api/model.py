"""A trained model, as its owner sees it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from czsl.api.calls import public_call
from czsl.api.keywords import PathLike, as_path
from czsl.data import arrays
from czsl.data.names import in_order_of
from czsl.errors import CzslError, InputError
from czsl.fields import truth
from czsl.training import model as stored
from czsl.training.failure import Failure


class Model:
    def __init__(self, record: stored.Model) -> None:
        self.record = record

    @property
    def classes(self) -> list[str]:
        """Those of its dataset, in the order of the columns of `scores`."""
        return [*self.record.class_names]

    @public_call()
    def predict(self, features: Any, attributes: Any = None, class_names: Sequence[str] | None = None) -> np.ndarray:
        """Each image's class: its name, or its number where the classes have only numbers.

        Args:
            features: a row for each image.
            attributes: other candidate classes than its dataset's, in any form that `Dataset.from_arrays` takes.
                A class counts as seen if it was trained on under that name.
            class_names: the name of each row of `attributes`.
        """
        names, rows, doubtful = self._candidates(attributes, class_names)
        blocks = blocks_of_scores(self.record, features, names, rows, doubtful)
        best = np.concatenate([block.argmax(axis=1) for block in blocks])
        numbered = all(name.isdecimal() and str(int(name)) == name for name in names)
        return np.array([*map(int, names)] if numbered else names)[best]

    @public_call()
    def scores(self, features: Any, attributes: Any = None, class_names: Sequence[str] | None = None) -> np.ndarray:
        """(images, classes), less the seen offset. The arguments are those of `predict`."""
        return np.vstack([*blocks_of_scores(self.record, features, *self._candidates(attributes, class_names))])

    @public_call()
    def save(self, to: PathLike, *, force: bool = False) -> None:
        """Into the file `to`, for `czsl.load` and `czsl predict`. `force` replaces a file that is not a model."""
        self.record.save(as_path(to, "to"), truth("force", force))

    def __repr__(self) -> str:
        recipe = self.record.recipe
        return f"<Model: {recipe.method.label} on {recipe.data.label}, {len(self.classes)} classes>"

    def _candidates(self, attributes: Any, class_names: Sequence[str] | None) -> tuple[list[str], np.ndarray, bool]:
        """Their names, their attributes, and whether the order of those is in doubt."""
        if attributes is None:
            if class_names is not None:
                raise InputError("class_names names the rows of attributes, so it needs them.")
            return self.classes, self.record.attributes, False
        names, rows = arrays.described(attributes, class_names)
        if names is None:
            raise InputError(
                "Name the candidate classes, with class_names or a dict: names tell which were trained on."
            )
        if not np.isfinite(rows).all():
            raise InputError("attributes holds NaN or infinity.")
        trained, given = self.record.about.attribute_names, arrays.column_names(attributes)
        return names, rows[:, in_order_of(trained, given, "attributes")], not (trained and given)


def blocks_of_scores(
    record: stored.Model, features: Any, names: Sequence[str], rows: np.ndarray, doubtful: bool
) -> Iterator[np.ndarray]:
    matrix = arrays.as_matrix(features, "features", np.float32)
    matrix = matrix[:, in_order_of(record.about.feature_names, arrays.column_names(features), "features")]
    if not np.isfinite(matrix).all():
        raise InputError("features holds NaN or infinity.")
    try:
        yield from record.scores(matrix, names, rows, doubtful)
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # it runs the user's own code
        raise CzslError(f"The model could not score these images: {Failure.of(error).message}") from error
