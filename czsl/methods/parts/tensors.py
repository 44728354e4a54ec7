"""Small operations on batches.

No operation here reads a value back from the device, and no result has a shape that depends on a tensor's values.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

TINY = 1e-10
_CHUNK_ROWS = 4096


class _Unit(torch.autograd.Function):
    """`unit`, with its own backward pass. The derivative that autograd builds makes twice as many passes over rows."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        inverse_norms = rows.norm(dim=-1, keepdim=True).clamp_(min=1e-8).reciprocal_()
        directions = rows * inverse_norms
        ctx.save_for_backward(directions, inverse_norms)
        return directions

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        directions, inverse_norms = ctx.saved_tensors
        result = gradient * directions
        along = result.sum(dim=-1, keepdim=True)
        return torch.addcmul(gradient, directions, along, value=-1, out=result).mul_(inverse_norms)


class _Cosines(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, directions: Tensor) -> Tensor:
        inverse_norms = rows.norm(dim=1, keepdim=True).clamp_(min=1e-8).reciprocal_()
        cosines = (rows @ directions.T).mul_(inverse_norms)
        ctx.save_for_backward(rows, directions, inverse_norms, cosines)
        return cosines

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, directions, inverse_norms, cosines = ctx.saved_tensors
        scaled = gradient * inverse_norms
        along = (scaled * cosines).sum(dim=1, keepdim=True) * inverse_norms
        rows_gradient = (rows * -along).addmm_(scaled, directions)
        directions_gradient = scaled.T @ rows
        return rows_gradient, directions_gradient


def cosines_with(rows: Tensor, directions: Tensor) -> Tensor:
    """Equals `unit(rows) @ directions.T`, but divides the small product by the norms instead of the many rows."""
    return _Cosines.apply(rows, directions)


class _Gram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return rows @ rows.T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (rows,) = ctx.saved_tensors
        return (gradient + gradient.T) @ rows


def gram(rows: Tensor) -> Tensor:
    """Equals `rows @ rows.T`, but the backward pass takes one matrix product instead of two."""
    return _Gram.apply(rows)


def unit(rows: Tensor) -> Tensor:
    """Scales each row to length 1, so that a product of two such matrices holds cosines. A zero row stays zero."""
    return _Unit.apply(rows)


def safe_log(values: Tensor) -> Tensor:
    return values.clamp(min=TINY).log()


def class_sums(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Each class's summed features (classes, width) and its count (classes, 1)."""
    # index_put adds in a fixed order on a GPU too, where index_add does not.
    sums = features.new_zeros(classes, features.shape[1]).index_put_((labels,), features, accumulate=True)
    counts = features.new_zeros(classes, 1).index_put_((labels,), torch.ones_like(features[:, :1]), accumulate=True)
    return sums, counts


def extended_means(means: Tensor, features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """`means`, followed by the mean feature of each class that is new."""
    sums, counts = class_sums(features, labels, classes)
    return torch.cat([means, (sums / counts)[len(means) :]])


class BatchClasses:
    """The classes in a batch.

    Results have one row for each row of the batch, so that shapes do not depend on the labels. `first` marks the first
    row of each class. To count each class once in a sum, multiply by `first`.
    """

    def __init__(self, labels: Tensor) -> None:
        self._same = labels[:, None] == labels
        has_earlier_row = self._same.tril(-1).any(dim=1)
        self.first = ~has_earlier_row

    def means(self, rows: Tensor) -> Tensor:
        """For each row, the mean of the rows of its class."""
        same = self._same.to(rows.dtype)
        return (same / same.sum(dim=1, keepdim=True)) @ rows


def in_chunks(generate: Callable[[Tensor], Tensor], labels: Tensor) -> Tensor:
    """Calls `generate` on chunks of `labels` and joins the rows, so that only one chunk's activations are in memory."""
    chunks = labels.split(_CHUNK_ROWS)
    first = generate(chunks[0])
    rows = first.new_empty(len(labels), first.shape[1])
    targets = rows.split(_CHUNK_ROWS)
    targets[0].copy_(first)
    for target, chunk in zip(targets[1:], chunks[1:], strict=True):
        target.copy_(generate(chunk))
    return rows


def batches(count: int, size: int, epochs: int, device: torch.device) -> Iterator[Tensor]:
    """Yields the row numbers of each batch, shuffled anew for each epoch. A batch of one row is dropped."""
    for _ in range(epochs):
        for rows in torch.randperm(count, device=device).split(size):
            if len(rows) > 1:
                yield rows
