"""Small operations on batches. None reads a value back from the device, or has a shape that depends on one."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

TINY = 1e-10


class _Unit(torch.autograd.Function):
    """Autograd's own derivative of this makes twice as many passes over the rows."""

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
        return (rows * -along).addmm_(scaled, directions), scaled.T @ rows


def cosines_with(rows: Tensor, directions: Tensor) -> Tensor:
    """`unit(rows) @ directions.T`, which scales the small product instead of the many rows."""
    return _Cosines.apply(rows, directions)


class _Gram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return rows @ rows.T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient + gradient.T) @ ctx.saved_tensors[0]


def gram(rows: Tensor) -> Tensor:
    """`rows @ rows.T`, whose gradient then takes one product and not two."""
    return _Gram.apply(rows)


def unit(rows: Tensor) -> Tensor:
    """Rows of length 1, so that a product of two such matrices holds cosines. A zero row stays zero."""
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
    """The classes in a batch. Each is represented by its first row, so that shapes do not depend on the labels."""

    def __init__(self, labels: Tensor) -> None:
        self._same = labels[:, None] == labels
        self.first = ~self._same.tril(-1).any(dim=1)

    def means(self, rows: Tensor) -> Tensor:
        """For each row, the mean of the rows of its class."""
        same = self._same.to(rows.dtype)
        return (same / same.sum(dim=1, keepdim=True)) @ rows


def in_chunks(generate: Callable[[Tensor], Tensor], labels: Tensor) -> Tensor:
    """Computes a row for each label in chunks, so that a network's activations are never held for all."""
    chunks = labels.split(4096)
    first = generate(chunks[0])
    rows = first.new_empty(len(labels), first.shape[1])
    for number, (target, chunk) in enumerate(zip(rows.split(4096), chunks, strict=True)):
        target.copy_(generate(chunk) if number else first)
    return rows


def batches(count: int, size: int, epochs: int, device: torch.device) -> Iterator[Tensor]:
    """Row numbers, shuffled for each epoch. A batch of one row is dropped."""
    for _ in range(epochs):
        yield from (rows for rows in torch.randperm(count, device=device).split(size) if len(rows) > 1)
