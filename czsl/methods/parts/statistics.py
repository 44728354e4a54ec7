"""Running sums for the closed-form methods, and a cache that lets trials share those sums."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from czsl.errors import InputError
from czsl.methods.learner import Problem

T = TypeVar("T", bound=tuple[Tensor, ...])
MAX_SCATTER_WIDTH = 16_384
MAX_SHARED_BYTES = 700_000_000  # for each worker; 20 tasks at 2,048 features take 670 MB
# The tensors that any fold or rehearsal in this process has cached, by id. Together they must fit MAX_SHARED_BYTES.
_CACHED: WeakValueDictionary[int, Tensor] = WeakValueDictionary()


def shared(problem: Problem, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
    """Returns `compute()`, or the result that an earlier trial on the same stream of tasks cached under `key`.

    Callers must not change the returned tensors in place.
    """
    if key in problem.shared:
        return problem.shared[key]
    value = compute()
    cached_bytes = sum(tensor.nbytes for tensor in list(_CACHED.values()))
    new_bytes = sum(tensor.nbytes for tensor in value)
    if cached_bytes + new_bytes <= MAX_SHARED_BYTES:
        problem.shared[key] = value
        _CACHED.update({id(tensor): tensor for tensor in value})
    return value


def empty_scatter(problem: Problem) -> Tensor:
    if problem.width > MAX_SCATTER_WIDTH:
        raise InputError(
            f"A closed-form method takes features up to {MAX_SCATTER_WIDTH:,} wide, not {problem.width:,}."
        )
    return torch.zeros(problem.width, problem.width, device=problem.device)


def spectrum(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of a scatter matrix.

    With these, inverting the matrix plus any ridge costs only a matrix product.

    A scatter of fewer images than features has many eigenvalues near 0. On such a matrix, a GPU's solver can fail to
    converge in float32, so a GPU works in float64. A CPU tries float32 first, which is faster and gives the scores
    that are stored.
    """
    if matrix.device.type == "cpu":
        with suppress(torch.linalg.LinAlgError):
            return _spectrum_in(matrix.dtype, matrix)
    return _spectrum_in(torch.float64, matrix)


def _spectrum_in(precision: torch.dtype, matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix.to(precision))
    return values.clamp(min=0).to(matrix.dtype), vectors.to(matrix.dtype)


def whitener(values: Tensor, vectors: Tensor, shrink: float) -> Callable[[Tensor], Tensor]:
    """Returns a function that whitens centred rows, given the `spectrum` of a scatter matrix.

    The scatter need not be divided by the number of images, because a cosine ignores the scale of the rows.
    """
    variances = (1 - shrink) * values / values.mean().clamp(min=1e-30) + shrink
    return lambda rows: rows @ vectors * variances.rsqrt()


def triangle_rows(width: int) -> int:
    """The memory that a symmetric width × width matrix needs, counted in feature vectors."""
    return width // 2 + 1
