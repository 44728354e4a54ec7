"""Replaying a training step as a CUDA graph. The steps are small, so launching their kernels takes most of the time."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], None]
WARM_UP_STEPS = 3


class GraphedStep:
    """Every batch is learnt exactly once: the warm-up steps are real ones, and capturing runs nothing."""

    def __init__(self, step: Step, batch_size: int) -> None:
        self.step, self.batch_size, self.warm_steps = step, batch_size, 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.side_stream = torch.cuda.Stream()

    def __call__(self, features: Tensor, labels: Tensor) -> None:
        if len(labels) != self.batch_size:  # an epoch's last batch
            self.step(features, labels)
        elif self.warm_steps < WARM_UP_STEPS:
            self.warm_steps += 1
            self.side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side_stream):
                self.step(features, labels)
            torch.cuda.current_stream().wait_stream(self.side_stream)
        else:
            if self.graph is None:
                self.graph, self.features, self.labels = torch.cuda.CUDAGraph(), features.clone(), labels.clone()
                with torch.cuda.graph(self.graph):
                    self.step(self.features, self.labels)
            self.features.copy_(features)
            self.labels.copy_(labels)
            self.graph.replay()
