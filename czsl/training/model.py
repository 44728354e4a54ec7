"""A trained learner, its file, and its predictions.

The file holds the recipe, the classes and a snapshot of the learner's state. It holds only tensors and plain values, so
reading the file runs no code. To load a model, czsl makes a new learner from the recipe, and restores the snapshot into
that learner. Before a packed snapshot is written, czsl loads it in this way, and checks that it gives the same scores.
"""

import io
import math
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
from czsl.errors import CzslError, InputError, lacks_memory
from czsl.files import FORMAT
from czsl.methods import Learner, Problem
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import reopened
from czsl.methods.state.snapshot import is_packed, restore, snapshot
from czsl.overwriting import checksum_of, write_for_user, writing_alone
from czsl.protocol.calibration import RULES, smoothed_curve_before
from czsl.protocol.stream import scaled
from czsl.training.kept_validation import KeptValidation
from czsl.training.loop import TrainingLoop, versions
from czsl.training.model_file import check_model_replaceable, device_for, read_model_file, read_stored, with_learner_on
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.result import Result
from czsl.training.scoring import Scorer
from czsl.training.training_rows import attributes_with_rows

PROBE_IMAGES = 64
ROUNDING = 0.02  # attributes that differ by less than this share of the largest attribute count as equal
COLUMNS_TRIED = 100
STATE_ADVICE = (
    "Store it yourself in state_dict() and load_state_dict(), or name it in the class's `transient` if neither a "
    "score nor later learning depends on it."
)


