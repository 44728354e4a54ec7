"""A run's predictions as a table, and a user's own metric as a function of that table."""

import importlib
import runpy
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from czsl.errors import CzslError, InputError
from czsl.protocol.evaluation import Evaluation, Offset

if TYPE_CHECKING:
    import pandas


def predictions(evaluation: Evaluation, offset: Offset, images: np.ndarray | None = None) -> "pandas.DataFrame":
    """A row for each task and each image whose class is a candidate then. `images` chooses them, perhaps repeatedly."""
    import pandas

    assert evaluation.best is not None and evaluation.ids is not None and evaluation.class_names is not None
    images = np.arange(len(evaluation.labels)) if images is None else images
    tasks, rows = np.repeat(np.arange(evaluation.tasks_done), len(images)), np.tile(images, evaluation.tasks_done)
    labels, (first_unseen, last) = evaluation.labels[rows], evaluation.schedule.unseen[tasks].T
    seen = labels < evaluation.schedule.seen[tasks]
    announced = seen | ((first_unseen <= labels) & (labels < last))
    tasks, rows, labels, seen = tasks[announced], rows[announced], labels[announced], seen[announced]
    names = np.array([*evaluation.class_names.tolist(), None], object)  # the last is for -1
    (best_seen, best_unseen), gaps = evaluation.best[tasks, rows].T, evaluation.gaps[tasks, rows]
    subtracted = np.array(offset)[tasks] if isinstance(offset, tuple) else offset
    takes_seen = (gaps >= subtracted) & evaluation.scores_seen
    return pandas.DataFrame(
        {
            "task": tasks + 1,
            "image": evaluation.ids[rows],
            "true": names[labels],
            "predicted": names[np.where(takes_seen, best_seen, best_unseen)],
            "seen": seen,
            "best_seen": names[best_seen],
            "best_unseen": names[best_unseen],
            "gap": gaps,
        }
    )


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
        try:
            is_file = place.endswith(".py")
            names = runpy.run_path(str(Path(place).expanduser())) if is_file else vars(importlib.import_module(place))
        except Exception as error:  # it runs the user's own code
            raise InputError(f"Cannot load the metric '{given}': {type(error).__name__}: {error}") from error
        if not callable(names.get(name)):
            raise InputError(f"{place} has no function '{name}'. A metric takes the predictions, and returns a number.")
        return cls(name, names[name], Path(place).expanduser() if is_file else None)

    def __call__(self, evaluation: Evaluation, offset: Offset, images: np.ndarray | None = None) -> float:
        table = predictions(evaluation, offset, images)
        try:
            value = float(self.function(table))
        except Exception as error:  # it runs the user's own code
            trace = "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next))  # type: ignore[union-attr]
            raise CzslError(
                f"The metric {self.name} must return one number, and failed. The runs are saved.\n{trace}"
            ) from error
        if not np.isfinite(value):
            raise CzslError(f"The metric {self.name} returned {value}. The runs are saved: mend it, and repeat this.")
        return value
