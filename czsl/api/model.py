"""The public Model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from czsl.api import keywords
from czsl.api.arguments import Arguments, as_path, takes
from czsl.api.calls import public_call
from czsl.api.keywords import PathLike, PredictKeywords
from czsl.api.predictions import Predictions, blocks_of_scores, predict_files
from czsl.data import arrays
from czsl.data.names import in_order_of
from czsl.errors import InputError
from czsl.fields import truth

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel


class Model:
    """A trained model, from `run.model` or from `czsl.load`."""

    def __init__(self, record: "TrainedModel", file: Path | None = None) -> None:
        self.record, self._file = record, file

    @property
    def classes(self) -> list[str]:
        """The classes of its dataset, in the order of the columns of `scores`."""
        return [*self.record.class_names]

    @public_call()
    def predict(
        self, features: ArrayLike, attributes: arrays.Attributes | None = None, class_names: Sequence[str] | None = None
    ) -> np.ndarray:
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
    def scores(
        self, features: ArrayLike, attributes: arrays.Attributes | None = None, class_names: Sequence[str] | None = None
    ) -> np.ndarray:
        """Each image's score for each class, less the seen offset. The arguments are those of `predict`."""
        return np.vstack([*blocks_of_scores(self.record, features, *self._candidates(attributes, class_names))])

    @takes(keywords.PREDICT)
    @public_call()
    def predict_files(self, **options: Unpack[PredictKeywords]) -> Predictions:
        """Classifies a file of features or a folder of photographs, among any classes that are described to it."""
        return predict_files(self.record, self._file, Arguments(keywords.PREDICT, options))

    @public_call()
    def save(self, to: PathLike, *, force: bool = False) -> None:
        """Writes the file `to`, for `czsl.load` and `czsl predict`. `force` replaces a file that is not a model."""
        self.record.save(as_path(to, "to"), truth("force", force))

    def __repr__(self) -> str:
        recipe = self.record.recipe
        return f"<Model: {recipe.method.label} on {recipe.data.label}, {len(self.classes)} classes>"

    def _candidates(self, attributes: Any, class_names: Sequence[str] | None) -> tuple[list[str], np.ndarray, bool]:
        """The candidates' names and attributes, and whether the order of the attributes is unknown."""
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
