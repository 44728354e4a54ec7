"""A run's predictions as a table, and a user's own metric as a function of that table."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from modulefinder import ModuleFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from czsl.errors import CzslError, InputError
from czsl.protocol.evaluation import Evaluation, Offset

if TYPE_CHECKING:
    import pandas


def predictions(evaluation: Evaluation, offset: Offset, images: np.ndarray | None = None) -> "pandas.DataFrame":
    """Returns a table with a row for each task and each image whose class is a candidate after that task.

    `images` is a resample, in which an image may occur several times. Each further copy then gets an id of its own,
    so that a metric which groups or joins by `image` treats the copies as different images.
    """
    import pandas

    assert evaluation.best is not None and evaluation.ids is not None and evaluation.class_names is not None
    if images is None:
        images = np.arange(len(evaluation.labels))

    # Start with every pair of a task and an image.
    tasks = np.repeat(np.arange(evaluation.tasks_done), len(images))
    rows = np.tile(images, evaluation.tasks_done)
    image_ids = _distinct_ids(evaluation.ids[images], evaluation.ids.max())
    ids = np.tile(image_ids, evaluation.tasks_done)
    labels = evaluation.labels[rows]

    # Keep the pairs in which the image's class is a candidate, either seen or unseen.
    seen = labels < evaluation.schedule.seen[tasks]
    unseen_start, unseen_stop = evaluation.schedule.unseen[tasks].T
    unseen = (unseen_start <= labels) & (labels < unseen_stop)
    is_candidate = seen | unseen
    tasks = tasks[is_candidate]
    rows = rows[is_candidate]
    ids = ids[is_candidate]
    labels = labels[is_candidate]
    seen = seen[is_candidate]

    names = np.array([*evaluation.class_names.tolist(), None], object)  # the label -1, for no class, selects None
    best_seen, best_unseen = evaluation.best[tasks, rows].T
    gaps = evaluation.gaps[tasks, rows]
    subtracted = np.array(offset)[tasks] if isinstance(offset, tuple) else offset
    predicted_as_seen = (gaps >= subtracted) & evaluation.scores_seen
    predicted = np.where(predicted_as_seen, best_seen, best_unseen)
    return pandas.DataFrame(
        {
            "task": tasks + 1,
            "image": ids,
            "true": names[labels],
            "predicted": names[predicted],
            "seen": seen,
            "best_seen": names[best_seen],
            "best_unseen": names[best_unseen],
            "gap": gaps,
        }
    )


def _distinct_ids(ids: np.ndarray, highest: int) -> np.ndarray:
    """The first copy of an image keeps its id. The other copies get new ids, above `highest`."""
    _, first_occurrences = np.unique(ids, return_index=True)
    is_copy = np.ones(len(ids), bool)
    is_copy[first_occurrences] = False
    return np.where(is_copy, highest + is_copy.cumsum(), ids)


@dataclass(frozen=True)
class OwnMetric:
    name: str
    function: Callable[[Any], float]
    file: Path | None = None

    @classmethod
    def of(cls, given: Any) -> "OwnMetric":
        """Loads a user's metric from a function, or from text of the form `file.py:function` or `module:function`."""
        if callable(given):
            name = getattr(given, "__name__", "").strip("<>")
            return cls(name or "own", given)
        place, _, name = str(given).strip().rpartition(":")
        file = Path(place).expanduser() if place.endswith(".py") else None
        try:
            with _importing_beside(file):
                namespace = runpy.run_path(str(file)) if file else vars(importlib.import_module(place))
        except Exception as error:  # loading runs the user's own code, which may raise anything
            raise InputError(f"Cannot load the metric '{given}': {type(error).__name__}: {error}") from error
        if not callable(namespace.get(name)):
            raise InputError(f"{place} has no function '{name}'. A metric takes the predictions, and returns a number.")
        return cls(name, namespace[name], file)

    def neighbours(self) -> dict[str, str]:
        """Returns the text of each module that the metric's file imports from its own folder.

        The keys are the modules' paths, relative to that folder.
        """
        if not self.file:
            return {}
        folder = self.file.absolute().parent
        finder = ModuleFinder([str(folder)])
        finder.run_script(str(self.file))
        texts = {}
        for name, module in finder.modules.items():
            file = getattr(module, "__file__", None)
            if name != "__main__" and file and str(file).endswith(".py"):
                path = Path(file)
                texts[str(path.relative_to(folder))] = path.read_text(encoding="utf-8")
        return texts

    def __call__(self, evaluation: Evaluation, offset: Offset, images: np.ndarray | None = None) -> float:
        table = predictions(evaluation, offset, images)
        try:
            with _importing_beside(self.file):
                value = float(self.function(table))
        except Exception as error:  # the user's own code may raise anything
            user_frames = error.__traceback__.tb_next  # type: ignore[union-attr]
            trace = "".join(traceback.format_exception(type(error), error, user_frames))
            raise CzslError(
                f"The metric {self.name} must return one number, and failed. The runs are saved.\n{trace}"
            ) from error
        if not np.isfinite(value):
            raise CzslError(f"The metric {self.name} returned {value}. The runs are saved: mend it, and repeat this.")
        return value


@contextmanager
def _importing_beside(file: Path | None) -> Iterator[None]:
    """Lets a metric's file import the modules in its folder, as a script can."""
    if not file:
        yield
        return
    folder = str(file.absolute().parent)
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
