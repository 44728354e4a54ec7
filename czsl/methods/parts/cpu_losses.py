"""The walk and the alignment with less memory traffic, for a CPU. The sums are the same, and round differently."""

from typing import Any

import torch
from torch import Tensor

from czsl.methods.parts.alignment import Alignment
from czsl.methods.parts.sparse import chosen_products
from czsl.methods.parts.tensors import TINY, BatchClasses, cosines_with, gram, unit
from czsl.methods.parts.walk import Walk

BLOCK_ENTRIES = 2**17


class CpuAlignment(Alignment):
    def cosines(self, directions: Tensor, neighbours: Tensor) -> Tensor:
        return chosen_products(directions, self.unit_means, neighbours)


class CpuWalk(Walk):
    def to_own_class(self, points: Tensor, classes: BatchClasses) -> Tensor:
        """The cosines of the class means follow from the points' own products."""
        if self.similarity != "cosine":
            return super().to_own_class(points, classes)
        products = gram(points)
        of_means = classes.means(products)
        squares = products.diagonal(), classes.means(of_means.T).diagonal()
        by_point, by_mean = (each.clamp(min=1e-16).rsqrt() for each in squares)
        across, among = by_mean[:, None] * of_means * by_point, by_point[:, None] * products * by_point
        return self._returning(self.scale * across, self.scale * among, classes.first)

    def _log_landing(self, weights: Tensor, reached: Tensor, back: Tensor) -> Tensor:
        return _LandingLog.apply(weights, reached, back)

    def _similarities(self, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        if self.similarity != "cosine":
            return super()._similarities(centres, points)
        points = unit(points)
        return self.scale * cosines_with(centres, points), self.scale * gram(points)


class _LandingLog(torch.autograd.Function):
    """`Walk._log_landing` and its gradients, a block of rows at a time, so that it stays in cache."""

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
