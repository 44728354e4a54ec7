"""What a run found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from czsl import upgrade
from czsl.protocol import metrics
from czsl.protocol.calibration import RULES, best_offset, offsets_so_far, past_offsets, seen_unseen_curve
from czsl.protocol.evaluation import Evaluation, Offset
from czsl.protocol.metrics import METRICS, NEED_THE_LAST_TASK
from czsl.protocol.stream import Stage
from czsl.training.recipe import Recipe, Value

Logs = Mapping[str, Sequence[Sequence[Any]]]  # for each name that the learner logged: (task, step, mean)
_FACTS = ("seconds", "memory", "capacity", "device", "transductive", "seeded", "parameters")


@dataclass(frozen=True)
class Result:
    """A run's scores over the tasks done so far. Its recipe replays it, with the thread count and the solved offset."""

    recipe: Recipe
    stage: Stage
    seconds: float
    memory: int | None  # the most that the learner kept, in feature vectors' worth; None if it does not say
    capacity: int  # the most that it could keep, given more images
    device: str
    transductive: bool
    versions: Mapping[str, str]
    metrics: Mapping[str, Any] = field(default_factory=dict)  # numbers, or None where one is undefined
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    seeded: bool = True  # false if it drew nothing at random, so that every seed scores alike
    parameters: int | None = None  # trained by gradient; None before format 3
    # A stored run has these. A study's journal does not.
    evaluation: Evaluation | None = field(default=None, compare=False)
    logs: Logs = field(default_factory=dict, compare=False)
    first_offset: float | None = field(default=None, compare=False)  # from a rehearsal, if the run made one

    @property
    def offset(self) -> Offset:
        return self.recipe.applied_offset

    @property
    def declares_memory(self) -> bool:
        return self.memory is not None or self.capacity > 0

    @property
    def scored(self) -> tuple[Evaluation, Offset]:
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
            "calibrated on future classes": self._calibrated_on_future_classes,
            "calibrated by an earlier rule": recipe.has_offset_by_task and recipe.has_earlier_rule,
            **dict.fromkeys(recipe.option_marks(), True),
            "described by a text model": recipe.data.text_model is not None,
            "backbone has met these classes": recipe.data.one_space or recipe.method.needs_one_space,
            "fine-tuned features": recipe.data.fine_tuned,
            "synthetic": recipe.data.synthetic,
            "since corrected": recipe.method.superseded,
        }
        return [mark for mark, applies in raised.items() if applies]

    @property
    def _calibrated_on_future_classes(self) -> bool:
        """Whether one offset was solved for all tasks, so that the first tasks' offset depends on later tasks."""
        return (
            self.recipe.seen_offset in RULES
            and self.recipe.protocol.task_count > 1
            and not self.recipe.has_offset_by_task
        )

    @property
    def config(self) -> dict[str, Any]:
        return {**self.recipe.to_dict(), "versions": dict(self.versions)}

    def at_offset(self, seen_offset: Value, solved: Offset | None = None) -> "Result":
        """Returns it with its metrics at another offset. A rule is solved for, unless `solved` is given."""
        assert self.evaluation
        recipe = replace(self.recipe.with_params({"seen_offset": seen_offset}), solved=None)
        if seen_offset in RULES:
            recipe = recipe.with_solved(self._solve(recipe) if solved is None else solved, self.stage)
        result = replace(self, recipe=recipe)
        scores = metrics.metrics(*result.scored)
        if recipe.skip_last_task:
            scores |= dict.fromkeys(NEED_THE_LAST_TASK)
        return replace(result, metrics=scores, curves=metrics.curves(*result.scored))

    def as_run_of(self, recipe: Recipe) -> "Result":
        """Returns it as the run of a recipe that differs only in the seen offset."""
        own = replace(recipe, threads=self.recipe.threads)
        return replace(self, recipe=own).at_offset(recipe.seen_offset, recipe.known_offset(self.stage))

    def as_scored_for(self, recipe: Recipe) -> "Result":
        """Returns a stored run as the recipe of an experiment's repeat scored it, with that recipe's offsets."""
        own = replace(self.recipe, protocol=recipe.protocol, pooled_tasks=recipe.pooled_tasks)
        return replace(self, recipe=own).at_offset(recipe.seen_offset, recipe.solved.offset if recipe.solved else None)

    def after(self, tasks: int) -> "Result":
        """Returns a validation run as it stood after its first tasks, except for its time and its memory."""
        assert self.evaluation
        if tasks == self.evaluation.tasks_done:
            return self
        earlier = replace(self, evaluation=self.evaluation.after(tasks))
        return earlier.at_offset(self.recipe.seen_offset)

    def accuracy(self) -> list[list[float | None]]:
        """Tasks × classes, with the classes in order of arrival."""
        matrix = metrics.class_accuracies(*self.scored).round(6)
        return np.where(np.isnan(matrix), np.array(None), matrix).tolist()

    def _solve(self, recipe: Recipe) -> Offset:
        assert self.evaluation
        if self.stage != "val":
            raise ValueError("seen_offset is solved on validation images only")
        if not recipe.has_offset_by_task:
            return best_offset(self.evaluation)
        if not recipe.protocol.unseen_classes_arrive:  # then each task has validation images of unseen classes
            curves = [seen_unseen_curve(self.evaluation, task) for task in self.evaluation.scored_tasks]
            return offsets_so_far(curves, recipe.pooled_tasks)
        assert self.first_offset is not None
        return past_offsets(self.evaluation, self.first_offset, recipe.pooled_tasks)

    def summary(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in _FACTS}
        return {**self.metrics, **facts, "curves": dict(self.curves), "config": self.config}

    @classmethod
    def from_summary(cls, stored: Mapping[str, Any], stage: Stage) -> "Result":
        stored = upgrade.summary(stored)
        return cls(
            Recipe.from_dict(stored["config"]),
            stage,
            versions=stored["config"].get("versions", {}),
            metrics={name: stored.get(name) for name in METRICS},  # None for a metric that was added since
            curves=stored["curves"],
            **{name: stored[name] for name in _FACTS},
        )
