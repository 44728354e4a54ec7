"""The loop of DVGR and A-CZSL: decoders stand in for the earlier tasks, and no real feature is kept."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.classifier import MAX_PER_CLASS, GeneratingLearner, repeated_labels
from czsl.methods.parts.networks import MAX_BATCH, MAX_EPOCHS, MAX_WIDTH
from czsl.methods.parts.tensors import unit
from czsl.methods.parts.vae import ConditionalVae, VaeConfig

SMALL_CLASSIFIER = {"classifier_steps": 100, "classifier_hidden": 128, "classifier_batch": 256}


@dataclass(frozen=True)
class SelfReplayConfig(VaeConfig):
    replay_per_class: int = option(50, "features generated for each earlier class", low=0, high=MAX_PER_CLASS)
    kl_weight: float = option(0.1, "the weight of the KL term", low=0)
    epochs: int = option(100, "passes over a task's images and the replayed ones", low=1, high=MAX_EPOCHS)
    batch_size: int = option(64, "rows in a batch", low=2, high=MAX_BATCH)
    classifier_hidden: int = option(512, "the classifier's hidden width; 0 is linear", low=0, high=MAX_WIDTH)
    classifier_lr: float = option(1e-3, "the classifier's learning rate", above=0)
    attribute_gain: float = option(10.0, "multiplies attributes, which at unit length the latent noise drowns", above=0)
    classifier_inputs: Literal["standardised", "unit", "raw"] = option("raw", "how the classifier's inputs are scaled")

    added_fields: ClassVar[Mapping[str, Any]] = {"classifier_inputs": "raw", "attribute_gain": 1.0}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        demo = {"latent": 4, "classifier_hidden": 64, "classifier_lr": 0.01, "attribute_gain": 1.0}
        return {**super().published(dataset, chosen), **(demo if dataset == "demo" else {})}

    def replayed(self, images: int, classes: int) -> int:
        return self.replay_per_class * classes


S = TypeVar("S", bound=SelfReplayConfig)


class SelfReplayingVae(GeneratingLearner[S]):
    def __init__(self, config: S, problem: Problem) -> None:
        super().__init__(config, problem)
        self.tasks_of = torch.empty(0, dtype=torch.long, device=problem.device)  # the task that brought each class

    def new_vae(self, encoder: Sequence[int], decoder: Sequence[int]) -> ConditionalVae:
        sizes = self.problem.width, self.problem.attributes, self.config.latent
        return ConditionalVae(*sizes, encoder, decoder, self.config.precision, gain=self.config.attribute_gain).to(
            self.problem.device
        )

    @abstractmethod
    def fit(self, task: Task, features: Tensor, labels: Tensor) -> None: ...

    def scaler(self, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        if self.config.classifier_inputs != "standardised":
            return unit if self.config.classifier_inputs == "unit" else super().scaler(inputs)
        deviation, mean = torch.std_mean(inputs, dim=0, correction=0)
        return lambda rows: (rows - mean) / torch.where(deviation > 0, deviation, 1)

    def replay(self, labels: Tensor) -> Tensor:
        """Features of earlier classes, for labels in ascending order."""
        return self.generate(self.seen[labels])

    def learn(self, task: Task) -> None:
        old = repeated_labels(len(self.seen), self.config.replay_per_class, task.labels.device)
        with torch.no_grad():
            features = torch.cat([self.replay(old), task.features]) if len(old) else task.features
        arrivals = self.tasks_of.new_full((len(task.attributes) - len(self.seen),), task.number)
        self.seen, self.tasks_of = task.attributes, torch.cat([self.tasks_of, arrivals])
        self.fit(task, features, torch.cat([old, task.labels]))
