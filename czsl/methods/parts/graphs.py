"""Replays a training step as a CUDA graph.

The steps are small, so launching their kernels takes most of the time. A CUDA graph records the kernels of one step,
and launches them together. The first few batches run normally, as a warm-up. The step is then recorded on two fixed
input tensors. Each later batch is copied into those tensors, and the graph is replayed.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[Tensor, Tensor], None]
WARM_UP_STEPS = 3


class GraphedStep:
    """Every batch is learnt exactly once: the warm-up steps really train, and recording the graph runs nothing."""

    def __init__(self, step: Step, batch_size: int) -> None:
        self.step = step
        self.batch_size = batch_size
        self.warm_steps = 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.side_stream = torch.cuda.Stream()

    def __call__(self, features: Tensor, labels: Tensor) -> None:
        if len(labels) != self.batch_size:  # an epoch's last batch can be smaller than the recorded batch
            self.step(features, labels)
        elif self.warm_steps < WARM_UP_STEPS:
            self.warm_steps += 1
            self.side_stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side_stream):
                self.step(features, labels)
            torch.cuda.current_stream().wait_stream(self.side_stream)
        else:
            if self.graph is None:
                self.graph = torch.cuda.CUDAGraph()
                self.features = features.clone()
                self.labels = labels.clone()
                with torch.cuda.graph(self.graph):
                    self.step(self.features, self.labels)
            self.features.copy_(features)
            self.labels.copy_(labels)
            self.graph.replay()
