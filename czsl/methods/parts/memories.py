"""The examples that a learner keeps from earlier tasks, for replay.

Each example is offered to the memory once, at the end of its task. A policy chooses which examples stay:

- `balanced` shares the slots equally among the classes seen so far, and keeps a random choice of each class.
- `reservoir` keeps a uniform sample of all examples offered so far, whatever their classes.
- `ring` shares the slots equally among all classes of the dataset, and keeps the examples that arrive last.
- `mean-of-features` shares the slots as `ring` does, and keeps the examples nearest to their class's running mean.
- `generative` keeps no real examples. The learner calls `regenerate` instead of `offer`.
"""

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
FEW_REPLAYED = 0.5  # generative replay warns if it keeps features for less than this share of the seen classes


class Memory(FeatureStore):
    """Up to `size` stored `features`, with their `labels`. The `policy` chooses which."""

    def __init__(self, policy: Policy, size: int, problem: Problem) -> None:
        self.policy = choose("memory", policy, get_args(Policy))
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
        if self.policy == "reservoir":
            kept = self._keep_by_reservoir(len(task.labels))
        else:
            kept = self._keep_by_class(task, labels)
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
                "Those classes will be forgotten. Train for more epochs, or give --set memory=balanced."
            )

    def _keep_by_reservoir(self, arriving: int) -> Tensor:
        """Returns the rows of `joined` to keep. The n-th example offered takes a slot with probability size / n."""
        slots = list(range(len(self)))
        rows = (len(self) + torch.randperm(arriving)).tolist()
        draws = torch.rand(arriving, dtype=torch.float64).tolist()
        offered = self.offered
        for row, draw in zip(rows, draws, strict=True):
            offered += 1
            if len(slots) < self.size:
                slots.append(row)
                continue
            slot = int(draw * offered)
            if slot < self.size:
                slots[slot] = row
        return torch.tensor(slots, dtype=torch.long, device=self.labels.device)

    def _keep_by_class(self, task: Task, labels: Tensor) -> Tensor:
        """Returns the rows of `joined` to keep: the most preferred rows of each class.

        A class's rows are stored in order of preference. So when its share shrinks, it keeps the first of its rows.
        """
        stored_rows = torch.arange(len(self), device=labels.device)
        task_rows = len(self) + self._preference_order(task)
        rows = torch.cat([stored_rows, task_rows])
        rows = rows[labels[rows].argsort(stable=True)]  # grouped by class, and still in order of preference
        positions = torch.arange(len(rows), device=labels.device)
        class_starts = torch.searchsorted(labels[rows], labels[rows])
        ranks = positions - class_starts
        classes = len(task.attributes) if self.policy == "balanced" else self.problem.classes
        per_class = max(1, self.size // classes)
        kept = rows[ranks < per_class]
        if len(kept) > self.size:  # There are more classes than slots, so randomly chosen classes keep one row each.
            chosen = torch.randperm(len(kept), device=kept.device)[: self.size]
            kept = kept[chosen.sort().values]
        return kept

    def _preference_order(self, task: Task) -> Tensor:
        """The task's row numbers, ordered so that the rows to keep come first."""
        arrival = torch.randperm(len(task.labels), device=task.labels.device)
        if self.policy != "mean-of-features":
            # `ring` keeps the latest arrivals. The order of arrival is random, so `balanced` gets a uniform choice.
            return arrival.flip(0)
        distances = torch.empty(len(arrival), device=arrival.device)
        for label in task.labels.unique():
            rows = arrival[task.labels[arrival] == label]
            distances[rows] = (task.features[rows] - running_mean(task.features[rows])).norm(dim=1)
        return distances.argsort(stable=True)


def running_mean(rows: Tensor) -> Tensor:
    """The final value of r, where r starts as the first row, and each later row x updates it as r ← 0.7 r + 0.3 x."""
    ages = torch.arange(len(rows) - 1, -1, -1, device=rows.device, dtype=rows.dtype)
    weights = RUNNING_MEAN_DECAY**ages
    weights[1:] *= 1 - RUNNING_MEAN_DECAY
    return weights @ rows
