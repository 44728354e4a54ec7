"""The training loop of CZSL-CA and CZSL-CV.

Each batch joins examples of the current task with examples replayed from the memory. From the second task on, a frozen
copy of the networks from before the task is the teacher. A distillation loss keeps the encoders close to the teacher's.
"""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.classifier import MAX_PER_CLASS, GeneratingLearner
from czsl.methods.parts.memories import Memory, Policy
from czsl.methods.parts.networks import MAX_BATCH, MAX_EPOCHS, adam, descend
from czsl.methods.parts.tensors import batches
from czsl.methods.parts.vae import VaeConfig

MEMORY_PER_CLASS = {"cub": 10, "sun": 5, "awa1": 25, "awa2": 25}


@dataclass(frozen=True)
class ReplayConfig(VaeConfig):
    memory: Policy = option("reservoir", "the rule that chooses which features the replay memory keeps")
    memory_per_class: int = option(
        10,
        "the size of the replay memory is this number times the number of classes in the dataset",
        low=0,
        high=MAX_PER_CLASS,
    )
    distillation: float = option(
        1.0,
        "the weight of the loss that keeps the encoders' outputs close to their outputs after the previous task",
        low=0,
    )
    epochs: int = option(25, "the number of passes over a task's images", low=1, high=MAX_EPOCHS)
    batch_size: int = option(50, "the number of examples of the current task in a batch", low=2, high=MAX_BATCH)
    replay_size: int = option(
        100, "the number of examples from the memory that are added to each batch", low=0, high=MAX_BATCH
    )

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**super().published(dataset, chosen), "memory_per_class": MEMORY_PER_CLASS.get(dataset, 10)}

    def capacity(self, classes: int) -> int:
        return self.memory_per_class * classes

    def replayed(self, images: int, classes: int) -> int:
        return 0  # replayed examples make each batch larger, and add no batches to an epoch


R = TypeVar("R", bound=ReplayConfig)


class ReplayingVae(GeneratingLearner[R]):
    networks: nn.Module
    AMSGRAD = False

    def __init__(self, config: R, problem: Problem) -> None:
        super().__init__(config, problem)
        self.buffer = Memory(config.memory, config.capacity(problem.classes), problem)

    @property
    def memory(self) -> int:
        return len(self.buffer)

    @abstractmethod
    def loss(self, features: Tensor, attributes: Tensor, teacher: nn.Module | None, progress: float) -> Tensor:
        """Returns the batch's loss. `progress` is the share of the task's epochs that have passed."""

    def extra_loss(self, task: Task, features: Tensor, labels: Tensor) -> Tensor | float:
        """A hook: a term to add to the loss of a batch of current and replayed examples."""
        return 0.0

    def learn(self, task: Task) -> None:
        config = self.config
        self.seen = task.attributes
        teacher = None
        if task.number and config.distillation:
            teacher = copy.deepcopy(self.networks).requires_grad_(False)
        optimiser = adam(self.networks.parameters(), config.lr, amsgrad=self.AMSGRAD)
        if teacher:
            teacher.eval()
        self.networks.train()
        for epoch in range(config.epochs):
            for rows in batches(len(task.labels), config.batch_size, epochs=1, device=task.labels.device):
                old_features, old_labels = self.buffer.sample(config.replay_size)
                features = torch.cat([task.features[rows], old_features])
                labels = torch.cat([task.labels[rows], old_labels])
                progress = epoch / config.epochs
                loss = self.loss(features, task.attributes[labels], teacher, progress)
                loss = loss + self.extra_loss(task, features, labels)
                descend(optimiser, loss)
                self.log(loss=loss)
        self.networks.eval()
        if config.memory != "generative":
            self.buffer.offer(task)
        elif config.memory_per_class:
            self.buffer.regenerate(task.attributes, config.memory_per_class, self.generate, self.scores)
