"""A trained learner, its file, and predictions from it."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from czsl import upgrade
from czsl.data.about import About
from czsl.data.names import matched
from czsl.data.xlsa import unit_rows
from czsl.errors import CzslError, InputError
from czsl.files import FORMAT, check_format
from czsl.methods import Learner, Problem
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import reopened
from czsl.methods.state.snapshot import restore, snapshot
from czsl.overwriting import write_for_user
from czsl.protocol.stream import scaled
from czsl.training.loop import TrainingLoop, versions
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.scoring import Scorer

PROBE_IMAGES = 64
ROUNDING, COLUMNS_TRIED = 0.02, 100
STATE_ADVICE = (
    "Store it yourself in state_dict() and load_state_dict(), or name it in the class's `transient` if neither a "
    "score nor later learning depends on it."
)


@dataclass(frozen=True)
class TrainedModel:
    recipe: Recipe
    learner: Learner
    class_names: list[str]  # of its dataset, the seen ones first
    attributes: np.ndarray
    seen: int
    probe: np.ndarray | None = None  # features on which to check that its file predicts as it does
    about: About = field(default_factory=About)
    scaler: np.ndarray | None = None
    tasks: Sequence[Mapping[str, Any]] = ()  # each one that it has learnt: its `classes`, and its count of `images`
    taught_offset: float | None = None  # solved for since it was trained
    lost: Sequence[str] = ()  # what its file could not keep of the learner
    _scorers: dict[bytes, Scorer] = field(default_factory=dict, init=False, repr=False)  # the latest only

    @property
    def offset(self) -> float:
        """What is subtracted from the scores of seen classes."""
        return float(np.ravel(self.recipe.applied_offset)[-1]) if self.taught_offset is None else self.taught_offset

    @classmethod
    def of(cls, run: TrainingLoop) -> "TrainedModel":
        stream, seen = run.stream, int(run.stream.schedule.seen[run.evaluation.tasks_done - 1])
        probe = stream.train.features[:: -(-len(stream.train.features) // PROBE_IMAGES)].copy()
        classes = list(stream.class_names), stream.attributes, seen
        tasks = [
            {"classes": [*stream.class_names[new]], "images": len(stream.train.of(new).labels)}
            for new in map(stream.schedule.new_classes, range(run.evaluation.tasks_done))
        ]
        return cls(run.result().recipe, run.learner, *classes, probe, stream.about, stream.scaler, tasks)

    @classmethod
    def load(cls, path: Path, method: Method | None = None, harmless_edit: bool = False) -> "TrainedModel":
        with path.open("rb") as file:
            try:
                stored = _read(file)
                found = stored["format"]
            except Exception as error:  # a damaged or foreign file can raise nearly anything
                raise InputError(f"{path} is not a model that `czsl train --save` wrote, or it is damaged.") from error
        check_format(found, str(path))
        try:
            stored = upgrade.model(stored)
            own = Method.from_dict(stored["recipe"])
            model = cls._from_stored(stored, reopened(own, method, "model", Path("runs"), harmless_edit), harmless_edit)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} is damaged, or no longer fits its method's code: {error}") from error
        moved = stored.get("device", "cpu") != model.learner.problem.device.type  # and so rounds otherwise
        if (
            "sample" in stored
            and not (harmless_edit or moved)
            and not _close(stored["sample"].numpy(), model._sample(), 0.01)
        ):
            raise InputError(
                f"{own.label} no longer scores as it did when {path} was saved. Restore its code, or give "
                "--harmless-edit to predict with the code of now."
            )
        return model

    def save(self, path: Path, force: bool = False) -> None:
        write_for_user(path, "model", self.checked_content().getvalue(), force)

    def checked_content(self) -> io.BytesIO:
        """Returns the file's bytes: tensors and plain values, which run no code.

        Refuses if they would predict otherwise.
        """
        stored, method = self._stored(), self.recipe.method
        if not method.bundled and not method.sources:  # a class has no record, so its scores must show an edit
            stored["sample"] = torch.from_numpy(self._sample())
        torch.save(stored, content := io.BytesIO())
        if not method.bundled and not self._predicts_alike(content):
            cause = f"czsl cannot keep {'; '.join(stored['lost']) or 'all of its state'}"
            raise CzslError(f"A saved model would not predict as the trained one does: {cause}. {STATE_ADVICE}")
        return content

    def copy(self) -> "TrainedModel":
        """Returns it as its file would open, with a learner of its own."""
        torch.save(self._stored(), content := io.BytesIO())
        return self._from_stored(_read(io.BytesIO(content.getbuffer())), self.recipe.method, True)

    def _stored(self) -> dict[str, Any]:
        problem, method = self.learner.problem, self.recipe.method
        with method.running():
            learner = snapshot(self.learner)
        return {
            "format": FORMAT,
            "recipe": {**self.recipe.to_dict(), "versions": versions(problem.device)},
            "sizes": [problem.width, problem.attributes, problem.classes, problem.tasks],
            "device": problem.device.type,
            "learner": learner.state,
            "class_names": self.class_names,
            "attributes": torch.tensor(self.attributes),
            "seen": self.seen,
            "about": asdict(self.about),
            "scaler": None if self.scaler is None else torch.tensor(self.scaler),
            "tasks": [*self.tasks],
            "taught_offset": self.taught_offset,
            "lost": [*(self.lost or learner.lost)],
        }

    def scores(
        self, features: np.ndarray, names: Sequence[str], attributes: np.ndarray, unnamed: bool = False
    ) -> Iterator[np.ndarray]:
        """Blocks of (images, classes). A class is seen, and gets the seen offset, if it was trained on by that name.

        `unnamed` says that no names confirm the order of the attributes' columns.
        """
        problem, features = self.learner.problem, self.as_trained(features)
        attributes, rows = self.described(names, attributes, unnamed)
        offsets = self.offset * np.array([row is not None and row < self.seen for row in rows])
        with reproducibly(self.recipe, problem.device, "score", problem.tasks - 1), torch.no_grad():
            if not (scorer := self._scorers.get(attributes.tobytes())):
                self._scorers.clear()
                scorer = self._scorers[attributes.tobytes()] = Scorer(self.learner, attributes)
            for block in scorer.blocks(features):
                yield block - offsets

    def as_trained(self, features: np.ndarray) -> np.ndarray:
        """The features as the learner takes them."""
        _check_width("features", features, self.learner.problem.width)
        return scaled(np.ascontiguousarray(features), self.scaler)  # another layout rounds otherwise

    def described(
        self, names: Sequence[str], attributes: np.ndarray, unnamed: bool
    ) -> tuple[np.ndarray, list[int | None]]:
        """The attributes as the learner takes them, and each class's place among its own, if it has one."""
        _check_width("attributes", attributes, self.learner.problem.attributes)
        lengths = np.linalg.norm(self.attributes, axis=1)
        trained_on_unit_rows = np.allclose(lengths[lengths > 0], 1, atol=1e-3)
        attributes = np.array(unit_rows(attributes) if trained_on_unit_rows else attributes, np.float32)
        known = matched(names, self.class_names)
        rows = [known.get(name) for name in names]
        if unnamed and known:
            given = attributes[[name in known for name in names]]
            _check_column_order(given, self.attributes[[row for row in rows if row is not None]])
        for row, description in zip(rows, attributes, strict=True):
            if row is not None and np.allclose(description, self.attributes[row], atol=1e-4):
                description[:] = self.attributes[row]  # to the last bit, by which a learner knows a class
        return attributes, rows

    @classmethod
    def _from_stored(cls, stored: Mapping[str, Any], method: Method, declared_harmless: bool = False) -> "TrainedModel":
        recipe = replace(Recipe.from_dict(stored["recipe"]), method=method.for_a_run())
        width, attributes, classes, tasks = stored["sizes"]
        problem = Problem(width, attributes, classes, tasks, _device_for(stored))
        with reproducibly(recipe, problem.device, "start"):
            learner = recipe.method.load()(recipe.config, problem)
            if upgrade.has_state_dict(stored):
                if not (method.bundled or declared_harmless):
                    _refuse_lost_state(learner, stored["learner"])
                learner.load_state_dict(stored["learner"])
            else:
                restore(learner, stored["learner"])
        return cls(
            recipe,
            learner,
            stored["class_names"],
            stored["attributes"].cpu().numpy(),
            stored["seen"],
            about=About(**stored.get("about", {})),
            scaler=None if stored.get("scaler") is None else stored["scaler"].cpu().numpy(),
            **{name: stored[name] for name in ("tasks", "taught_offset", "lost")},
        )

    def _predicts_alike(self, content: io.BytesIO) -> bool:
        if self.probe is None:
            return True
        live = self._probed()
        try:
            again = self._from_stored(_read(io.BytesIO(content.getbuffer())), self.recipe.method)
            stored = replace(again, probe=self.probe)._probed()
        except Exception:  # the user's code met state that is missing
            return False
        return _close(live, stored, 1e-4)  # a GPU's sums differ in their last bits

    def _sample(self) -> np.ndarray:
        """Its scores of a few made-up images, since a model's file must hold no real one unasked."""
        features = np.random.RandomState(0).rand(4, self.learner.problem.width).astype(np.float32)
        return np.vstack([*self.scores(features, self.class_names, self.attributes)])

    def _probed(self) -> np.ndarray:
        assert self.probe is not None
        return np.vstack([*self.scores(self.probe, self.class_names, self.attributes)])