@dataclass(frozen=True)
class TrainedModel:
    recipe: Recipe
    learner: Learner
    class_names: list[str]  # all classes of the dataset, with the seen classes first
    attributes: np.ndarray
    seen: int
    probe: np.ndarray | None = None  # features on which the saved file must give the same scores as the live model
    about: About = field(default_factory=About)
    scaler: np.ndarray | None = None
    tasks: Sequence[Mapping[str, Any]] = ()  # for each learnt task, its `classes` and its number of `images`
    taught_offset: float | None = None  # the seen offset, if teaching has solved for it again
    lost: Sequence[str] = ()  # the learner's attributes that the file could not keep
    taught: bool = False  # whether the model has learnt a task since its run ended
    validation: KeptValidation | None = None  # kept if the model solves for its seen offset
    row_holders: Sequence[str] | None = ()  # the learner's attributes that hold training rows; None if not known
    # The run's `metrics` and the images that they are `on`. After `czsl train`, also the `study` and the `trial` that
    # the hyperparameters came from, or None for each. A key is absent if czsl does not know its value.
    history: Mapping[str, Any] = field(default_factory=dict)
    _scorers: dict[bytes, Scorer] = field(default_factory=dict, init=False, repr=False)  # the latest only

    @property
    def offset(self) -> float:
        """The number that is subtracted from the scores of seen classes."""
        if self.taught_offset is not None:
            return self.taught_offset
        return float(np.ravel(self.recipe.applied_offset)[-1])

    @property
    def memory(self) -> int:
        """The size of the kept data, in feature vectors. It includes the learner's memory and the validation rows."""
        with self.recipe.method.running():
            kept = int(self.learner.memory)
        return kept + (len(self.validation.labels) if self.validation else 0)

    @classmethod
    def of(cls, run: TrainingLoop, calibration: Result | None = None) -> "TrainedModel":
        """Returns the model of a run. `calibration` is the validation run that solved for a test run's offsets."""
        stream = run.stream
        tasks_done = run.evaluation.tasks_done
        tasks = []
        for number in range(tasks_done):
            new = stream.schedule.new_classes(number)
            tasks.append({"classes": list(stream.class_names[new]), "images": len(stream.train.of(new).labels)})
        result = run.result()
        metrics = {name: float(value) for name, value in result.metrics.items() if value is not None}
        return cls(
            recipe=result.recipe,
            learner=run.learner,
            class_names=list(stream.class_names),
            attributes=stream.attributes,
            seen=int(stream.schedule.seen[tasks_done - 1]),
            probe=probe_rows(stream.train.features),
            about=stream.about,
            scaler=stream.scaler,
            tasks=tasks,
            validation=_kept_validation(run, result if stream.stage == "val" else calibration),
            row_holders=attributes_with_rows(run.learner, stream.train.features),
            history={"on": result.stage, "metrics": metrics},
        )

    @classmethod
    def load(
        cls, path: Path, method: Method | None = None, harmless_edit: bool = False, device: str | None = None
    ) -> "TrainedModel":
        """Loads a model onto `device`. The default is the kind of device that trained the model, or else the CPU."""
        stored = read_model_file(path)
        try:
            target = torch.device(device) if device else device_for(stored)
            with path.open("rb") as file:
                stored = with_learner_on(target, stored, file)
            found = reopened(Method.from_dict(stored["recipe"]), method, "model", Path("runs"), harmless_edit)
            model = cls._from_stored(stored, found, target, harmless_edit)
        except torch.cuda.OutOfMemoryError as error:
            raise InputError(f"The GPU has too little free memory for {path}. Give `--device cpu`.") from error
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            if lacks_memory(error):
                raise
            raise InputError(f"{path} is damaged, or no longer fits its method's code: {error}") from error
        on_other_device = stored["device"] != model.learner.problem.device.type  # which rounds differently
        must_match_sample = "sample" in stored and not harmless_edit and not on_other_device
        if must_match_sample and not close_scores(stored["sample"].numpy(), model.sample(), 0.01):
            raise InputError(
                f"{found.label} no longer scores as it did when {path} was saved. Restore its code, or give "
                "`--harmless-edit` to predict with the code as it is now."
            )
        return model

    def save(self, path: Path, force: bool = False, ancestor: str | None = None, expected: str | None = None) -> None:
        """Writes the model's file.

        `ancestor` is the checksum of the file that the model was loaded from. `expected` is the checksum that `path`
        had when the command began: another command's model must not be replaced, even with `force`.
        """
        content = self.checked_content().getvalue()
        with writing_alone(path):
            if expected is not None and checksum_of(path) != expected:
                raise InputError(f"Another command wrote {path} meanwhile, so this model was not saved. Run it again.")
            check_model_replaceable(path, force, ancestor=ancestor)
            write_for_user(path, "model", content, force)

    def checked_content(self) -> io.BytesIO:
        """Returns the file's bytes. Raises an error if the file would not give the same scores as this model."""
        stored = self._stored()
        method = self.recipe.method
        # A method that was given as a class has no recorded files. Only its scores can show a later edit.
        if not method.bundled and not method.sources:
            stored["sample"] = torch.from_numpy(self.sample())
        content = _to_bytes(stored)
        if is_packed(stored["learner"]) and not self._predicts_alike(content):
            cause = f"czsl cannot keep {'; '.join(stored['lost']) or 'all of its state'}"
            raise CzslError(f"A saved model would not predict as the trained one does: {cause}. {STATE_ADVICE}")
        return content

    def copy(self) -> "TrainedModel":
        """Returns the model as it would be after saving and loading. The copy has a learner of its own."""
        return self._reloaded(_to_bytes(self._stored()))

    def _reloaded(self, content: io.BytesIO) -> "TrainedModel":
        """Loads the bytes of this model's file onto this model's device."""
        device = self.learner.problem.device
        file = io.BytesIO(content.getbuffer())
        stored = with_learner_on(device, read_stored(file), file)
        return self._from_stored(stored, self.recipe.method, device, declared_harmless=True)

    def _stored(self) -> dict[str, Any]:
        problem = self.learner.problem
        with self.recipe.method.running():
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
            "tasks": list(self.tasks),
            "taught_offset": self.taught_offset,
            "lost": list(self.lost or learner.lost),
            "taught": self.taught,
            "validation": self.validation and self.validation.to_tensors(),
            "row_holders": None if self.row_holders is None else list(self.row_holders),
            "history": dict(self.history),
        }

    def scores(
        self, features: np.ndarray, names: Sequence[str], attributes: np.ndarray, unnamed: bool = False
    ) -> Iterator[np.ndarray]:
        """Yields the scores in blocks of (images, classes).

        A class gets the seen offset if the model has learnt a class of that name. `unnamed` means that the attributes'
        columns have no names, so that their order must be checked by their values.
        """
        features = self.as_trained(features)
        attributes, places = self.described(names, attributes, unnamed)
        is_learnt = np.array([place is not None and place < self.seen for place in places])
        # The learner always gets every learnt class first, in the order of its labels, and then the other classes.
        columns = np.empty(len(places), int)
        columns[is_learnt] = [place for place in places if place is not None and place < self.seen]
        columns[~is_learnt] = self.seen + np.arange((~is_learnt).sum())
        candidates = np.vstack([self.attributes[: self.seen], attributes[~is_learnt]])
        candidates[columns] = attributes
        for block in self._blocks(features, candidates):
            yield block[:, columns] - self.offset * is_learnt

    def learner_scores(self, features: np.ndarray) -> np.ndarray:
        """Returns the learner's own scores for the model's classes, of features that are scaled already."""
        return np.vstack(list(self._blocks(features, self.attributes)))

    def _blocks(self, features: np.ndarray, candidates: np.ndarray) -> Iterator[np.ndarray]:
        problem = self.learner.problem
        key = candidates.tobytes()
        with reproducibly(self.recipe, problem.device, "score", problem.tasks - 1), torch.no_grad():
            if key not in self._scorers:
                self._scorers.clear()
                self._scorers[key] = Scorer(self.learner, candidates)
            yield from self._scorers[key].blocks(features)

    def as_trained(self, features: np.ndarray) -> np.ndarray:
        """Returns the features, scaled as the training features were."""
        _check_width("features", features, self.learner.problem.width)
        return scaled(np.ascontiguousarray(features), self.scaler)  # another memory layout rounds differently

    def described(
        self, names: Sequence[str], attributes: np.ndarray, unnamed: bool
    ) -> tuple[np.ndarray, list[int | None]]:
        """Returns the attributes, scaled as in training, and each class's index in `class_names`, or None if absent."""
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
                description[:] = self.attributes[row]  # so that the scores do not depend on rounding
        return attributes, rows

    @classmethod
    def _from_stored(
        cls, stored: Mapping[str, Any], method: Method, device: torch.device, declared_harmless: bool
    ) -> "TrainedModel":
        recipe = replace(Recipe.from_dict(stored["recipe"]), method=method.for_a_run())
        width, attributes, classes, tasks = stored["sizes"]
        problem = Problem(width, attributes, classes, tasks, device)
        with reproducibly(recipe, problem.device, "start"):
            learner = recipe.method.load()(recipe.config, problem)
            if upgrade.has_state_dict(stored):
                if not (method.bundled or declared_harmless):
                    _refuse_lost_state(learner, stored["learner"])
                learner.load_state_dict(stored["learner"])
            else:
                restore(learner, stored["learner"], trained_on_cpu=stored["device"] == "cpu")
        return cls(
            recipe,
            learner,
            stored["class_names"],
            stored["attributes"].cpu().numpy(),
            stored["seen"],
            about=About(**stored["about"]),
            scaler=None if stored["scaler"] is None else stored["scaler"].cpu().numpy(),
            validation=stored["validation"] and KeptValidation.from_tensors(stored["validation"]),
            tasks=stored["tasks"],
            taught_offset=stored["taught_offset"],
            lost=stored["lost"],
            taught=stored["taught"],
            row_holders=stored["row_holders"],
            history=stored["history"],
        )

    def _predicts_alike(self, content: io.BytesIO) -> bool:
        if self.probe is None:
            return True
        live = self._probe_scores()
        try:
            again = self._reloaded(content)
            stored = replace(again, probe=self.probe)._probe_scores()
        except Exception:  # the user's code met state that is missing
            return False
        return close_scores(live, stored, 1e-4)  # a GPU's sums differ in their last bits

    def sample(self) -> np.ndarray:
        """Returns the scores of a few random feature vectors. Real images could be private, so they are not used."""
        features = np.random.RandomState(0).rand(4, self.learner.problem.width).astype(np.float32)
        return np.vstack(list(self.scores(features, self.class_names, self.attributes)))

    def _probe_scores(self) -> np.ndarray:
        assert self.probe is not None
        return np.vstack(list(self.scores(self.probe, self.class_names, self.attributes)))


