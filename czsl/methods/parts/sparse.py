"""A network of two layers that skips the zeros of its hidden layer, exactly, in its output and in every gradient.

After some training, the ReLU outputs zero for most hidden units and most rows, and a zero adds nothing to any sum.
A unit "fires" for a row if its output is not zero. The first layer's output is always computed in full. If few units
fire, their outputs are collected in a sparse matrix M of rows × units. The second layer and the gradients of both
layers are then products with M or its transpose, which `embedding_bag` computes from the non-zero entries alone.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

# Skipping is faster than the dense product up to this share of non-zero activations.
# The share is lower for bf16, because a dense product in bf16 takes less than half as long.
MOST_DENSE = {torch.float32: 0.2, torch.float64: 0.2, torch.bfloat16: 0.07}


class InputsFirstLinear(nn.Module):
    """A linear layer whose weight is transposed, to (inputs, outputs), so that each input's weights are contiguous.

    Its `state_dict` has the same layout as that of `nn.Linear`.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(linear.weight.detach().T.contiguous())
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self.weight.T, self.bias)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}weight"] = destination[f"{prefix}weight"].T

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        key = f"{prefix}weight"
        if key in state_dict:
            state_dict = {**state_dict, key: state_dict[key].T}
        super()._load_from_state_dict(state_dict, prefix, *others)


class SkippingMlp(nn.Sequential):
    """Linear, ReLU, Linear, where each pass is either sparse or dense.

    The choice depends only on the density of the pass's own activations, so a run is still reproducible.
    """

    density = 1.0  # the share of non-zero activations in the last pass
    skipping = False  # whether the last pass was sparse

    @classmethod
    def like(cls, dense: Any) -> "SkippingMlp":
        """Converts a dense network of two layers, and keeps the values of its weights."""
        return cls(dense[0], dense[1], InputsFirstLinear(dense[2]))

    def forward(self, inputs: Tensor) -> Tensor:
        first, relu, last = self
        hidden = relu(first(inputs))
        # NumPy finds the non-zero entries several times faster than torch does.
        firing = hidden.detach().to(inputs.dtype).numpy() != 0
        self.density = int(np.count_nonzero(firing)) / max(1, hidden.numel())
        self.skipping = hidden.ndim == 2 and 0 < self.density <= MOST_DENSE[hidden.dtype]
        if not self.skipping:
            return last(hidden)
        with torch.autocast("cpu", enabled=False):
            (places,) = firing.ravel().nonzero()
            entries = _Entries(hidden.detach(), torch.from_numpy(places), inputs.dtype)
            return _SparseLayers.apply(entries, inputs, first.weight, first.bias, last.weight, last.bias)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients.

        While the passes are sparse, the second layer's large gradient is filled with zeros instead of being freed.
        The backward pass then adds only the rows of the units that fire.
        """
        weight = self.get_parameter("2.weight")
        old_gradient = weight.grad
        super().zero_grad(set_to_none)
        if self.skipping:
            weight.grad = torch.zeros_like(weight) if old_gradient is None else old_gradient.zero_()


class _Entries:
    """The non-zero activations, as a sparse matrix M of rows × units. `places` index the flattened `hidden`."""

    def __init__(self, hidden: Tensor, places: Tensor, dtype: torch.dtype) -> None:
        count, self.width = hidden.shape
        self.rows = places.div(self.width, rounding_mode="floor")
        self.units = places - self.rows * self.width
        self.values = hidden.take(places).to(dtype)
        self.row_starts = torch.searchsorted(self.rows, torch.arange(count))

    def times(self, values: Tensor, table: Tensor) -> Tensor:
        """M @ table, where M holds `values`."""
        return embedding_bag(self.units, table, self.row_starts, mode="sum", per_sample_weights=values)


class _ByUnit:
    """Mᵀ, without the rows of the units that never fire."""

    def __init__(self, entries: _Entries) -> None:
        units = entries.units.to(torch.int16).numpy()
        self.order = torch.from_numpy(units.argsort(kind="stable"))  # for int16, NumPy uses a fast radix sort
        self.units, counts = entries.units[self.order].unique_consecutive(return_counts=True)
        self.rows = entries.rows[self.order]
        self.starts = counts.cumsum(0) - counts
        self.width = entries.width

    def times(self, values: Tensor, table: Tensor, whole: bool) -> Tensor:
        """Mᵀ @ table, where M holds `values`. The result is a dense tensor if `whole`, and else a sparse tensor."""
        rows = embedding_bag(self.rows, table, self.starts, mode="sum", per_sample_weights=values[self.order])
        if whole:
            return rows.new_zeros(self.width, rows.shape[1]).index_copy_(0, self.units, rows)
        size = (self.width, rows.shape[1])
        return torch.sparse_coo_tensor(self.units[None], rows, size, is_coalesced=True, check_invariants=False)


class _SparseLayers(torch.autograd.Function):
    """Computes the second layer's output from the non-zero activations, and the gradients of both layers.

    After `entries` and `inputs`, the arguments are the first layer's weight and bias, and then the second layer's.
    """

    @staticmethod
    def forward(
        ctx: Any, entries: _Entries, inputs: Tensor, first: Tensor, _: Tensor, last: Tensor, bias: Tensor
    ) -> Tensor:
        ctx.entries = entries
        ctx.save_for_backward(inputs, first, last)
        # The product is recorded for the backward pass. Its gradient with respect to the values is a matrix product
        # that is computed at the non-zero entries only.
        with torch.enable_grad():
            ctx.values = entries.values.detach().requires_grad_()
            ctx.product = entries.times(ctx.values, last.detach())
        return ctx.product.detach().add_(bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        entries = ctx.entries
        by_unit = _ByUnit(entries)
        gradient = gradient.contiguous()
        inputs, first, last = ctx.saved_tensors
        # Only the non-zero activations need a gradient, because the ReLU passes no gradient through the others.
        (hidden_gradient,) = torch.autograd.grad(ctx.product, ctx.values, gradient, retain_graph=True)
        inputs_gradient = entries.times(hidden_gradient, first.detach()) if ctx.needs_input_grad[1] else None
        first_gradient = by_unit.times(hidden_gradient, inputs.detach().contiguous(), whole=True)
        first_bias_gradient = hidden_gradient.new_zeros(entries.width).index_add_(0, entries.units, hidden_gradient)
        # If the weight already has a gradient, a sparse result is enough: autograd adds it to that gradient.
        last_gradient = by_unit.times(entries.values, gradient, whole=last.grad is None)
        last_bias_gradient = gradient.sum(dim=0)
        return None, inputs_gradient, first_gradient, first_bias_gradient, last_gradient, last_bias_gradient


def chosen_products(rows: Tensor, table: Tensor, chosen: Tensor) -> Tensor:
    """`(rows @ table.T).gather(1, chosen)`, without the other products. The table gets no gradient."""
    return _ChosenProducts.apply(rows, table, chosen)


class _ChosenProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, table: Tensor, chosen: Tensor) -> Tensor:
        ctx.save_for_backward(table, chosen)
        # The chosen products equal the gradient of a weighted sum of table rows with respect to its weights.
        with torch.enable_grad():
            weights = rows.new_zeros(chosen.shape, requires_grad=True)
            sums = embedding_bag(chosen, table.detach(), mode="sum", per_sample_weights=weights)
        (products,) = torch.autograd.grad(sums, weights, rows.detach().contiguous())
        return products

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        table, chosen = ctx.saved_tensors
        rows_gradient = embedding_bag(chosen, table, mode="sum", per_sample_weights=gradient.contiguous())
        return rows_gradient, None, None