def _check_width(what: str, given: np.ndarray, width: int) -> None:
    if given.shape[1] != width:
        raise InputError(f"The model takes {what} {width} wide, and these are {given.shape[1]} wide.")


def _check_column_order(given: np.ndarray, trained: np.ndarray) -> None:
    """Refuses attribute columns that are out of order: a column may have new values, but not another column's."""
    apart = np.abs(given - trained).max(axis=0)
    for column in np.flatnonzero(apart > ROUNDING * np.abs(trained).max())[:COLUMNS_TRIED]:
        if (others := np.abs(trained - given[:, [column]]).max(axis=0)).min() < apart[column] / 4:
            raise InputError(
                f"The attributes are in another order than the model was trained on: for the classes that it knows, "
                f"column {column + 1} holds what was column {others.argmin() + 1}. Put them in that order."
            )


def _close(scores: np.ndarray, others: np.ndarray, share: float) -> bool:
    return bool(np.allclose(scores, others, rtol=0, atol=share * np.ptp(scores)))


def _device_for(stored: Mapping[str, Any]) -> torch.device:
    """Returns the kind of device that it was trained on, if this machine has one."""
    trained_on = torch.device(stored.get("device") or "cpu")
    return trained_on if torch.get_device_module(trained_on).is_available() else torch.device("cpu")


def _read(file: Any) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        stored = dict(torch.load(file, "cpu", weights_only=True))
        if _device_for(stored).type == "cpu":
            return stored
        file.seek(0)
        return dict(torch.load(file, weights_only=True))  # each tensor where it was


def _refuse_lost_state(fresh: Learner, state: Mapping[str, Any]) -> None:
    changeable = list | dict | set | np.ndarray | None
    lost = [name for name, value in vars(fresh).items() if name not in state and isinstance(value, changeable)]
    if lost and type(fresh).load_state_dict is Learner.load_state_dict:
        raise InputError(
            f"This model is of format 1, which did not store {', '.join(lost)}. If learning changes that, it would "
            "predict wrongly: train and save it again. If not, give --harmless-edit."
        )
