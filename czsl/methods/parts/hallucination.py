"""Attribute vectors of classes that do not exist (ICGZSL, section 5.2.1)."""

import torch
from torch import Tensor


def interpolate(attributes: Tensor, count: int) -> Tensor:
    """β a + (1 − β) a' with β ~ U(0.2, 0.8), where a and a' run through two permutations of the rows."""
    first = _shuffled_rows(attributes, count)
    second = _shuffled_rows(attributes, count)
    beta = 0.2 + 0.6 * torch.rand(count, 1, device=attributes.device, dtype=attributes.dtype)
    return beta * first + (1 - beta) * second


def draw_rows(table: Tensor, count: int) -> Tensor:
    return table[torch.randint(len(table), (count,), device=table.device)]


def cap_norms(table: Tensor, largest: Tensor) -> None:
    """Shortens, in place, each row of `table` whose norm is above `largest`."""
    with torch.no_grad():
        norms = table.norm(dim=1, keepdim=True).clamp(min=1e-12)
        table *= (largest / norms).clamp(max=1)


def _shuffled_rows(rows: Tensor, count: int) -> Tensor:
    """Returns `count` rows in random order. A row is repeated only if `count` exceeds the number of rows."""
    permutation = torch.rand(max(count, len(rows)), device=rows.device).argsort()
    return rows[permutation[:count] % len(rows)]
