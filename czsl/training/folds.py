"""Validates a recipe on K folds.

The training and validation images are pooled, and dealt into K folds. K learners then go through the tasks side by
side, and each learner is scored on the one fold that it does not train on. Their outcomes are joined into one
evaluation, in which each image is scored once.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from czsl.data.dataset import first_equal_rows
from czsl.methods.state.snapshot import Snapshot
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.splits import shuffled
from czsl.protocol.stream import Images, Stream, standardised
from czsl.training.loop import OUTCOMES, TrainingLoop
from czsl.training.recipe import Recipe


def new_run(recipe: Recipe, stream: Stream, device: torch.device, shared: dict[Any, Any] | None = None) -> TrainingLoop:
    kind = FoldedRun if recipe.folds > 1 and stream.stage == "val" else TrainingLoop
    return kind(recipe, stream, device, shared)


def fold_streams(stream: Stream, count: int, seed: int) -> list[Stream]:
    """Makes a stream for each fold.

    Each class's images are dealt round the folds. A seen class's only image is never held out.
    """
    features = np.concatenate([stream.train.features, stream.held_out.features])
    labels = np.concatenate([stream.train.labels, stream.held_out.labels])
    ids = np.concatenate([stream.train.ids, stream.held_out.ids])
    order = shuffled(np.arange(len(labels)), seed, "folds")
    order = order[np.argsort(labels[order], kind="stable")]
    labels = labels[order]
    labelled = labels < stream.schedule.seen[-1]
    originals = first_equal_rows(features[order])  # equal rows share a fold, and take one turn
    is_original = originals == np.arange(len(labels))
    alone_in_class = np.bincount(labels, is_original)[labels] <= 1
    turns = (is_original.cumsum() - 1) % count
    folds = np.where(labelled & alone_in_class, -1, turns)[originals]  # -1 is in no fold

    def images(chosen: np.ndarray) -> Images:
        return Images(features[order[chosen]], labels[chosen], ids[order[chosen]])

    streams = [
        replace(stream, train=images(labelled & (folds != fold)), held_out=images(folds == fold))
        for fold in range(count)
    ]
    if stream.scaler is None:
        return streams
    return [standardised(each) for each in streams]  # each fold is scaled by its own training images


class FoldedRun(TrainingLoop):
    """One run over K folds. Its learner and its log are the first fold's, and all folds share one seen offset."""

    def __init__(
        self, recipe: Recipe, stream: Stream, device: torch.device, shared: dict[Any, Any] | None = None
    ) -> None:
        shared = {} if shared is None else shared
        streams = fold_streams(stream, recipe.folds, recipe.protocol.seed_of_validation)
        self.folds = [
            TrainingLoop(recipe, each, device, shared.setdefault(fold, {})) for fold, each in enumerate(streams)
        ]
        vars(self).update(vars(self.folds[0]))
        self._join_folds()

    def step(self) -> None:
        for run in self.folds:
            run.step()
        self._join_folds()

    def snapshot(self) -> Snapshot:
        kept = [run.snapshot() for run in self.folds]
        return Snapshot({"folds": [each.state for each in kept]}, kept[0].lost)

    def restore(self, state: dict[str, Any]) -> None:
        for run, own in zip(self.folds, state["folds"], strict=True):
            run.restore(own)
        self._join_folds()

    def _join_folds(self) -> None:
        parts = [run.evaluation for run in self.folds]
        labels = np.concatenate([part.labels for part in parts])
        order = np.argsort(labels, kind="stable")
        ids = np.concatenate([run.stream.held_out.ids for run in self.folds])[order]
        outcomes: dict[str, Any] = {}
        for name in OUTCOMES:
            arrays = [getattr(part, name) for part in parts]
            outcomes[name] = None if arrays[0] is None else np.hstack(arrays)[:, order]
        empty = Evaluation.empty(self.stream.schedule, labels[order], ids, self.stream.class_names)
        self.evaluation = replace(empty, **outcomes)
        self.seconds = sum(run.seconds for run in self.folds)
        self.memory = max((run.memory for run in self.folds if run.memory is not None), default=None)
        self.seeded = any(run.seeded for run in self.folds)
        firsts = [run.first_offset for run in self.folds if run.first_offset is not None]
        self.first_offset = float(np.mean(firsts)) if firsts else None
