"""Versions of the walk and the alignment loss that move less data through memory, and so are faster on a CPU.

They compute the same sums as `Walk` and `Alignment`, but in another order, so the rounding differs.
"""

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
        """R_GRW. The cosines of the class means are derived from the dot products among the points."""
        if self.similarity != "cosine":
            return super().to_own_class(points, classes)
        products = gram(points)
        mean_products = classes.means(products)  # the dot products of class means with points
        squared_point_norms = products.diagonal()
        squared_mean_norms = classes.means(mean_products.T).diagonal()
        inverse_point_norms = squared_point_norms.clamp(min=1e-16).rsqrt()
        inverse_mean_norms = squared_mean_norms.clamp(min=1e-16).rsqrt()
        across = inverse_mean_norms[:, None] * mean_products * inverse_point_norms
        among = inverse_point_norms[:, None] * products * inverse_point_norms
        return self._return_loss(self.scale * across, self.scale * among, classes.first)

    def _log_landing(self, weights: Tensor, reached: Tensor, back: Tensor) -> Tensor:
        return _LandingLog.apply(weights, reached, back)

    def _similarities(self, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        if self.similarity != "cosine":
            return super()._similarities(centres, points)
        points = unit(points)
        return self.scale * cosines_with(centres, points), self.scale * gram(points)


class _LandingLog(torch.autograd.Function):
    """`Walk._log_landing`, computed in blocks of rows that fit in the processor's cache.

    The forward pass also computes the gradients, while each block is still in the cache.
    """

    @staticmethod
    def forward(ctx: Any, weights: Tensor, reached: Tensor, back: Tensor) -> Tensor:
        centres = back.shape[1]
        rows = reached.flatten(0, 1)
        row_weights = (weights / centres**2).repeat_interleave(centres)[:, None]
        rows_gradient = torch.empty_like(rows)
        back_gradient = torch.zeros_like(back)
        log_sums = torch.empty_like(row_weights)
        # Each landing probability is a weighted mean of entries of `back`, so it is never below the smallest entry.
        needs_clamp = back.min() <= TINY
        block_size = max(1, BLOCK_ENTRIES // centres)
        weighted_rows = rows * row_weights
        blocks = zip(
            rows.split(block_size),
            weighted_rows.split(block_size),
            rows_gradient.split(block_size),
            log_sums.split(block_size),
            strict=True,
        )
        for block, weighted_block, block_gradient, block_log_sums in blocks:
            landings = block @ back
            if needs_clamp:
                inverse = torch.threshold(landings, TINY, torch.inf).reciprocal()  # a clamped entry gets no gradient
                landings.clamp_(min=TINY)
            else:
                inverse = landings.reciprocal()
            torch.sum(landings.log_(), dim=1, keepdim=True, out=block_log_sums)
            torch.mm(inverse, back.T, out=block_gradient)
            back_gradient.addmm_(weighted_block.T, inverse)
        reached_gradient = rows_gradient.mul_(row_weights).view_as(reached)
        ctx.save_for_backward(reached_gradient, back_gradient)
        return (log_sums * row_weights).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        reached_gradient, back_gradient = ctx.saved_tensors
        return None, gradient * reached_gradient, gradient * back_gradient
