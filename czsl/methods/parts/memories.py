"""What a learner keeps of earlier tasks. Each example is offered once, at the end of its task."""

from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor

from czsl.errors import choose
from czsl.methods.learner import FeatureStore, Problem, Task
from czsl.methods.parts.tensors import in_chunks

Policy = Literal["balanced", "reservoir", "ring", "mean-of-features", "generative"]
Generate = Callable[[Tensor], Tensor]
Score = Callable[[Tensor, Tensor], Tensor]

RUNNING_MEAN_DECAY = 0.7
FEW_REPLAYED = 0.5  # of the seen classes


class Memory(FeatureStore):
    """Up to `size` stored `features`, with their `labels`. The `policy` chooses which."""

    def __init__(self, policy: Policy, size: int, problem: Problem) -> None:
        self.policy, self.size, self.problem = choose("memory", policy, get_args(Policy)), size, problem
        self.features = torch.empty(0, problem.width, device=problem.device)
        self.labels = torch.empty(0, dtype=torch.long, device=problem.device)
        self.offered = 0

    def joined(self, task: Task) -> tuple[Tensor, Tensor]:
        """The stored features and labels, followed by the task's."""
        return torch.cat([self.features, task.features]), torch.cat([self.labels, task.labels])

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """The features and labels of up to `count` stored examples, drawn without replacement."""
        rows = torch.randperm(len(self), device=self.labels.device)[:count]
        return self.features[rows], self.labels[rows]

    def offer(self, task: Task) -> None:
        """Lets the policy choose among the stored examples and the task's. Call it once, at the end of the task."""
        features, labels = self.joined(task)
        keep = self._reservoir(len(task.labels)) if self.policy == "reservoir" else self._by_class(task, labels)
        self.features, self.labels = features[keep], labels[keep]
        self.offered += len(task.labels)

    @torch.no_grad()
    def regenerate(self, attributes: Tensor, per_class: int, generate: Generate, score: Score) -> None:
        """The generative policy: generated features of every seen class, kept if they are classified correctly."""
        labels = torch.arange(len(attributes), device=attributes.device).repeat_interleave(per_class)
        features = in_chunks(lambda chunk: generate(attributes[chunk]), labels)
        correct = score(features, attributes).argmax(dim=1) == labels
        self.features, self.labels = features[correct], labels[correct]
        if len(self.labels.unique()) < FEW_REPLAYED * len(attributes):
            self.problem.log.warnings.add(
                "Generative replay kept no feature for most seen classes, since the model got none of them right. "
                "Those classes will be forgotten. Train for more epochs, or give --set memory=balanced."
            )

    def _reservoir(self, arriving: int) -> Tensor:
        """Reservoir sampling. The n-th example offered takes a random slot with probability size / n."""
        slots = list(range(len(self)))
        rows, draws = len(self) + torch.randperm(arriving), torch.rand(arriving, dtype=torch.float64)
        for count, (row, draw) in enumerate(zip(rows.tolist(), draws.tolist(), strict=True), start=self.offered + 1):
            if len(slots) < self.size:
                slots.append(row)
            elif (slot := int(draw * count)) < self.size:
                slots[slot] = row
        return torch.tensor(slots, dtype=torch.long, device=self.labels.device)

    def _by_class(self, task: Task, labels: Tensor) -> Tensor:
        """Keeps the front of each class's queue. Stored rows stand in order of preference, so cuts are nested."""
        rows = torch.cat([torch.arange(len(self), device=labels.device), len(self) + self._preference(task)])
        rows = rows[labels[rows].argsort(stable=True)]
        ranks = torch.arange(len(rows), device=labels.device) - torch.searchsorted(labels[rows], labels[rows])
        classes = len(task.attributes) if self.policy == "balanced" else self.problem.classes
        kept = rows[ranks < max(1, self.size // classes)]
        if len(kept) > self.size:  # more classes than slots: one example each, of a random choice of them
            kept = kept[torch.randperm(len(kept), device=kept.device)[: self.size].sort().values]
        return kept

    def _preference(self, task: Task) -> Tensor:
        """The task's rows, with those to keep first."""
        arrival = torch.randperm(len(task.labels), device=task.labels.device)
        if self.policy != "mean-of-features":
            return arrival.flip(0)  # the ring keeps the latest, which is also a uniform choice for `balanced`
        distances = torch.empty(len(arrival), device=arrival.device)
        for label in task.labels.unique():
            rows = arrival[task.labels[arrival] == label]
            distances[rows] = (task.features[rows] - running_mean(task.features[rows])).norm(dim=1)
        return distances.argsort(stable=True)


def running_mean(rows: Tensor) -> Tensor:
    """Where r ← 0.7 r + 0.3 x ends, having started at the first row."""
    weights = RUNNING_MEAN_DECAY ** torch.arange(len(rows) - 1, -1, -1, device=rows.device, dtype=rows.dtype)
    weights[1:] *= 1 - RUNNING_MEAN_DECAY
    return weights @ rows
