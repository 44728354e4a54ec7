"""DVGR, from "Dynamic VAEs with Generative Replay for Continual Zero-shot Learning": a new VAE for each task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.networks import adam, descend
from czsl.methods.parts.self_replay import SMALL_CLASSIFIER, SelfReplayConfig, SelfReplayingVae
from czsl.methods.parts.tensors import batches


@dataclass(frozen=True)
class DvgrConfig(SelfReplayConfig):
    lr: float = option(1e-4, "the VAEs' learning rate", above=0)
    samples_per_class: int = option(
        150, "the number of examples of each class to which the classifier is fitted", low=1, high=10_000
    )

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 20, "width_factor": 0.125, **SMALL_CLASSIFIER}
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 2e-3, "classifier_lr": 3e-3}


class Dvgr(SelfReplayingVae[DvgrConfig]):
    config_class = DvgrConfig

    def __init__(self, config: DvgrConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.vaes: Any = nn.ModuleList(self.task_vae() for _ in range(problem.tasks))

    def task_vae(self) -> nn.Module:
        widths = [self.config.hidden(1000), self.config.hidden(500)]
        return self.new_vae(widths, widths[::-1])

    def generate(self, attributes: Tensor) -> Tensor:
        newest_task = int(self.tasks_of[-1])
        return self.vaes[newest_task].generate(attributes)

    def replay(self, labels: Tensor) -> Tensor:
        """Generates earlier classes' features. Each class comes from the decoder of its own task."""
        task_of_row = self.tasks_of[labels]
        replayed = []
        for task_number, vae in enumerate(self.vaes):
            task_labels = labels[task_of_row == task_number]
            replayed.append(vae.generate(self.seen[task_labels]))
        return torch.cat(replayed)

    def fit(self, task: Task, features: Tensor, labels: Tensor) -> None:
        if task.number == len(self.vaes):  # a saved model is taught a further task
            self.vaes.append(self.task_vae())
        config = self.config
        vae = self.vaes[task.number]
        optimiser = adam(vae.parameters(), config.lr)
        for rows in batches(len(labels), config.batch_size, config.epochs, labels.device):
            loss, _, _ = vae.loss(features[rows], task.attributes[labels[rows]], config.kl_weight)
            descend(optimiser, loss)
            self.log(loss=loss)
        optimiser.zero_grad()