def probe_rows(features: np.ndarray) -> np.ndarray:
    """Returns a copy of up to `PROBE_IMAGES` evenly spaced rows."""
    spacing = math.ceil(len(features) / PROBE_IMAGES)
    return features[::spacing].copy()


def _to_bytes(stored: Mapping[str, Any]) -> io.BytesIO:
    content = io.BytesIO()
    torch.save(stored, content)
    return content


def _check_width(what: str, given: np.ndarray, width: int) -> None:
    if given.shape[1] != width:
        raise InputError(f"The model takes {what} {width} wide, and these are {given.shape[1]} wide.")


def _check_column_order(given: np.ndarray, trained: np.ndarray) -> None:
    """Refuses attribute columns that are out of order: a column may have new values, but not another column's."""
    apart = np.abs(given - trained).max(axis=0)
    for column in np.flatnonzero(apart > ROUNDING * np.abs(trained).max())[:COLUMNS_TRIED]:
        others = np.abs(trained - given[:, [column]]).max(axis=0)  # the distance to each column of the model
        if others.min() < apart[column] / 4:
            raise InputError(
                f"The attributes are in another order than the model was trained on: for the classes that it knows, "
                f"column {column + 1} holds what was column {others.argmin() + 1}. Put them in that order."
            )


def close_scores(scores: np.ndarray, others: np.ndarray, share: float) -> bool:
    """Whether no two scores differ by more than that share of the range of the finite scores."""
    return bool(np.allclose(scores, others, rtol=0, atol=share * np.ptp(scores[np.isfinite(scores)])))


