"""Predictions for a user's files: features or photographs, among the model's classes and any others."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from czsl.api.arguments import Arguments
from czsl.api.progress import progress_bar
from czsl.data import arrays
from czsl.data.about import About
from czsl.data.names import in_order_of, matched
from czsl.errors import CzslError, InputError
from czsl.files import to_csv
from czsl.ingest import texts
from czsl.ingest.descriptions import read_attributes
from czsl.ingest.features import read_features
from czsl.ingest.images import find_images
from czsl.ingest.importing import named_labels
from czsl.ingest.tables import Hints
from czsl.options import Overwrite, PredictOptions
from czsl.overwriting import check_replaceable, write_for_user

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel

log = logging.getLogger(__name__)

MOST_WORDS_IN_A_NAME = 4


@dataclass(frozen=True)
class Predictions:
    """What `Model.predict_files` found."""

    images: Sequence[object]  # each one's number or file
    classes: list[list[str]]  # each one's likeliest
    scores: list[list[float]]
    agreeing: int | None  # with the labels that came with them, if those name any of the candidates

    def to_csv(self) -> str:
        """A row for each image, with its likeliest classes and their scores."""
        further = (f"{title}_{rank + 1}" for rank in range(1, len(self.classes[0])) for title in ("class", "score"))
        rows = (
            [image, *(cell for name, score in ranked for cell in (name, round(score, 6)))]
            for image, ranked in zip(self.images, self._ranked(), strict=True)
        )
        return to_csv([["image", "class", "score", *further], *rows])

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "predictions": [names[0] for names in self.classes],
            "scores": [scores[0] for scores in self.scores],
            "images": self.images,
            "top": [[{"class": name, "score": score} for name, score in ranked] for ranked in self._ranked()],
        }

    def _ranked(self) -> list[list[tuple[str, float]]]:
        return [[*zip(*each, strict=True)] for each in zip(self.classes, self.scores, strict=True)]


def predict_files(model: "TrainedModel", file: Path | None, arguments: Arguments) -> Predictions:
    asked, hints, force = arguments.build(PredictOptions), arguments.build(Hints), arguments.build(Overwrite).force
    if (asked.features is None) == (asked.images is None):
        raise InputError("Give either --features FILE or --images DIR.")
    if asked.to:
        inputs = [file, asked.features, asked.images, asked.attributes, hints.class_names]
        check_replaceable(asked.to, "table of predictions", force, inputs)
    found = _predictions(model, asked, hints)
    if asked.to:
        write_for_user(asked.to, "table of predictions", found.to_csv().encode(), force)
    return found


def blocks_of_scores(
    record: "TrainedModel", features: Any, names: Sequence[str], rows: np.ndarray, doubtful: bool
) -> Iterator[np.ndarray]:
    from czsl.training.failure import Failure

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


def _predictions(model: "TrainedModel", asked: PredictOptions, hints: Hints) -> Predictions:
    features, images, attributes, classes = asked.features, asked.images, asked.attributes, asked.classes
    about, names, rows, doubtful = model.about, [*model.class_names], model.attributes, False
    top = asked.top or (3 if images else 1)
    if attributes:
        table = read_attributes(attributes, None, hints)
        doubtful = not (table.columns and about.attribute_names)
        if table.columns and doubtful and not matched(table.names, names):
            raise InputError(
                f"The model does not know its attributes' names, so the order of the columns of {attributes} cannot "
                "be checked. Add the row of a class that it knows. Or, if they are in its order, delete their titles."
            )
        names, rows = table.names, table.vectors[:, in_order_of(about.attribute_names, table.columns, "attributes")]
    if classes:
        names, rows = _with_further(names, rows, classes, about)
    shown: Sequence[object]
    if features:
        found = read_features(features, None, hints, whole=False)
        matrix = found.matrix[:, in_order_of(about.feature_names, found.columns, "features")]
        shown, labels = [*range(1, len(matrix) + 1)], named_labels(found.labels or [], hints) if found.labels else []
    else:
        assert images
        paths, matrix = _extracted(images, about)
        shown, labels = [*map(str, paths)], [path.parent.name for path in paths]
    hints.check_all_used()

    likeliest, scores = list[list[int]](), list[list[float]]()
    for block in blocks_of_scores(model, matrix, names, rows, doubtful):
        order = np.argsort(-block, axis=1, kind="stable")[:, :top]
        likeliest += order.tolist()
        scores += np.take_along_axis(block, order, axis=1).tolist()
    places = matched([*{*labels}], names)
    agreeing = (
        sum(places.get(label) == best[0] for label, best in zip(labels, likeliest, strict=True)) if places else None
    )
    return Predictions(shown, [[names[place] for place in each] for each in likeliest], scores, agreeing)


def _with_further(
    names: list[str], rows: np.ndarray, typed: Sequence[str], about: About
) -> tuple[list[str], np.ndarray]:
    if not (about.only_text and about.text_model):
        raise InputError(
            "--class needs a model whose classes a text model described. This one needs each class's attributes: give "
            "them with --attributes, or train on a description from `czsl data describe`."
        )
    further = {}
    for name, _, sentence in (map(str.strip, text.partition(":")) for text in typed):
        if matched([name], names):
            log.info("'%s' is among the candidates already.", name)
        else:
            further[name] = sentence or (texts.prompt(name) if len(name.split()) <= MOST_WORDS_IN_A_NAME else name)
    if not further:
        return names, rows
    return [*names, *further], np.vstack([rows, texts.embed([*further.values()], about.text_model)])


def _extracted(place: Path, about: About) -> tuple[list[Path], np.ndarray]:
    from czsl.ingest.extraction import extract

    if not about.extractor:
        raise InputError(
            "This model does not know what its features were extracted with: only a dataset that this release's "
            "`czsl data extract` made records that. Extract the features in the same way, and give --features."
        )
    paths = [place] if place.is_file() else find_images(place)
    with progress_bar("Extracting", log_tenths=len(paths) > 1000) as progress:
        extracted = extract(paths, about.extractor, None, progress)
    if not any(extracted.readable):
        raise InputError(f"{place} holds no image that can be read.")
    return [*compress(paths, extracted.readable)], extracted.features
