"""The examples that a learner keeps from earlier tasks, for replay.

A `Memory` holds the examples. Each example is offered to the memory once, at the end of its task, and the memory's
policy then chooses which examples stay. Each policy is a small class, and `POLICIES` lists the classes by name.

A policy holds no state. A memory stores only its policy's name, so a saved model does not depend on the policy's class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from czsl.errors import MethodError, choose
from czsl.methods.learner import FeatureStore, Problem, Task
from czsl.methods.parts.tensors import in_chunks

# The names in `POLICIES`, as the type of a config's field.
Policy = Literal["balanced", "reservoir", "ring", "mean-of-features", "generative"]
Generate = Callable[[Tensor], Tensor]
Score = Callable[[Tensor, Tensor], Tensor]

RUNNING_MEAN_DECAY = 0.7
FEW_REPLAYED = 0.5  # generative replay warns if it keeps features for less than this share of the seen classes


class Memory(FeatureStore):
    """Up to `size` stored `features`, with their `labels`. The `policy` chooses which."""

    def __init__(self, policy: Policy, size: int, problem: Problem) -> None:
        self.policy = choose("memory", policy, POLICIES)
        self.size = size
        self.problem = problem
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
        kept = POLICIES[self.policy].rows_to_keep(self, task)
        self.features = features[kept]
        self.labels = labels[kept]
        self.offered += len(task.labels)

    @torch.no_grad()
    def regenerate(self, attributes: Tensor, per_class: int, generate: Generate, score: Score) -> None:
        """The generative policy: generates features of every seen class, and keeps the correctly classified ones."""
        labels = torch.arange(len(attributes), device=attributes.device).repeat_interleave(per_class)
        features = in_chunks(lambda chunk: generate(attributes[chunk]), labels)
        correct = score(features, attributes).argmax(dim=1) == labels
        self.features = features[correct]
        self.labels = labels[correct]
        if len(self.labels.unique()) < FEW_REPLAYED * len(attributes):
            self.problem.log.warnings.add(
                "Generative replay kept no feature for most seen classes, since the model got none of them right. "
                "Those classes will be forgotten. Train for more epochs, or give `--set memory=balanced`."
            )


class MemoryPolicy(ABC):
    @abstractmethod
    def rows_to_keep(self, memory: Memory, task: Task) -> Tensor:
        """Returns the numbers of up to `memory.size` rows of `memory.joined(task)`. The memory keeps these rows."""


class Reservoir(MemoryPolicy):
    """Keeps a uniform sample of all examples so far. The n-th example takes a slot with probability size / n."""

    def rows_to_keep(self, memory: Memory, task: Task) -> Tensor:
        arriving = len(task.labels)
        slots = list(range(len(memory)))
        rows = (len(memory) + torch.randperm(arriving)).tolist()
        draws = torch.rand(arriving, dtype=torch.float64).tolist()
        offered = memory.offered
        for row, draw in zip(rows, draws, strict=True):
            offered += 1
            if len(slots) < memory.size:
                slots.append(row)
                continue
            slot = int(draw * offered)
            if slot < memory.size:
                slots[slot] = row
        return torch.tensor(slots, dtype=torch.long, device=memory.labels.device)


class EqualShares(MemoryPolicy):
    """The base of the policies that give each class an equal share of the slots.

    A class's rows are stored in order of preference. So when its share shrinks, the class keeps the first of its rows.
    """

    @abstractmethod
    def preference_order(self, task: Task) -> Tensor:
        """Returns the task's row numbers, ordered so that the rows to keep come first."""

    def sharing_classes(self, memory: Memory, task: Task) -> int:
        """The number of classes that share the slots. By default these are all classes of the dataset."""
        return memory.problem.classes

    def rows_to_keep(self, memory: Memory, task: Task) -> Tensor:
        labels = torch.cat([memory.labels, task.labels])
        stored_rows = torch.arange(len(memory), device=labels.device)
        task_rows = len(memory) + self.preference_order(task)
        rows = torch.cat([stored_rows, task_rows])
        rows = rows[labels[rows].argsort(stable=True)]  # grouped by class, and still in order of preference
        positions = torch.arange(len(rows), device=labels.device)
        class_starts = torch.searchsorted(labels[rows], labels[rows])
        ranks = positions - class_starts
        per_class = max(1, memory.size // self.sharing_classes(memory, task))
        kept = rows[ranks < per_class]
        if len(kept) > memory.size:  # There are more classes than slots, so randomly chosen classes keep one row each.
            chosen = torch.randperm(len(kept), device=kept.device)[: memory.size]
            kept = kept[chosen.sort().values]
        return kept


class Ring(EqualShares):
    """Keeps the examples of each class that arrive last."""

    def preference_order(self, task: Task) -> Tensor:
        return arrival_order(task).flip(0)


class Balanced(Ring):
    """Shares the slots among the classes seen so far. Examples arrive in random order, so the choice is uniform."""

    def sharing_classes(self, memory: Memory, task: Task) -> int:
        return len(task.attributes)


class MeanOfFeatures(EqualShares):
    """Keeps the examples that lie nearest to their class's running mean."""

    def preference_order(self, task: Task) -> Tensor:
        arrival = arrival_order(task)
        distances = torch.empty(len(arrival), device=arrival.device)
        for label in task.labels.unique():
            rows = arrival[task.labels[arrival] == label]
            distances[rows] = (task.features[rows] - running_mean(task.features[rows])).norm(dim=1)
        return distances.argsort(stable=True)


class Generative(MemoryPolicy):
    """Keeps no real examples. The learner calls `Memory.regenerate` instead of `Memory.offer`."""

    def rows_to_keep(self, memory: Memory, task: Task) -> Tensor:
        raise MethodError("A generative memory keeps no real examples. Call its regenerate(), and not its offer().")


POLICIES: dict[str, MemoryPolicy] = {
    "balanced": Balanced(),
    "reservoir": Reservoir(),
    "ring": Ring(),
    "mean-of-features": MeanOfFeatures(),
    "generative": Generative(),
}


def arrival_order(task: Task) -> Tensor:
    """Returns the task's row numbers in a random order, which stands for the order in which the examples arrive."""
    return torch.randperm(len(task.labels), device=task.labels.device)


def running_mean(rows: Tensor) -> Tensor:
    """The final value of r, where r starts as the first row, and each later row x updates it as r ← 0.7 r + 0.3 x."""
    ages = torch.arange(len(rows) - 1, -1, -1, device=rows.device, dtype=rows.dtype)
    weights = RUNNING_MEAN_DECAY**ages
    weights[1:] *= 1 - RUNNING_MEAN_DECAY
    return weights @ rows
