"""Asks a learner for scores, and checks what the learner returns.

Images are scored in blocks, so that memory use is bounded. The random generators are rewound before each block, and all
random numbers are drawn on the CPU. So an image's scores depend neither on its block nor on the device's generator.
"""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from czsl.errors import DivergedError, MethodError
from czsl.methods.learner import FittingLearner, Learner
from czsl.methods.loader.generators import rewinder

BLOCK_SCORES = 2**25
_DRAWS = torch.rand, torch.randn, torch.randint, torch.randperm
_DRAWS_LIKE = torch.rand_like, torch.randn_like, torch.randint_like


class Scorer:
    """Scores images against one set of candidate classes. Use it under `torch.no_grad`.

    If the learner must fit a classifier for these candidates, the classifier is fitted only once.
    """

    def __init__(self, learner: Learner, attributes: np.ndarray) -> None:
        self.device = learner.problem.device
        self.classes = len(attributes)
        candidates = torch.tensor(attributes, device=self.device)
        self._score = functools.partial(_scores, learner, candidates)
        if isinstance(learner, FittingLearner) and type(learner).scores is FittingLearner.scores:
            with self._drawing_on_the_cpu():
                self._score = learner.scorer(candidates)  # type: ignore[assignment]
        self._rewind = rewinder(self.device)

    def blocks(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the scores of successive images, as (images, classes)."""
        rows = max(1, BLOCK_SCORES // self.classes)
        for start in range(0, len(features), rows):
            block = features[start : start + rows]
            self._rewind()  # a learner that draws as it scores, as GAZSL does, draws alike for every block
            with self._drawing_on_the_cpu():
                scores = self._score(torch.tensor(block, device=self.device))
            yield _checked(scores, (len(block), self.classes))

    def _drawing_on_the_cpu(self) -> AbstractContextManager[object]:
        return nullcontext() if self.device.type == "cpu" else DrawsOnTheCpu()


class DrawsOnTheCpu(TorchFunctionMode):
    """Draws random numbers on the CPU, because a GPU's generator gives different numbers for the same seed."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        like = args[0].device if function in _DRAWS_LIKE and args else None
        is_a_draw = function in _DRAWS or like is not None
        device = kwargs.get("device") or like
        if is_a_draw and device and not kwargs.get("generator"):
            on_the_cpu = {**kwargs, "device": "cpu"}
            return function(*args, **on_the_cpu).to(device)
        return function(*args, **kwargs)


def _scores(learner: Learner, attributes: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    return learner.scores(features, attributes)


def _checked(scores: object, shape: tuple[int, int]) -> np.ndarray:
    """Validates scores, and keeps their precision: large scores that differ in float64 can tie in float32."""
    if isinstance(scores, torch.Tensor):
        scores = (scores.float() if scores.dtype == torch.bfloat16 else scores).numpy(force=True)
    if not isinstance(scores, np.ndarray) or scores.dtype.kind not in "biuf":
        found = f"values of type {scores.dtype}" if isinstance(scores, np.ndarray) else f"a {type(scores).__name__}"
        raise MethodError(f"scores() must return a tensor or a NumPy array of real numbers, and it returned {found}.")
    if scores.shape != shape:
        raise MethodError(f"scores() returned shape {scores.shape}, not (images, classes) = {shape}.")
    if not np.isfinite(scores.max(axis=1)).all():  # -inf marks a class that the method cannot score
        raise DivergedError("its scores are not finite")
    return np.asarray(scores) if scores.dtype.kind == "f" else np.asarray(scores, float)
