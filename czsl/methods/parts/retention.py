"""A-GEM, EWC and MAS, which reduce the forgetting of earlier tasks by changing the gradient."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from czsl.methods.state.snapshot import Stateful


def project_gradients(parameters: Sequence[Tensor], reference_loss: Tensor) -> None:
    """A-GEM: removes the part of the gradient that would raise `reference_loss`, the loss on the memory.

    With gradient q and reference gradient r, q becomes q − (q·r / r·r) r if q·r < 0.
    """
    gradients: list[Any] = [parameter.grad for parameter in parameters]
    reference_gradients = torch.autograd.grad(reference_loss, parameters)
    reference = parameters_to_vector(reference_gradients)
    negative_overlap = (parameters_to_vector(gradients) @ reference).clamp(max=0)
    conflict = negative_overlap / (reference @ reference).clamp(min=1e-20)
    for gradient, reference_gradient in zip(gradients, reference_gradients, strict=True):
        gradient -= conflict * reference_gradient


class Anchor(Stateful):
    """The penalty λ Σ W (θ − θ*)² of EWC and MAS. The weights θ* and their importance W are from the previous task."""

    def __init__(self) -> None:
        self.weights: Tensor | None = None
        self.importance: Tensor | None = None

    def fix(self, parameters: Sequence[Tensor], losses: Iterable[Tensor], size: Callable[[Tensor], Tensor]) -> None:
        """Stores the weights θ* and their importance. W is the mean `size` of the losses' gradients."""
        self.weights = parameters_to_vector(parameters).detach().clone()
        self.importance = torch.zeros_like(self.weights)
        count = 0
        for loss in losses:
            self.importance += size(parameters_to_vector(torch.autograd.grad(loss, parameters)))
            count += 1
        self.importance /= count

    @torch.no_grad()
    def pull(self, parameters: Sequence[Tensor], strength: float) -> None:
        """Adds the penalty's gradient, 2 λ W (θ − θ*), to the parameters' gradients. `strength` is λ."""
        if self.weights is None or self.importance is None:
            return
        sizes = [parameter.numel() for parameter in parameters]
        anchored_weights = self.weights.split(sizes)
        importances = self.importance.split(sizes)
        for parameter, weights, importance in zip(parameters, anchored_weights, importances, strict=True):
            assert parameter.grad is not None
            parameter.grad.view(-1).addcmul_(importance, parameter.view(-1) - weights, value=2 * strength)
