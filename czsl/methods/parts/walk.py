"""The generative random walk of ICGZSL (Eq. 3–5 and 20–22).

A walk starts at a class centre, steps to a point, takes r steps among the points, and steps back to a centre. The
probabilities of each step are a softmax over similarities:

- P (`outward`) leads from centres to points, and Q (`back`) leads from points to centres. Both come from the
  similarities of centres with points (`across`).
- S leads from a point to another point. It comes from the similarities of points with points (`among`).

So P S^r Q holds the probability that a walk from one centre lands on another. A loss sums over r = 0..R with weights
γ^r. It also has a visit term, which asks that the first step reaches all points equally often.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from czsl.methods.parts.tensors import TINY, BatchClasses, safe_log, unit


@dataclass(frozen=True)
class Walk:
    """A walk from class centres to points, among the points for up to `steps` steps, and back to the centres."""

    steps: int
    gamma: float
    similarity: Literal["cosine", "distance"] = "cosine"
    scale: float = 1.0

    def to_uniform(self, centres: Tensor, points: Tensor) -> Tensor:
        """L_GRW (Eq. 4): from any centre, the walk should land on every centre equally often."""
        across, among = self._similarities(centres, points)
        outward = across.softmax(dim=1)
        back = across.T.softmax(dim=1)
        weights, reached = self._walk_among_points(outward, among)
        landing_loss = -self._log_landing(weights, reached, back)
        log_visits = safe_log(outward.mean(dim=0)).mean()
        return landing_loss - log_visits

    def to_identity(self, centres: Tensor, points: Tensor, present: Tensor) -> Tensor:
        """R_GRW (Eq. 5): the walk should return to where it began. Only the centres marked `present` take part."""
        across, among = self._similarities(centres, points)
        return self._return_loss(across, among, present)

    def to_own_class(self, points: Tensor, classes: BatchClasses) -> Tensor:
        """R_GRW with the points' class means as centres."""
        return self.to_identity(classes.means(points), points, classes.first)

    def _log_landing(self, weights: Tensor, reached: Tensor, back: Tensor) -> Tensor:
        """Σ_r γ^r mean log(P S^r Q)"""
        return weights @ _MeanLog.apply(reached @ back)

    def _return_loss(self, across: Tensor, among: Tensor, present: Tensor) -> Tensor:
        """R_GRW from the similarities: −Σ_r γ^r mean log diag(P S^r Q), plus the visit term."""
        outward = across.softmax(dim=1)
        back = across.masked_fill(~present[:, None], -torch.inf).softmax(dim=0)  # Qᵀ
        shares = present.to(across.dtype) / present.sum()  # a product with these is a mean over the present centres
        weights, reached = self._walk_among_points(outward, among)
        landing_loss = -weights @ safe_log((reached * back).sum(dim=2)) @ shares
        log_visits = safe_log(shares @ outward).mean()
        return landing_loss - log_visits

    def _walk_among_points(self, outward: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
        """γ^r and P S^r for r = 0..R (Eq. 22), without forming a power of S."""
        itself = torch.eye(len(among), dtype=torch.bool, device=among.device)
        step = among.masked_fill(itself, -torch.inf).softmax(dim=1)
        reached = [outward]
        for _ in range(self.steps):
            reached.append(reached[-1] @ step)
        lengths = torch.arange(len(reached), device=step.device, dtype=step.dtype)
        weights = torch.full_like(lengths, self.gamma) ** lengths
        return weights, torch.stack(reached)

    def _similarities(self, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """The similarities of centres with points, and of points with points."""
        if self.similarity == "cosine":
            centres = unit(centres)
            points = unit(points)
            across = self.scale * (centres @ points.T)
            among = self.scale * (points @ points.T)
            return across, among
        # Moving the origin does not change the distances, and ‖a‖² + ‖b‖² − 2 a·b then loses fewer digits.
        origin = points.detach().mean(dim=0)
        centres = centres - origin
        points = points - origin
        across = -self.scale * _squared_distances(centres, points)
        among = -self.scale * _squared_distances(points, points)
        return across, among


class _MeanLog(torch.autograd.Function):
    """Equals `safe_log(matrices).mean(dim=(1, 2))`, but overwrites `matrices`.

    Each matrix is centres × centres, which can be large, so this function makes few passes over the matrices.
    """

    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        ctx.save_for_backward(torch.nn.functional.threshold(matrices, TINY, torch.inf))  # no gradient where clamped
        return matrices.clamp_(min=TINY).log_().mean(dim=(1, 2))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (matrices,) = ctx.saved_tensors
        return gradient[:, None, None] / matrices[0].numel() / matrices


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    return left.square().sum(dim=1)[:, None] + right.square().sum(dim=1) - 2 * left @ right.T
