"""Kernel ridge regression with a Gaussian kernel."""

from collections.abc import Callable

import torch
from torch import Tensor

BLOCK_ROWS = 1024


class KernelRidge:
    """It works in float64, since a wide kernel is close to singular, and in blocks, so that only K is large.

    The kernel is exp(−width·‖a − b‖²). With `relative`, the squared distance is first divided by its mean among the
    known rows. `ridge` is one number, or one for each known row.
    """

    def __init__(self, known: Tensor, width: float, ridge: float | Tensor, relative: bool = True) -> None:
        self.known, count = known.double(), len(known)
        typical = (2 * self.known.var(dim=0).sum() if count > 1 else self.known.new_zeros(())).clamp(min=1e-12)
        self.exponent = -width / typical if relative else -width
        among = self.known.new_empty(count, count)
        for target, block in zip(among.split(BLOCK_ROWS), self.known.split(BLOCK_ROWS), strict=True):
            target.copy_(self._kernel(block))
        among.diagonal().add_(ridge)
        self.factor = torch.linalg.cholesky(among.T, out=among.T)  # in place, which LAPACK does only by columns

    def fit(self, targets: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns the function k(rows, known) (K + ridge·I)⁻¹ targets."""
        weights = torch.linalg.solve_triangular(self.factor.T, self._halfway(targets.double()), upper=True)
        return lambda rows: torch.cat([self._kernel(block) @ weights for block in rows.split(BLOCK_ROWS)]).float()

    def variance(self, rows: Tensor) -> Tensor:
        """1 − k (K + ridge·I)⁻¹ kᵀ, which is near 0 at a known row and 1 far from all."""
        explained = (self._halfway(self._kernel(block).T).square().sum(dim=0) for block in rows.split(BLOCK_ROWS))
        return (1 - torch.cat([*explained])).float()

    def _halfway(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.factor, columns, upper=False)

    def _kernel(self, block: Tensor) -> Tensor:
        return torch.cdist(block.double(), self.known).square_().mul_(self.exponent).exp_()
