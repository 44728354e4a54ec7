"""What a saved model makes of a user's images: its predictions, and how many of them are right."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from czsl.api.display import Shown
from czsl.api.model_inputs import Candidates, Device, GivenImages
from czsl.data.names import few, matched
from czsl.errors import InputError
from czsl.files import to_csv
from czsl.labels import MISSING
from czsl.protocol.calibration import harmonic_mean
from czsl.report.tables.table import Table

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel


@dataclass(frozen=True)
class Predictions:
    """The likeliest classes of each image. `Model.predict_files` returns the predictions.

    Example:
        >>> import numpy as np
        >>> np.save("three.npy", czsl.load_dataset("demo").features[:3])
        >>> predictions = czsl.train("demo", "eszsl").model.predict_files(features="three.npy", top=2)
        >>> predictions.images
        [1, 2, 3]
        >>> predictions.to_csv().splitlines()[0]
        'image,class,score,class_2,score_2'
    """

    images: Sequence[object]  # each image's file, or its row number counted from 1
    classes: list[list[str]]  # each image's likeliest classes, with the likeliest first
    scores: list[list[float]]  # the scores of those classes
    agreeing: int | None  # how many predictions equal the images' labels, or None if no label names a candidate class

    def to_csv(self) -> str:
        """Returns CSV text with a row for each image, which has the likeliest classes and their scores."""
        further = (f"{title}_{rank + 1}" for rank in range(1, len(self.classes[0])) for title in ("class", "score"))
        rows = (
            [image, *(cell for name, score in ranked for cell in (name, round(score, 6)))]
            for image, ranked in zip(self.images, self._ranked(), strict=True)
        )
        return to_csv([["image", "class", "score", *further], *rows])

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        return {
            "predictions": [names[0] for names in self.classes],
            "scores": [_finite(scores[0]) for scores in self.scores],
            "images": self.images,
            "top": [[{"class": name, "score": _finite(score)} for name, score in ranked] for ranked in self._ranked()],
        }

    def _ranked(self) -> list[list[tuple[str, float]]]:
        return [list(zip(names, scores, strict=True)) for names, scores in zip(self.classes, self.scores, strict=True)]


def _finite(score: float) -> float | None:
    """JSON cannot hold the -inf of a class that a method cannot score."""
    return score if np.isfinite(score) else None


def predicted(
    model: "TrainedModel", images: GivenImages, candidates: Candidates, top: int, device: Device
) -> Predictions:
    images, matrix = images.extracted(model.about, device)
    names = candidates.names
    likeliest: list[list[int]] = []
    scores: list[list[float]] = []
    for block in candidates.blocks_of_scores(model, matrix):
        order = np.argsort(-block, axis=1, kind="stable")[:, :top]
        likeliest += order.tolist()
        scores += np.take_along_axis(block, order, axis=1).tolist()
    places = matched(list(set(images.labels)), names)
    agreeing = None
    if places:
        agreeing = sum(places.get(label) == best[0] for label, best in zip(images.labels, likeliest, strict=True))
    return Predictions(images.shown, [[names[place] for place in each] for each in likeliest], scores, agreeing)


@dataclass(frozen=True, repr=False)
class Accuracies(Shown):
    """A model's accuracies in percent. `Model.evaluate` and `Model.evaluate_files` return the accuracies.

    Each mean is taken over the classes that have images. A mean is None if no such class exists.

    Example:
        >>> model = czsl.train("demo", "eszsl").model
        >>> accuracies = model.evaluate(czsl.load_dataset("demo").features[:3], ["synthetic 1"] * 3)
        >>> accuracies.seen_classes, accuracies.unseen
        (['synthetic 1'], None)
    """

    seen: float | None  # the mean accuracy of the classes that the model has learnt
    unseen: float | None  # the mean accuracy of the other classes
    harmonic: float | None  # the harmonic mean of `seen` and `unseen`
    per_class: dict[str, float]  # each class's accuracy, by the class's name
    images: dict[str, int]  # each class's number of images
    seen_classes: list[str]  # the classes in `per_class` that the model has learnt

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        return asdict(self)

    def parts(self) -> list[Table | str]:
        seen = set(self.seen_classes)
        rows = [
            [name, "seen" if name in seen else "unseen", str(self.images[name]), f"{accuracy:.1f}"]
            for name, accuracy in self.per_class.items()
        ]
        means = [[MISSING if mean is None else f"{mean:.1f}" for mean in (self.seen, self.unseen, self.harmonic)]]
        return [
            Table("classes", "Each class's accuracy, in percent:", ["Class", "Role", "Images", "Accuracy"], rows),
            Table("means", "Mean accuracy over classes:", ["Seen", "Unseen", "Harmonic"], means),
        ]


def _mean(accuracies: Sequence[float]) -> float | None:
    return float(np.mean(accuracies)) if accuracies else None


def evaluated(model: "TrainedModel", images: GivenImages, candidates: Candidates, device: Device) -> Accuracies:
    names = candidates.names
    distinct = list(dict.fromkeys(images.labels))
    places = matched(distinct, names)
    if unknown := [label for label in distinct if label not in places]:
        raise InputError(
            f"The labels name {few(unknown)}, which the model could never give. Add each to its candidates, with "
            "`--attributes FILE` or `--class NAME`."
        )
    images, matrix = images.extracted(model.about, device)
    best = np.concatenate([block.argmax(axis=1) for block in candidates.blocks_of_scores(model, matrix)])
    true = np.array([places[label] for label in images.labels])
    counts = np.bincount(true)
    hits = np.bincount(true, best == true)
    per_class = {names[place]: float(100 * hits[place] / counts[place]) for place in np.flatnonzero(counts)}
    own = matched(names, model.class_names)
    learnt = {name for name in per_class if own.get(name, model.seen) < model.seen}
    seen = _mean([accuracy for name, accuracy in per_class.items() if name in learnt])
    unseen = _mean([accuracy for name, accuracy in per_class.items() if name not in learnt])
    harmonic = None if seen is None or unseen is None else float(harmonic_mean(np.array(seen), np.array(unseen)))
    sizes = dict(zip(per_class, counts[counts > 0].tolist(), strict=True))
    return Accuracies(seen, unseen, harmonic, per_class, sizes, [name for name in per_class if name in learnt])
