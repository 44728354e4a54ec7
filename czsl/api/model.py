"""A trained model, as its owner sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from czsl.api.calls import public_call
from czsl.api.keywords import PathLike, as_path
from czsl.data import arrays
from czsl.data.tables import key
from czsl.errors import CzslError, InputError
from czsl.files import check_file_writable
from czsl.training import model as stored
from czsl.training.failure import Failure


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    scores: list[float]  # each one's own
    agreeing: int | None  # with the labels that came with the features, if those name any of the candidates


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
        names, rows = self._candidates(attributes, class_names)
        best = np.concatenate([block.argmax(axis=1) for block in self._blocks(features, names, rows)])
        numbered = all(name.isdecimal() and str(int(name)) == name for name in names)
        return np.array([*map(int, names)] if numbered else names)[best]

    @public_call()
    def scores(self, features: Any, attributes: Any = None, class_names: Sequence[str] | None = None) -> np.ndarray:
        """(images, classes), less the seen offset. The arguments are those of `predict`."""
        return np.vstack([*self._blocks(features, *self._candidates(attributes, class_names))])

    @public_call()
    def save(self, to: PathLike) -> None:
        """Into the file `to`, for `czsl.load` and `czsl predict`."""
        check_file_writable(path := as_path(to, "to"))
        self.record.save(path)

    @public_call()
    def predict_files(self, features: Path, attributes: Path | None, decimal: str | None) -> Predictions:
        from czsl.data.descriptions import read_attributes
        from czsl.data.features import read_features

        matrix, labels = read_features(features, decimal=decimal)
        table = read_attributes(attributes, decimal=decimal) if attributes else None
        names, rows = (table.names, table.vectors) if table else self._candidates(None, None)
        classes, scores = list[str](), list[float]()
        for block in self._blocks(matrix, names, rows):
            classes += [names[best] for best in block.argmax(axis=1)]
            scores += block.max(axis=1).tolist()
        if not labels or not {*map(key, {*labels})} & {*map(key, names)}:
            return Predictions(classes, scores, None)
        return Predictions(classes, scores, sum(key(a) == key(b) for a, b in zip(labels, classes, strict=True)))

    def __repr__(self) -> str:
        recipe = self.record.recipe
        return f"<Model: {recipe.method.label} on {recipe.data.label}, {len(self.classes)} classes>"

    def _candidates(self, attributes: Any, class_names: Sequence[str] | None) -> tuple[list[str], np.ndarray]:
        if attributes is None:
            if class_names is not None:
                raise InputError("class_names names the rows of attributes, so it needs them.")
            return self.classes, self.record.attributes
        names, rows = arrays.described(attributes, class_names)
        if names is None:
            raise InputError(
                "Name the candidate classes, with class_names or a dict: names tell which were trained on."
            )
        if not np.isfinite(rows).all():
            raise InputError("attributes holds NaN or infinity.")
        return names, rows

    def _blocks(self, features: Any, names: Sequence[str], rows: np.ndarray) -> Iterator[np.ndarray]:
        matrix = arrays.as_matrix(features, "features", np.float32)
        if not np.isfinite(matrix).all():
            raise InputError("features holds NaN or infinity.")
        try:
            yield from self.record.scores(matrix, names, rows)
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # it runs the user's own code
            raise CzslError(f"The model could not score these images: {Failure.of(error).message}") from error
