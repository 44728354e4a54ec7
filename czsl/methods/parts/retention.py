"""Ways to keep earlier tasks that act on the gradient."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector as flat

from czsl.methods.state.snapshot import Stateful


def project_gradients(parameters: Sequence[Tensor], reference_loss: Tensor) -> None:
    """A-GEM: takes out of the gradient the part that would raise the loss on the memory."""
    gradients: list[Any] = [parameter.grad for parameter in parameters]
    references = torch.autograd.grad(reference_loss, parameters)
    reference = flat(references)
    conflict = (flat(gradients) @ reference).clamp(max=0) / (reference @ reference).clamp(min=1e-20)
    for gradient, part in zip(gradients, references, strict=True):
        gradient -= conflict * part


class Anchor(Stateful):
    """EWC and MAS: λ Σ W (θ − θ*)², where θ* and W are taken at the end of the previous task."""

    def __init__(self) -> None:
        self.weights: Tensor | None = None
        self.importance: Tensor | None = None

    def fix(self, parameters: Sequence[Tensor], losses: Iterable[Tensor], size: Callable[[Tensor], Tensor]) -> None:
        """Stores the weights θ* and their importance. W is the mean `size` of the losses' gradients."""
        self.weights, count = flat(parameters).detach().clone(), 0
        self.importance = torch.zeros_like(self.weights)
        for loss in losses:
            self.importance += size(flat(torch.autograd.grad(loss, parameters)))
            count += 1
        self.importance /= count

    @torch.no_grad()
    def pull(self, parameters: Sequence[Tensor], strength: float) -> None:
        """Adds the penalty's gradient."""
        if self.weights is None or self.importance is None:
            return
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, weights, importance in zip(
            parameters, self.weights.split(sizes), self.importance.split(sizes), strict=True
        ):
            assert parameter.grad is not None
            parameter.grad.view(-1).addcmul_(importance, parameter.view(-1) - weights, value=2 * strength)
