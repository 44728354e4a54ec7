"""BD-CGZSL, the base of ICGZSL: no inductive loss, and generative replay. `bd-cgzsl-in` is its inductive form."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from czsl.fields import option
from czsl.methods.learner import Task
from czsl.methods.parts.memories import Policy
from czsl.methods.parts.networks import MAX_BATCH
from czsl.methods.parts.prototype_gan import GanConfig, PrototypeGan
from czsl.methods.parts.tensors import unit


@dataclass(frozen=True)
class InductiveBdConfig(GanConfig):
    memory: Policy = option("generative", "the rule that chooses which features the replay buffer keeps")


@dataclass(frozen=True)
class BdConfig(InductiveBdConfig):
    unseen_per_batch: int = option(
        16,
        "the number of unseen classes that are drawn in each batch; G learns to generate distinct features for them",
        low=1,
        high=MAX_BATCH,
    )

    @property
    def transductive(self) -> bool:
        return True


class InductiveBdCgzsl(PrototypeGan[InductiveBdConfig]):
    config_class = InductiveBdConfig


class BdCgzsl(PrototypeGan[BdConfig]):
    config_class = BdConfig

    def unseen_loss(self, task: Task, directions: Tensor) -> Tensor | float:
        """The cross-entropy of features generated for random unseen classes, against the prototypes of all classes."""
        unseen = task.unseen_attributes
        if unseen is None or not len(unseen):
            return 0.0
        rows = torch.randint(len(unseen), (self.config.unseen_per_batch,), device=unseen.device)
        with torch.no_grad():
            all_directions = torch.cat([directions, unit(self.prototypes(unseen))])
        generated = self.generate(unseen[rows])
        logits = self.config.temperature * (unit(generated) @ all_directions.T)
        return cross_entropy(logits, len(directions) + rows)
