"""The generative random walk of ICGZSL (Eq. 3–5 and 20–22)."""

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
        """L_GRW (Eq. 4): from any centre, the walk should land on every centre alike."""
        across, among = self._similarities(centres, points)
        outward, back = across.softmax(dim=1), across.T.softmax(dim=1)
        weights, reached = self._wander(outward, among)
        return -self._log_landing(weights, reached, back) - safe_log(outward.mean(dim=0)).mean()

    def to_identity(self, centres: Tensor, points: Tensor, present: Tensor) -> Tensor:
        """R_GRW (Eq. 5): the walk should return to where it began. Only the centres marked `present` take part."""
        return self._returning(*self._similarities(centres, points), present)

    def to_own_class(self, points: Tensor, classes: BatchClasses) -> Tensor:
        """R_GRW with the points' class means as centres."""
        return self.to_identity(classes.means(points), points, classes.first)

    def _log_landing(self, weights: Tensor, reached: Tensor, back: Tensor) -> Tensor:
        """Σ_r γ^r mean log(P S^r Q)"""
        return weights @ _MeanLog.apply(reached @ back)

    def _returning(self, across: Tensor, among: Tensor, present: Tensor) -> Tensor:
        outward, back = across.softmax(dim=1), across.masked_fill(~present[:, None], -torch.inf).softmax(dim=0)
        shares = present.to(across.dtype) / present.sum()
        weights, reached = self._wander(outward, among)
        return -weights @ safe_log((reached * back).sum(dim=2)) @ shares - safe_log(shares @ outward).mean()

    def _wander(self, outward: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
        """γ^r and P S^r for r = 0..R (Eq. 22), without forming a power of S."""
        itself = torch.eye(len(among), dtype=torch.bool, device=among.device)
        step = among.masked_fill(itself, -torch.inf).softmax(dim=1)
        reached = [outward]
        for _ in range(self.steps):
            reached.append(reached[-1] @ step)
        lengths = torch.arange(len(reached), device=step.device, dtype=step.dtype)
        return torch.full_like(lengths, self.gamma) ** lengths, torch.stack(reached)

    def _similarities(self, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """The similarities of centres with points, and of points with points."""
        if self.similarity == "cosine":
            centres, points = unit(centres), unit(points)
            return self.scale * (centres @ points.T), self.scale * (points @ points.T)
        origin = points.detach().mean(dim=0)  # distances do not change, and their expansion loses fewer digits
        centres, points = centres - origin, points - origin
        return -self.scale * _squared_distances(centres, points), -self.scale * _squared_distances(points, points)


class _MeanLog(torch.autograd.Function):
    """`safe_log(matrices).mean(dim=(1, 2))` in few passes, since these are centres × centres. Overwrites its input."""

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
