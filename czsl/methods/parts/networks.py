"""Layers and their optimiser."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

MAX_WIDTH = 32_768
MAX_BATCH = 8192
MAX_EPOCHS = 100_000
MAX_ROWS = 10_000_000


def mlp(*widths: int, init: Callable[[Tensor], Any] = nn.init.xavier_normal_) -> nn.Sequential:
    """Linear layers with zero biases, and a ReLU after every layer but the last."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        linear = nn.Linear(inputs, outputs)
        init(linear.weight)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def adam(parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0, **options: Any) -> torch.optim.Adam:
    parameters = list(parameters)
    fused = not parameters[0].is_meta
    return torch.optim.Adam(parameters, lr=lr, weight_decay=weight_decay, fused=fused, **options)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
