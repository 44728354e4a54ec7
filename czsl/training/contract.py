"""The checks that every method must pass. `czsl check` runs them, and so do the tests of the bundled methods.

The first check, `shapes`, trains the method on a small synthetic dataset, and keeps the finished run. Most other checks
train again with one thing changed, and compare the result with that run.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from czsl.data import demo
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import CzslError
from czsl.methods import Learner
from czsl.methods.loader.method import Method
from czsl.methods.state.snapshot import held
from czsl.protocol.stream import build_stream
from czsl.training.failure import Failure
from czsl.training.loop import TrainingLoop
from czsl.training.model import STATE_ADVICE, TrainedModel
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.scoring import Scorer

SHUFFLES = 2
BRIEF = {"epochs": 1, "steps": 5, "classifier_steps": 5}
LEAST_DROP = 10  # points of unseen accuracy


class Contract:
    """The checks of one method. Each check returns a message that says what is wrong, or None if the check passes."""

    def __init__(self, method: Method, chosen: Mapping[str, Any], quick: bool = False) -> None:
        only_setting = method.load().config_class.only_setting
        protocol = {"setting": only_setting} if only_setting else {"tasks": 3, "classes": 36}
        recipe = Recipe.new(method, Source(), protocol, chosen, threads=1, quick=quick)
        self.recipe = recipe.with_params({"seen_offset": 0.0})
        self.dataset = demo.generate()
        if recipe.config.needs_one_space:
            self.dataset = demo.in_one_space(self.dataset)

    def outcomes(self) -> Iterator[tuple[str, str | None]]:
        checks: dict[str, Callable[[], str | None]] = {
            "shapes": self.shapes,
            "scoring changes nothing": self.scoring_changes_nothing,
            "determinism": self.determinism,
            "state in and out": self.state,
            "saved model": self.saved_model,
            "images scored one by one": self.independent_images,
            "learning from attributes": self.learns_from_attributes,
        }
        if not self.recipe.method.resumable:
            del checks["state in and out"]
        for name, check in checks.items():
            try:
                yield name, check()
            except (Exception, SystemExit) as error:
                yield name, Failure.of(error).message
                if check == self.shapes:  # every other check would fail likewise
                    return

    def shapes(self) -> None:
        self.run = self._start()
        self.run.finish()
        attributes = self.run.stream.attributes
        self._scores(self.run.stream.held_out.features[:5], np.vstack([attributes, attributes[:3]]))

    def scoring_changes_nothing(self) -> str | None:
        """Checks a learner right after its first task, when there are unseen classes whose attributes could leak."""
        run = self._start()
        with reproducibly(run.recipe, run.device, "learn", 0):
            run.learner.learn(run.task(0))
        schedule = run.stream.schedule
        candidates = run.stream.attributes[np.r_[schedule.seen_classes(0), schedule.unseen_classes(0)]]
        before = _module_tensors_with_copies(run.learner)
        with _layers_in_training_mode() as layers:
            first = self._scores(run.stream.held_out.features, candidates, run)
        second = self._scores(run.stream.held_out.features, candidates, run)
        advice = "Call .eval() on your networks before they score, and .train() before they learn."
        if not all(torch.equal(tensor, copy) for tensor, copy in before):
            return f"Scoring changed a parameter or a buffer, so test images or unseen classes leak into it. {advice}"
        if layers:
            return f"Scoring ran {' and '.join(sorted(layers))} in training mode. {advice}"
        if not np.array_equal(first, second):
            return "Scoring the same images twice gave different scores. scores() must not change the learner."
        return None

    def on(self, device: torch.device) -> None:
        """Learns and scores two tasks on `device`, with very little training."""
        brief = {}
        for name, limit in BRIEF.items():
            value = self.recipe.params.get(name)
            if isinstance(value, int):
                brief[name] = min(value, limit)
        stream = build_stream(self.dataset, self.recipe.protocol, "val")
        run = TrainingLoop(self.recipe.with_params(brief), stream, device)
        for _ in range(min(2, run.tasks)):
            run.step()

    def determinism(self) -> str | None:
        if _same_scores(self.run, self._finished()):
            return None
        return (
            "Two runs with one seed gave different scores. Draw from torch's, NumPy's or Python's global generator, "
            "which czsl seeds, and keep no state in a global or in the class."
        )

    def state(self) -> str | None:
        run = self._start()
        while not run.finished:
            run.step()
            kept = run.snapshot()
            if kept.lost:
                return f"A checkpoint cannot keep {'; '.join(kept.lost)}. {STATE_ADVICE}"
            file = io.BytesIO()
            torch.save(kept.state, file)
            file.seek(0)
            run = self._start()
            run.restore(torch.load(file, weights_only=True))
        if _same_scores(self.run, run) or self.determinism():
            return None
        return "A run that was resumed from checkpoints gave other scores than one that was not. Leave out `resumable`."

    def saved_model(self) -> str | None:
        try:
            TrainedModel.of(self.run).checked_content()
        except CzslError as error:
            return error.marked
        return None

    def independent_images(self) -> str | None:
        features = self.run.stream.held_out.features
        attributes = self.run.stream.attributes
        whole = self._scores(features, attributes)
        again = self._scores(features, attributes)
        few = self._scores(features[:20], attributes)
        lowest = whole[np.isfinite(whole)].min()
        whole = np.nan_to_num(whole, neginf=lowest)
        again = np.nan_to_num(again, neginf=lowest)
        few = np.nan_to_num(few, neginf=lowest)
        noise = np.abs(whole - again).max()
        tolerance = 0.02 * np.ptp(_centred(whole)) + 2 * noise
        difference = _centred(whole[:20] - few)
        if np.abs(difference).max() <= tolerance:
            return None
        return (
            "An image's scores depend on the other images that it is scored with, so the method learns from test "
            "images, and its scores change when they come in blocks."
        )

    def learns_from_attributes(self) -> str | None:
        """Checks accuracy on unseen classes, which unlike seen ones cannot be told apart without their attributes."""
        true = self.run.result().metrics["top1"]
        shuffled = []
        for seed in range(SHUFFLES):
            attributes = np.random.RandomState(seed).permutation(self.dataset.attributes)
            run = self._start(replace(self.dataset, attributes=attributes))
            for _ in range(run.stream.schedule.scored):  # a later task leaves no class unseen, so top1 ignores it
                run.step()
            shuffled.append(run.result().metrics["top1"])
        if true >= np.mean(shuffled) + LEAST_DROP:
            return None
        return (
            f"Its accuracy among unseen classes is {true:.1f}%, and {np.mean(shuffled):.1f}% with the classes' "
            "attributes shuffled, so it learns little from them. If it needs other settings on this small dataset, "
            "give them with `--set`."
        )

    def _start(self, dataset: Dataset | None = None) -> TrainingLoop:
        stream = build_stream(dataset or self.dataset, self.recipe.protocol, "val")
        return TrainingLoop(self.recipe, stream, torch.device("cpu"))

    def _finished(self) -> TrainingLoop:
        run = self._start()
        run.finish()
        return run

    def _scores(self, features: np.ndarray, attributes: np.ndarray, run: TrainingLoop | None = None) -> np.ndarray:
        run = run or self.run
        with reproducibly(run.recipe, run.device, "contract"), torch.no_grad():
            return np.vstack(list(Scorer(run.learner, attributes).blocks(features)))


def _centred(scores: np.ndarray) -> np.ndarray:
    """Subtracts each image's mean score. Adding a constant to an image's scores changes no prediction."""
    return scores - scores.mean(axis=1, keepdims=True)


def _module_tensors_with_copies(learner: Learner) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Returns each parameter and buffer of the learner's modules, with a copy of it."""
    modules = held(learner, torch.nn.Module)
    tensors = [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]
    return [(tensor, tensor.detach().clone()) for tensor in tensors]


@contextmanager
def _layers_in_training_mode() -> Iterator[set[str]]:
    """Collects the dropout and batch-norm layers that run in training mode, except while a classifier is fitted."""
    found: set[str] = set()

    def note(layer: torch.nn.Module, inputs: object) -> None:
        drops = "Dropout" in type(layer).__name__ and getattr(layer, "p", 0) > 0
        normalises = "BatchNorm" in type(layer).__name__
        if layer.training and not torch.is_grad_enabled() and (drops or normalises):
            found.add(type(layer).__name__)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield found


def _same_scores(one: TrainingLoop, other: TrainingLoop) -> bool:
    first = one.evaluation
    second = other.evaluation
    return np.array_equal(first.gaps, second.gaps) and np.array_equal(first.leads, second.leads)
