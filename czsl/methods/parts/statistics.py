"""Running sums for the closed-form methods, and what trials can share of them."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from czsl.errors import InputError
from czsl.methods.learner import Problem

T = TypeVar("T", bound=tuple[Tensor, ...])
MAX_SCATTER_WIDTH = 16_384
MAX_SHARED_BYTES = 700_000_000  # for each worker; 20 tasks at 2,048 features take 670 MB
_CACHED = WeakValueDictionary[int, Tensor]()  # by every fold and rehearsal in this process


def shared(problem: Problem, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
    """Returns `compute()`, or its result from an earlier trial on this stream. Callers must not change it in place."""
    if key in problem.shared:
        return problem.shared[key]
    value = compute()
    if sum(tensor.nbytes for tensor in (*_CACHED.values(), *value)) <= MAX_SHARED_BYTES:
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
    """The eigenvalues and eigenvectors of a scatter matrix. With them, any ridge on it costs only a product."""
    values, vectors = torch.linalg.eigh(matrix)
    return values.clamp(min=0), vectors


def whitener(values: Tensor, vectors: Tensor, shrink: float) -> Callable[[Tensor], Tensor]:
    """Whitens centred rows by a scatter's spectrum. A cosine ignores its scale, so it needs no dividing by a count."""
    variances = (1 - shrink) * values / values.mean().clamp(min=1e-30) + shrink
    return lambda rows: rows @ vectors * variances.rsqrt()


def triangle_rows(width: int) -> int:
    """A symmetric matrix's memory, in feature vectors' worth."""
    return width // 2 + 1
