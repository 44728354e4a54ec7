"""What a user gives a saved model: images, from arrays or files, and the classes to choose among."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from czsl.api.progress import progress_bar
from czsl.data import arrays
from czsl.data.about import About
from czsl.data.names import few, in_order_of, matched
from czsl.errors import CzslError, InputError
from czsl.execution.machines import choose_device
from czsl.ingest import texts
from czsl.ingest.class_lists import named_labels
from czsl.ingest.descriptions import read_attributes
from czsl.ingest.features import read_features
from czsl.ingest.images import find_images, labelled_images
from czsl.ingest.pixels import white_level_of
from czsl.ingest.tables import Hints
from czsl.options import ModelInput

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel

log = logging.getLogger(__name__)

MOST_WORDS_IN_A_NAME = 4
Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Candidates:
    names: list[str]
    rows: np.ndarray
    unnamed: bool = False  # whether no names confirm the order of the attributes

    @classmethod
    def of_arrays(cls, model: "TrainedModel", attributes: Any, class_names: Sequence[str] | None) -> "Candidates":
        if attributes is None:
            if class_names is not None:
                raise InputError("class_names names the rows of attributes, so give attributes too.")
            return cls(list(model.class_names), model.attributes)
        names, rows = arrays.described(attributes, class_names)
        if names is None:
            raise InputError(
                "Name the candidate classes, with class_names or a dict: names tell which were trained on."
            )
        if not np.isfinite(rows).all():
            raise InputError("attributes holds NaN or infinity.")
        trained = model.about.attribute_names
        given = arrays.column_names(attributes)
        return cls(names, rows[:, in_order_of(trained, given, "attributes")], not (trained and given))

    @classmethod
    def of_file(cls, model: "TrainedModel", path: Path | None, hints: Hints) -> "Candidates":
        if path is None:
            return cls(list(model.class_names), model.attributes)
        table = read_attributes(path, None, hints)
        trained = model.about.attribute_names
        if table.columns and not trained and not matched(table.names, model.class_names):
            raise InputError(
                f"The model does not know its attributes' names, so the order of the columns of {path} cannot "
                "be checked. Add the row of a class that the model knows. Or, if the columns are in the order that "
                "the model was trained on, delete their titles."
            )
        rows = table.vectors[:, in_order_of(trained, table.columns, "attributes")]
        return cls(table.names, rows, not (table.columns and trained))

    def with_typed(self, given: Sequence[str], about: About, device: Device = "auto") -> "Candidates":
        """Adds classes that are typed as a name, as `NAME: a sentence`, or as a sentence."""
        if given and not (about.only_text and about.text_model):
            raise InputError(
                "`--class` works only if a text model described the model's classes. "
                "This model needs each class's attributes: "
                "give them with `--attributes`, or train on a description from `czsl data describe`."
            )
        sentences = {}
        for name, sentence in _typed_classes(given).items():
            if not matched([name], self.names):
                is_sentence = len(name.split()) > MOST_WORDS_IN_A_NAME
                sentences[name] = sentence or (name if is_sentence else "")
            elif sentence:
                log.warning(
                    "'%s' is among the candidates already, so your sentence is not used. If you mean another class, "
                    "give that class another name.",
                    name,
                )
            else:
                log.info("'%s' is among the candidates already.", name)
        named = self.with_names([name for name, sentence in sentences.items() if not sentence], about, device)
        described = {name: sentence for name, sentence in sentences.items() if sentence}
        if not described:
            return named
        found = texts.from_texts(described, about.text_model, choose_device(device))
        return named._with(found.names, found.vectors)

    def with_names(self, names: Sequence[str], about: About, device: Device = "auto") -> "Candidates":
        """Adds the classes that are no candidates yet, if a text model described the candidates.

        The text model reads the new names in the same prompts as the earlier names.
        """
        distinct = list(dict.fromkeys(names))
        known = matched(distinct, self.names)
        further = [name for name in distinct if name not in known]
        if not further or not about.only_text:
            return self
        found = texts.from_names(further, about.text_model, about.prompts, choose_device(device))
        return self._with(further, found.vectors)

    def _with(self, names: Sequence[str], rows: np.ndarray) -> "Candidates":
        if rows.shape[1] != self.rows.shape[1]:
            raise InputError(f"The attributes are {self.rows.shape[1]} wide, and the model takes {rows.shape[1]}.")
        return replace(self, names=[*self.names, *names], rows=np.vstack([self.rows, rows]))

    def blocks_of_scores(self, model: "TrainedModel", matrix: np.ndarray) -> Iterator[np.ndarray]:
        with blaming_the_method("score these images"):
            yield from model.scores(matrix, self.names, self.rows, self.unnamed)


def _typed_classes(given: Sequence[str]) -> dict[str, str]:
    """Maps the name in each --class to the sentence after the colon, which may be empty."""
    sentences: dict[str, str] = {}
    for text in given:
        name, _, sentence = map(str.strip, text.partition(":"))
        if sentences.setdefault(name, sentence) != sentence:
            raise InputError(
                f"`--class` describes '{name}' in two ways. Give each class its own name, as in 'crane bird' and "
                "'crane machine'."
            )
    return sentences


@contextmanager
def blaming_the_method(task: str) -> Iterator[None]:
    from czsl.training.failure import Failure

    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # it runs the user's own code
        raise CzslError(f"The model could not {task}: {Failure.of(error).message}") from error


def matrix_of(features: Any, about: About) -> np.ndarray:
    matrix = arrays.as_matrix(features, "features", np.float32)
    if not np.isfinite(matrix).all():
        raise InputError("features holds NaN or infinity.")
    return matrix[:, in_order_of(about.feature_names, arrays.column_names(features), "features")]


@dataclass(frozen=True)
class GivenImages:
    shown: Sequence[object]  # each one's number or file
    labels: list[str]  # empty if they came with none
    matrix: np.ndarray | None  # None for photographs, until `extracted`
    white_level: float | None = None  # the user's --white-level

    @classmethod
    def find(cls, asked: ModelInput, about: About, hints: Hints, labelled: bool = False) -> "GivenImages":
        """Reads features, or only lists photographs, so that what is wrong is said before they are extracted."""
        if asked.features:
            found = read_features(asked.features, asked.labels, hints, whole=False)
            if labelled and not found.labels:
                raise InputError(f"{asked.features} has no labels. Give `--labels FILE`, or `--label-column TITLE`.")
            matrix = found.matrix[:, in_order_of(about.feature_names, found.columns, "features")]
            return cls(
                list(range(1, len(matrix) + 1)), named_labels(found.labels, hints) if found.labels else [], matrix
            )
        if not (place := asked.images):
            raise InputError("Give either `--features FILE` or `--images DIR`.")
        if not about.extractor:
            raise InputError(
                "This model does not know what its features were extracted with, because its dataset was not made by "
                "`czsl data extract`. Extract the features as you did for training, and give `--features`."
            )
        if not labelled:
            paths = [place] if place.is_file() else find_images(place)
            return cls(paths, [path.parent.name for path in paths], None, asked.white_level)
        paths, readings, parts = labelled_images(place, hints)
        if len(set(parts or ())) > 1 or len(readings) > 1:
            folders = few(list(dict.fromkeys(parts or readings["path"])), 4)
            raise InputError(f"{place} holds {folders}. Give a folder that holds just a folder for each class.")
        return cls(paths, named_labels(readings["top"], hints), None, asked.white_level)

    def extracted(self, about: About, device: Device = "auto") -> tuple["GivenImages", np.ndarray]:
        """Returns the images that can be read, and their features."""
        if self.matrix is not None:
            return self, self.matrix
        from czsl.ingest.extraction import extract

        files = [Path(str(path)) for path in self.shown]
        white_level = white_level_of(files, given=self.white_level, trained=about.white_level)
        chosen_device = choose_device(device)
        with progress_bar("Extracting", log_tenths=len(files) > 1000) as progress:
            found = extract(files, str(about.extractor), None, progress, chosen_device, white_level)
        if not any(found.readable):
            raise InputError("There is no image that can be read.")
        paths = [str(path) for path in compress(self.shown, found.readable)]
        labels = list(compress(self.labels, found.readable))
        return GivenImages(paths, labels, found.features), found.features
