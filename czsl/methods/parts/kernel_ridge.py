"""Kernel ridge regression with a Gaussian kernel.

K is the kernel matrix of the known rows. The constructor computes the Cholesky factor L of K + ridge·I, and `fit` and
`variance` solve triangular systems with L. The work is done in float64, because K is close to singular when the kernel
is wide. Kernels are computed in blocks of rows, so that K is the only large matrix.
"""

from collections.abc import Callable

import torch
from torch import Tensor

BLOCK_ROWS = 1024


class KernelRidge:
    """A regression from the `known` rows to the targets that `fit` is given.

    The kernel is exp(−width·‖a − b‖²). With `relative`, the squared distance is first divided by its mean among the
    known rows. `ridge` is one number, or one for each known row.
    """

    def __init__(self, known: Tensor, width: float, ridge: float | Tensor, relative: bool = True) -> None:
        self.known = known.double()
        count = len(known)
        mean_squared_distance = 2 * self.known.var(dim=0).sum() if count > 1 else self.known.new_zeros(())
        mean_squared_distance = mean_squared_distance.clamp(min=1e-12)
        self.exponent = -width / mean_squared_distance if relative else -width
        kernel = self.known.new_empty(count, count)
        for kernel_rows, block in zip(kernel.split(BLOCK_ROWS), self.known.split(BLOCK_ROWS), strict=True):
            kernel_rows.copy_(self._kernel(block))
        kernel.diagonal().add_(ridge)
        # LAPACK factorises in place only if a matrix is stored by columns, as the transpose is.
        self.factor = torch.linalg.cholesky(kernel.T, out=kernel.T)

    def fit(self, targets: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns the function k(rows, known) (K + ridge·I)⁻¹ targets."""
        weights = torch.linalg.solve_triangular(self.factor.T, self._solve_lower(targets.double()), upper=True)

        def predict(rows: Tensor) -> Tensor:
            return torch.cat([self._kernel(block) @ weights for block in rows.split(BLOCK_ROWS)]).float()

        return predict

    def variance(self, rows: Tensor) -> Tensor:
        """1 − k (K + ridge·I)⁻¹ kᵀ for each row. This is near 0 at a known row, and 1 far from all known rows."""
        explained = [self._solve_lower(self._kernel(block).T).square().sum(dim=0) for block in rows.split(BLOCK_ROWS)]
        return (1 - torch.cat(explained)).float()

    def _solve_lower(self, columns: Tensor) -> Tensor:
        """L⁻¹ columns, where L is the Cholesky factor."""
        return torch.linalg.solve_triangular(self.factor, columns, upper=False)

    def _kernel(self, block: Tensor) -> Tensor:
        return torch.cdist(block.double(), self.known).square_().mul_(self.exponent).exp_()
