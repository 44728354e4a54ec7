"""The training loop of DVGR and A-CZSL, which keep no real features.

Before each task, the decoders generate features of the earlier classes. The method's `fit` then trains on these
generated features together with the task's real features.
"""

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
    replay_per_class: int = option(
        50,
        "the number of features that are generated for replay, for each class of the earlier tasks",
        low=0,
        high=MAX_PER_CLASS,
    )
    kl_weight: float = option(0.1, "the weight of the KL term", low=0)
    epochs: int = option(
        100,
        "the number of passes over a task's images and the features that are generated for replay",
        low=1,
        high=MAX_EPOCHS,
    )
    batch_size: int = option(64, "the number of examples in a batch", low=2, high=MAX_BATCH)
    classifier_hidden: int = option(
        512, "the width of the classifier's hidden layer; 0 gives a linear classifier", low=0, high=MAX_WIDTH
    )
    classifier_lr: float = option(1e-3, "the classifier's learning rate", above=0)
    attribute_gain: float = option(
        10.0,
        "the factor that multiplies the attributes; at unit length they are too small beside the latent noise",
        above=0,
    )
    classifier_inputs: Literal["standardised", "unit", "raw"] = option(
        "raw", "how the classifier's inputs are scaled: unit gives each input length 1, and raw changes nothing"
    )

    added_fields: ClassVar[Mapping[str, Any]] = {"classifier_inputs": "raw", "attribute_gain": 1.0}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        defaults = dict(super().published(dataset, chosen))
        if dataset == "demo":
            defaults.update(latent=4, classifier_hidden=64, classifier_lr=0.01, attribute_gain=1.0)
        return defaults

    def replayed(self, images: int, classes: int) -> int:
        return self.replay_per_class * classes


S = TypeVar("S", bound=SelfReplayConfig)


class SelfReplayingVae(GeneratingLearner[S]):
    def __init__(self, config: S, problem: Problem) -> None:
        super().__init__(config, problem)
        self.tasks_of = torch.empty(0, dtype=torch.long, device=problem.device)  # the task that brought each class

    def new_vae(self, encoder: Sequence[int], decoder: Sequence[int]) -> ConditionalVae:
        vae = ConditionalVae(
            width=self.problem.width,
            attributes=self.problem.attributes,
            latent=self.config.latent,
            encoder=encoder,
            decoder=decoder,
            precision=self.config.precision,
            gain=self.config.attribute_gain,
        )
        return vae.to(self.problem.device)

    @abstractmethod
    def fit(self, task: Task, features: Tensor, labels: Tensor) -> None: ...

    def scaler(self, inputs: Tensor) -> Callable[[Tensor], Tensor]:
        if self.config.classifier_inputs == "unit":
            return unit
        if self.config.classifier_inputs != "standardised":
            return super().scaler(inputs)
        deviation, mean = torch.std_mean(inputs, dim=0, correction=0)
        return lambda rows: (rows - mean) / torch.where(deviation > 0, deviation, 1)

    def replay(self, labels: Tensor) -> Tensor:
        """Generates a feature for each of `labels`, which belong to earlier classes and are in ascending order."""
        return self.generate(self.seen[labels])

    def learn(self, task: Task) -> None:
        old_labels = repeated_labels(len(self.seen), self.config.replay_per_class, task.labels.device)
        features = task.features
        if len(old_labels):
            with torch.no_grad():
                features = torch.cat([self.replay(old_labels), task.features])
        new_classes = len(task.attributes) - len(self.seen)
        tasks_of_new_classes = self.tasks_of.new_full((new_classes,), task.number)
        self.seen = task.attributes
        self.tasks_of = torch.cat([self.tasks_of, tasks_of_new_classes])
        self.fit(task, features, torch.cat([old_labels, task.labels]))
