"""What a saved model makes of a user's images: its predictions, and how many of them are right."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from czsl.api.display import Shown
from czsl.api.model_inputs import Candidates, GivenImages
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
            "scores": [_finite(scores[0]) for scores in self.scores],
            "images": self.images,
            "top": [[{"class": name, "score": _finite(score)} for name, score in ranked] for ranked in self._ranked()],
        }

    def _ranked(self) -> list[list[tuple[str, float]]]:
        return [list(zip(names, scores, strict=True)) for names, scores in zip(self.classes, self.scores, strict=True)]


def _finite(score: float) -> float | None:
    """JSON cannot hold the -inf of a class that a method cannot score."""
    return score if np.isfinite(score) else None


def predicted(model: "TrainedModel", images: GivenImages, candidates: Candidates, top: int) -> Predictions:
    images, matrix = images.extracted(model.about)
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
    """What `Model.evaluate` found, in percent. A mean is over the classes that have images, or None if none has."""

    seen: float | None
    unseen: float | None
    harmonic: float | None
    per_class: dict[str, float]
    images: dict[str, int]  # of each class
    seen_classes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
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


def evaluated(model: "TrainedModel", images: GivenImages, candidates: Candidates) -> Accuracies:
    names = candidates.names
    distinct = list(dict.fromkeys(images.labels))
    places = matched(distinct, names)
    if unknown := [label for label in distinct if label not in places]:
        raise InputError(
            f"The labels name {few(unknown)}, which the model could never give. Add each to its candidates, with "
            "--attributes FILE or --class NAME."
        )
    images, matrix = images.extracted(model.about)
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
