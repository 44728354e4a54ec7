"""Predictions for a user's files: features or photographs, among the model's classes and any others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from czsl.api.calls import public_call
from czsl.api.model import Model, blocks_of_scores
from czsl.api.progress import progress_bar
from czsl.data import texts
from czsl.data.about import About
from czsl.data.descriptions import read_attributes
from czsl.data.features import read_features
from czsl.data.images import find_images
from czsl.data.importing import named_labels
from czsl.data.names import in_order_of, matched
from czsl.data.tables import Hints
from czsl.errors import InputError

log = logging.getLogger(__name__)

MOST_WORDS_IN_A_NAME = 4


@dataclass(frozen=True)
class Predictions:
    images: Sequence[object]  # each one's number or file
    classes: list[list[str]]  # each one's likeliest
    scores: list[list[float]]
    agreeing: int | None  # with the labels that came with them, if those name any of the candidates


@public_call()
def predict_files(
    model: Model,
    features: Path | None,
    images: Path | None,
    attributes: Path | None,
    classes: Sequence[str],
    hints: Hints,
    top: int,
) -> Predictions:
    about, names, rows, doubtful = model.record.about, model.classes, model.record.attributes, False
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
        found = read_features(features, None, hints)
        matrix = found.matrix[:, in_order_of(about.feature_names, found.columns, "features")]
        shown, labels = [*range(1, len(matrix) + 1)], named_labels(found.labels or [], hints) if found.labels else []
    else:
        assert images
        paths, matrix = _extracted(images, about)
        shown, labels = [*map(str, paths)], [path.parent.name for path in paths]
    hints.check_all_used()

    likeliest, scores = list[list[int]](), list[list[float]]()
    for block in blocks_of_scores(model.record, matrix, names, rows, doubtful):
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
    from czsl.data.extraction import extract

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
