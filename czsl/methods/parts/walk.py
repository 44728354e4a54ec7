"""The generative random walk of ICGZSL (Eq. 3–5 and 20–22)."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from czsl.methods.parts.tensors import TINY, BatchClasses, cosines_with, gram, safe_log, unit

BLOCK_ENTRIES = 2**17


@dataclass(frozen=True)
class Walk:
    """A walk from class centres to points, among the points for up to `steps` steps, and back to the centres."""

    steps: int
    gamma: float
    similarity: Literal["cosine", "distance"] = "cosine"
    scale: float = 1.0
    lean: bool = False  # on a CPU, the same sums with less memory traffic. They round differently.

    def to_uniform(self, centres: Tensor, points: Tensor) -> Tensor:
        """L_GRW (Eq. 4): from any centre, the walk should land on every centre alike."""
        across, among = self._similarities(centres, points)
        outward, back = across.softmax(dim=1), across.T.softmax(dim=1)
        weights, reached = self._wander(outward, among)
        landing = _LandingLog.apply(weights, reached, back) if self.lean else weights @ _MeanLog.apply(reached @ back)
        return -landing - safe_log(outward.mean(dim=0)).mean()

    def to_identity(self, centres: Tensor, points: Tensor, present: Tensor) -> Tensor:
        """R_GRW (Eq. 5): the walk should return to where it began. Only the centres marked `present` take part."""
        return self._returning(*self._similarities(centres, points), present)

    def to_own_class(self, points: Tensor, classes: BatchClasses) -> Tensor:
        """R_GRW with the points' class means as centres. Their cosines follow from the points' own products."""
        if not (self.lean and self.similarity == "cosine"):
            return self.to_identity(classes.means(points), points, classes.first)
        products = gram(points)
        of_means = classes.means(products)
        squares = products.diagonal(), classes.means(of_means.T).diagonal()
        by_point, by_mean = (each.clamp(min=1e-16).rsqrt() for each in squares)
        across, among = by_mean[:, None] * of_means * by_point, by_point[:, None] * products * by_point
        return self._returning(self.scale * across, self.scale * among, classes.first)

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
        """Of centres with points, and of points with points."""
        if self.similarity == "cosine" and self.lean:
            points = unit(points)
            return self.scale * cosines_with(centres, points), self.scale * gram(points)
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


class _LandingLog(torch.autograd.Function):
    """`weights @ _MeanLog(reached @ back)` and its gradients, a block of rows at a time, so that it stays in cache."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, reached: Tensor, back: Tensor) -> Tensor:
        count = back.shape[1]
        rows, shares = reached.flatten(0, 1), (weights / count**2).repeat_interleave(count)[:, None]
        of_rows, of_back, logs = torch.empty_like(rows), torch.zeros_like(back), torch.empty_like(shares)
        clamped = back.min() <= TINY  # each landing is a mean of entries of `back`
        blocks = (each.split(max(1, BLOCK_ENTRIES // count)) for each in (rows, rows * shares, of_rows, logs))
        for block, weighted, of_block, block_logs in zip(*blocks, strict=True):
            landings = block @ back
            inverse = (torch.threshold(landings, TINY, torch.inf) if clamped else landings).reciprocal()
            torch.sum((landings.clamp_(min=TINY) if clamped else landings).log_(), 1, keepdim=True, out=block_logs)
            torch.mm(inverse, back.T, out=of_block)
            of_back.addmm_(weighted.T, inverse)
        ctx.save_for_backward(of_rows.mul_(shares).view_as(reached), of_back)
        return (logs * shares).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        of_reached, of_back = ctx.saved_tensors
        return None, gradient * of_reached, gradient * of_back


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    return left.square().sum(dim=1)[:, None] + right.square().sum(dim=1) - 2 * left @ right.T
