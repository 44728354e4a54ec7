"""A network of two layers that skips the zeros of its hidden layer, exactly, in its output and in every gradient.

Training silences most hidden units for most rows, and a zero adds nothing to any sum.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

# The share of non-zero activations up to which skipping is the faster. Products in bf16 take less than half as long.
MOST_DENSE = {torch.float32: 0.2, torch.float64: 0.2, torch.bfloat16: 0.07}


class InputsFirstLinear(nn.Module):
    """A linear layer with each input's weights side by side. Its stored state is that of `nn.Linear`."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(linear.weight.detach().T.contiguous()), linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self.weight.T, self.bias)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}weight"] = destination[f"{prefix}weight"].T

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        key = f"{prefix}weight"
        super()._load_from_state_dict(
            {**state_dict, key: state_dict[key].T} if key in state_dict else state_dict, prefix, *others
        )


class SkippingMlp(nn.Sequential):
    """Linear, ReLU, Linear. Each pass is sparse or dense by the density that it meets, so a run still replays."""

    density, skipping = 1.0, False  # of its last pass

    @classmethod
    def like(cls, dense: Any) -> "SkippingMlp":
        return cls(dense[0], dense[1], InputsFirstLinear(dense[2]))

    def forward(self, inputs: Tensor) -> Tensor:
        first, relu, last = self
        hidden = relu(first(inputs))
        firing = hidden.detach().to(inputs.dtype).numpy() != 0  # NumPy finds them several times faster
        self.density = int(np.count_nonzero(firing)) / max(1, hidden.numel())
        self.skipping = hidden.ndim == 2 and 0 < self.density <= MOST_DENSE[hidden.dtype]
        if not self.skipping:
            return last(hidden)
        with torch.autocast("cpu", enabled=False):
            entries = _Entries(hidden.detach(), torch.from_numpy(firing.ravel().nonzero()[0]), inputs.dtype)
            return _SparseLayers.apply(entries, inputs, first.weight, first.bias, last.weight, last.bias)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients.

        While it skips, the large gradient keeps its memory, and only the firing units' rows are added to it.
        """
        weight = self.get_parameter("2.weight")
        kept = weight.grad
        super().zero_grad(set_to_none)
        if self.skipping:
            weight.grad = torch.zeros_like(weight) if kept is None else kept.zero_()


class _Entries:
    """The non-zero activations, as a sparse matrix M of rows × units."""

    def __init__(self, hidden: Tensor, places: Tensor, dtype: torch.dtype) -> None:
        count, self.width = hidden.shape
        self.rows = places.div(self.width, rounding_mode="floor")
        self.units, self.values = places - self.rows * self.width, hidden.take(places).to(dtype)
        self.row_starts = torch.searchsorted(self.rows, torch.arange(count))

    def times(self, values: Tensor, table: Tensor) -> Tensor:
        """M @ table, where M holds `values`."""
        return embedding_bag(self.units, table, self.row_starts, mode="sum", per_sample_weights=values)


class _ByUnit:
    """Mᵀ, without the rows of the units that never fire."""

    def __init__(self, entries: _Entries) -> None:
        self.order = torch.from_numpy(entries.units.to(torch.int16).numpy().argsort(kind="stable"))  # a radix sort
        self.units, counts = entries.units[self.order].unique_consecutive(return_counts=True)
        self.rows, self.starts, self.width = entries.rows[self.order], counts.cumsum(0) - counts, entries.width

    def times(self, values: Tensor, table: Tensor, whole: bool) -> Tensor:
        rows = embedding_bag(self.rows, table, self.starts, mode="sum", per_sample_weights=values[self.order])
        if whole:
            return rows.new_zeros(self.width, rows.shape[1]).index_copy_(0, self.units, rows)
        size = self.width, rows.shape[1]
        return torch.sparse_coo_tensor(self.units[None], rows, size, is_coalesced=True, check_invariants=False)


class _SparseLayers(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, entries: _Entries, inputs: Tensor, first: Tensor, _: Tensor, last: Tensor, bias: Tensor
    ) -> Tensor:
        ctx.entries = entries
        ctx.save_for_backward(inputs, first, last)
        with torch.enable_grad():  # its gradient by the values is a matrix product at these entries only
            ctx.values = entries.values.detach().requires_grad_()
            ctx.product = entries.times(ctx.values, last.detach())
        return ctx.product.detach().add_(bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        entries, by_unit, gradient = ctx.entries, _ByUnit(ctx.entries), gradient.contiguous()
        inputs, first, last = ctx.saved_tensors
        # ReLU passes no gradient to the other entries.
        (inner,) = torch.autograd.grad(ctx.product, ctx.values, gradient, retain_graph=True)
        return (
            None,
            entries.times(inner, first.detach()) if ctx.needs_input_grad[1] else None,
            by_unit.times(inner, inputs.detach().contiguous(), whole=True),
            inner.new_zeros(entries.width).index_add_(0, entries.units, inner),
            by_unit.times(entries.values, gradient, whole=last.grad is None),  # else autograd adds it to what is there
            gradient.sum(dim=0),
        )


def chosen_products(rows: Tensor, table: Tensor, chosen: Tensor) -> Tensor:
    """`(rows @ table.T).gather(1, chosen)`, without the other products. The table gets no gradient."""
    return _ChosenProducts.apply(rows, table, chosen)


class _ChosenProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, table: Tensor, chosen: Tensor) -> Tensor:
        ctx.save_for_backward(table, chosen)
        with torch.enable_grad():  # they are the gradient of a weighted sum by its weights
            weights = rows.new_zeros(chosen.shape, requires_grad=True)
            sums = embedding_bag(chosen, table.detach(), mode="sum", per_sample_weights=weights)
        return torch.autograd.grad(sums, weights, rows.detach().contiguous())[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        table, chosen = ctx.saved_tensors
        return embedding_bag(chosen, table, mode="sum", per_sample_weights=gradient.contiguous()), None, None
