"""Asking a learner for scores, in blocks of bounded size, and checking what it returns."""

import functools
from collections.abc import Iterator

import numpy as np
import torch

from czsl.errors import DivergedError, MethodError
from czsl.methods.learner import FittingLearner, Learner

BLOCK_SCORES = 2**25


def score_blocks(learner: Learner, features: np.ndarray, attributes: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the scores of successive images, as (images, classes). Call it under `torch.no_grad`."""
    device = learner.problem.device
    candidates = torch.tensor(attributes, device=device)
    score = functools.partial(_scores, learner, candidates)
    if isinstance(learner, FittingLearner) and type(learner).scores is FittingLearner.scores:
        score = learner.scorer(candidates)  # type: ignore[assignment]
    rows, draws = max(1, BLOCK_SCORES // len(attributes)), torch.get_rng_state()
    for start in range(0, len(features), rows):
        block = features[start : start + rows]
        torch.set_rng_state(draws)  # a learner that draws as it scores, as GAZSL does, draws alike for every block
        yield _checked(score(torch.tensor(block, device=device)), (len(block), len(attributes)))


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
    if not np.isfinite(scores).all():
        raise DivergedError("its scores are not finite")
    return np.asarray(scores) if scores.dtype.kind == "f" else np.asarray(scores, float)
