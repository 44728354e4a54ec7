"""What a run found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from czsl.protocol import metrics
from czsl.protocol.calibration import best_offset
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.metrics import METRICS, TRANSFER_METRICS
from czsl.protocol.stream import Stage
from czsl.training.recipe import Recipe, Value

Logs = Mapping[str, Sequence[Sequence[Any]]]  # for each name that the learner logged: (task, step, mean)


@dataclass(frozen=True)
class Result:
    """Of the tasks done so far. Its recipe replays it: the thread count and the seen offset are numbers."""

    recipe: Recipe
    stage: Stage
    seconds: float
    memory: int  # the most that the learner kept, in feature vectors' worth
    capacity: int  # the most that it could keep, given more images
    device: str
    transductive: bool
    versions: Mapping[str, str]
    metrics: Mapping[str, Any] = field(default_factory=dict)  # numbers, or None where one is undefined
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    seeded: bool = True  # false if it drew nothing at random, so that every seed scores alike
    # A stored run has these. A study's journal does not.
    evaluation: Evaluation | None = field(default=None, compare=False)
    logs: Logs = field(default_factory=dict, compare=False)

    @property
    def offset(self) -> float:
        return float(self.recipe.params["seen_offset"] or 0)

    @property
    def scored(self) -> tuple[Evaluation, float]:
        assert self.evaluation
        return self.evaluation, self.offset

    @property
    def marks(self) -> list[str]:
        """What a reader must know before comparing its score with another."""
        recipe = self.recipe
        raised = {
            "transductive": self.transductive,
            "inductive": not self.transductive,
            "calibrated": recipe.calibrated,
            "quick": recipe.quick,
            "last task skipped": recipe.skip_last_task,
            f"{recipe.folds} folds": recipe.folds > 1,
            "described by a text model": recipe.data.text_model is not None,
            "synthetic": recipe.data.synthetic,
            "since corrected": recipe.method.superseded,
        }
        return [mark for mark, applies in raised.items() if applies]

    @property
    def config(self) -> dict[str, Any]:
        return {**self.recipe.to_dict(), "versions": dict(self.versions)}

    def at_offset(self, offset: Value) -> "Result":
        """With its metrics worked out from each image's outcome."""
        assert self.evaluation
        if offset == "auto" and self.stage != "val":
            raise ValueError("seen_offset is solved on validation images only")
        number = best_offset(self.evaluation) if offset == "auto" else float(offset or 0)
        scores = metrics.metrics(self.evaluation, number)
        if self.recipe.skip_last_task:
            scores |= dict.fromkeys(["mSA", *TRANSFER_METRICS])
        return replace(
            self,
            recipe=self.recipe.with_params({"seen_offset": number}),
            metrics=scores,
            curves=metrics.curves(self.evaluation, number),
        )

    def accuracy(self) -> list[list[float | None]]:
        """Tasks × classes, with the classes in order of arrival."""
        matrix = metrics.class_accuracies(*self.scored).round(6)
        return np.where(np.isnan(matrix), np.array(None), matrix).tolist()

    def summary(self) -> dict[str, Any]:
        facts = {
            name: getattr(self, name) for name in ("seconds", "memory", "capacity", "device", "transductive", "seeded")
        }
        return {**self.metrics, **facts, "curves": dict(self.curves), "config": self.config}

    @classmethod
    def from_summary(cls, stored: Mapping[str, Any], stage: Stage) -> "Result":
        config, scores = stored["config"], {name: stored[name] for name in METRICS}
        recipe = Recipe.from_dict(config)
        if config["format"] == 1 and recipe.calibrated:  # it took these at the offset, which makes them wrong
            scores |= dict.fromkeys(TRANSFER_METRICS)
        seeded = stored.get("seeded", recipe.method.name not in ("gp-lda", "eszsl"))  # format 1 did not record it
        facts = (stored[name] for name in ("seconds", "memory", "capacity", "device", "transductive"))
        return cls(recipe, stage, *facts, config.get("versions", {}), scores, stored["curves"], seeded)  # type: ignore[call-arg]
