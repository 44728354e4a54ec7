"""A trained learner in a file, and predictions from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from czsl.data.importing import unit_rows
from czsl.data.tables import key
from czsl.errors import InputError
from czsl.files import FORMAT, check_format, replacing
from czsl.methods import Learner, Problem, learner_class
from czsl.recipe import Recipe, versions
from czsl.run import Run, default_device, reproducibly


def save_model(run: Run, path: Path) -> None:
    """Only tensors and plain values, so that opening it runs no code."""
    stream, problem = run.stream, run.learner.problem
    stored = {
        "format": FORMAT,
        "recipe": {**run.result().recipe.to_dict(), "versions": versions()},
        "sizes": [problem.width, problem.attributes, problem.classes, problem.tasks],
        "learner": run.learner.state_dict(),
        "class_names": list(stream.class_names),
        "attributes": torch.tensor(stream.attributes),
        "seen": int(stream.schedule.seen[run.evaluation.tasks_done - 1]),
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        torch.save(stored, file)


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    learner: Learner
    class_names: list[str]  # of its dataset, the seen ones first
    attributes: np.ndarray
    seen: int

    @classmethod
    def load(cls, path: Path) -> "Model":
        device = default_device()
        with path.open("rb") as file:
            try:
                stored = dict(torch.load(file, map_location=device, weights_only=True))
                found = stored["format"]
            except Exception as error:  # a damaged or foreign file can raise nearly anything
                raise InputError(f"{path} is not a model that `czsl train --save` wrote, or it is damaged.") from error
        check_format(found, str(path))
        recipe, (width, attributes, classes, tasks) = Recipe.from_dict(stored["recipe"]), stored["sizes"]
        learner = learner_class(recipe.method)(recipe.config, Problem(width, attributes, classes, tasks, device))
        learner.load_state_dict(stored["learner"])
        return cls(recipe, learner, stored["class_names"], stored["attributes"].cpu().numpy(), stored["seen"])

    def scores(self, features: np.ndarray, names: Sequence[str], attributes: np.ndarray) -> np.ndarray:
        """(images, classes). A class counts as seen, and gets the seen offset, if it was trained on under that name."""
        problem = self.learner.problem
        for what, given, width in (
            ("features", features, problem.width),
            ("attributes", attributes, problem.attributes),
        ):
            if given.shape[1] != width:
                raise InputError(f"The model takes {what} {width} wide, and these are {given.shape[1]} wide.")
        lengths = np.linalg.norm(self.attributes, axis=1)
        attributes = np.array(
            unit_rows(attributes) if np.allclose(lengths[lengths > 0], 1, atol=1e-3) else attributes, np.float32
        )
        known = {key(name): row for row, name in enumerate(self.class_names)}
        rows = [known.get(key(name)) for name in names]
        for row, description in zip(rows, attributes, strict=True):
            if row is not None and np.allclose(description, self.attributes[row], atol=1e-4):
                description[:] = self.attributes[row]  # to the last bit, by which a learner knows a class
        with reproducibly(self.recipe, "score", problem.tasks - 1), torch.no_grad():
            scores = self.learner.scores(
                *(torch.tensor(array, device=problem.device) for array in (features, attributes))
            )
        seen = np.array([row is not None and row < self.seen for row in rows])
        return scores.cpu().numpy() - float(self.recipe.config.seen_offset) * seen
