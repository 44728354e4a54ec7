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
    """Returns a row for each task and each image whose class is a candidate then.

    `images` is a resample, in which an image may occur several times. Each further copy then gets an id of its own,
    so that a metric which groups or joins by `image` takes the copies for different images.
    """
    import pandas

    assert evaluation.best is not None and evaluation.ids is not None and evaluation.class_names is not None
    images = np.arange(len(evaluation.labels)) if images is None else images
    tasks, rows = np.repeat(np.arange(evaluation.tasks_done), len(images)), np.tile(images, evaluation.tasks_done)
    labels, (first_unseen, last) = evaluation.labels[rows], evaluation.schedule.unseen[tasks].T
    seen = labels < evaluation.schedule.seen[tasks]
    announced = seen | ((first_unseen <= labels) & (labels < last))
    tasks, rows, labels, seen = tasks[announced], rows[announced], labels[announced], seen[announced]
    ids = np.tile(_distinct(evaluation.ids[images], evaluation.ids.max()), evaluation.tasks_done)[announced]
    names = np.array([*evaluation.class_names.tolist(), None], object)  # the last is for -1
    (best_seen, best_unseen), gaps = evaluation.best[tasks, rows].T, evaluation.gaps[tasks, rows]
    subtracted = np.array(offset)[tasks] if isinstance(offset, tuple) else offset
    takes_seen = (gaps >= subtracted) & evaluation.scores_seen
    return pandas.DataFrame(
        {
            "task": tasks + 1,
            "image": ids,
            "true": names[labels],
            "predicted": names[np.where(takes_seen, best_seen, best_unseen)],
            "seen": seen,
            "best_seen": names[best_seen],
            "best_unseen": names[best_unseen],
            "gap": gaps,
        }
    )


def _distinct(ids: np.ndarray, highest: int) -> np.ndarray:
    """The first copy of an image keeps its id. The other copies get new ids, above `highest`."""
    is_copy = np.ones(len(ids), bool)
    is_copy[np.unique(ids, return_index=True)[1]] = False
    return np.where(is_copy, highest + is_copy.cumsum(), ids)


@dataclass(frozen=True)
class OwnMetric:
    name: str
    function: Callable[[Any], float]
    file: Path | None = None

    @classmethod
    def of(cls, given: Any) -> "OwnMetric":
        """Takes a function, `file.py:function` or `module:function`."""
        if callable(given):
            return cls(getattr(given, "__name__", "").strip("<>") or "own", given)
        place, _, name = str(given).strip().rpartition(":")
        file = Path(place).expanduser() if place.endswith(".py") else None
        try:
            with _beside(file):
                names = runpy.run_path(str(file)) if file else vars(importlib.import_module(place))
        except Exception as error:  # it runs the user's own code
            raise InputError(f"Cannot load the metric '{given}': {type(error).__name__}: {error}") from error
        if not callable(names.get(name)):
            raise InputError(f"{place} has no function '{name}'. A metric takes the predictions, and returns a number.")
        return cls(name, names[name], file)

    def neighbours(self) -> dict[str, str]:
        """Returns the text of each module that the metric's file imports from its own folder, by its path there."""
        if not self.file:
            return {}
        folder = self.file.absolute().parent
        finder = ModuleFinder([str(folder)])
        finder.run_script(str(self.file))
        found = {name: getattr(module, "__file__", None) for name, module in finder.modules.items()}
        paths = [
            Path(file) for name, file in found.items() if name != "__main__" and str(file).endswith(".py") and file
        ]
        return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in paths}

    def __call__(self, evaluation: Evaluation, offset: Offset, images: np.ndarray | None = None) -> float:
        table = predictions(evaluation, offset, images)
        try:
            with _beside(self.file):
                value = float(self.function(table))
        except Exception as error:  # it runs the user's own code
            trace = "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))  # type: ignore[union-attr]
            raise CzslError(
                f"The metric {self.name} must return one number, and failed. The runs are saved.\n{trace}"
            ) from error
        if not np.isfinite(value):
            raise CzslError(f"The metric {self.name} returned {value}. The runs are saved: mend it, and repeat this.")
        return value


@contextmanager
def _beside(file: Path | None) -> Iterator[None]:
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
