"""The generative random walk of ICGZSL (Eq. 3–5 and 20–22)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from czsl.methods.parts.tensors import safe_log, unit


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
        landing = sum(-weight * safe_log(reached @ back).mean() for weight, reached in self._wander(outward, among))
        return landing - safe_log(outward.mean(dim=0)).mean()

    def to_identity(self, centres: Tensor, points: Tensor, present: Tensor) -> Tensor:
        """R_GRW (Eq. 5): the walk should return to where it began. Only the centres marked `present` take part."""
        across, among = self._similarities(centres, points)
        outward, back = across.softmax(dim=1), across.masked_fill(~present[:, None], -torch.inf).softmax(dim=0)
        shares = present.to(across.dtype) / present.sum()
        landing = sum(
            -weight * shares @ safe_log((reached * back).sum(dim=1)) for weight, reached in self._wander(outward, among)
        )
        return landing - safe_log(shares @ outward).mean()

    def _wander(self, outward: Tensor, among: Tensor) -> list[tuple[float, Tensor]]:
        """γ^r and P S^r for r = 0..R (Eq. 22), without forming a power of S."""
        itself = torch.eye(len(among), dtype=torch.bool, device=among.device)
        step = among.masked_fill(itself, -torch.inf).softmax(dim=1)
        reached = [outward]
        for _ in range(self.steps):
            reached.append(reached[-1] @ step)
        return [(self.gamma**r, probabilities) for r, probabilities in enumerate(reached)]

    def _similarities(self, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Of centres with points, and of points with points."""
        if self.similarity == "cosine":
            centres, points = unit(centres), unit(points)
            return self.scale * (centres @ points.T), self.scale * (points @ points.T)
        origin = points.detach().mean(dim=0)  # distances do not change, and their expansion loses fewer digits
        centres, points = centres - origin, points - origin
        return -self.scale * _squared_distances(centres, points), -self.scale * _squared_distances(points, points)


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    return left.square().sum(dim=1)[:, None] + right.square().sum(dim=1) - 2 * left @ right.T