def _kept_validation(run: TrainingLoop, calibration: Result | None) -> KeptValidation | None:
    """Returns what a calibrated model keeps. A test run has trained on its validation images, so any rows serve."""
    recipe = run.recipe
    stream = run.stream
    if recipe.seen_offset not in RULES or run.config.only_setting:
        return None
    learnt = stream.schedule.seen_classes(run.evaluation.tasks_done - 1)
    images = (stream.held_out if stream.stage == "val" else stream.train).of(learnt)
    kept = KeptValidation.empty(images.features.shape[1])
    kept = kept.with_classes(images.features, images.labels, recipe.protocol.seed_of_validation)
    if not (calibration and calibration.evaluation and calibration.recipe.protocol.unseen_classes_arrive):
        return kept
    evaluation = calibration.evaluation
    return kept.with_curves([smoothed_curve_before(evaluation, task) for task in range(1, evaluation.tasks_done)])


def _refuse_lost_state(fresh: Learner, state: Mapping[str, Any]) -> None:
    """Refuses a model of format 1 whose learner has attributes that format 1 did not store."""
    changeable = list | dict | set | np.ndarray | None
    lost = [name for name, value in vars(fresh).items() if name not in state and isinstance(value, changeable)]
    if lost and type(fresh).load_state_dict is Learner.load_state_dict:
        raise InputError(
            f"This model is of format 1, which did not store {', '.join(lost)}. "
            "If learning changes those values, the model would "
            "predict wrongly, so train and save it again. If learning leaves them as they are, give `--harmless-edit`."
        )
