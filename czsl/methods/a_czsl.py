"""A-CZSL, from "Adversarial Training of Variational Auto-encoders for Continual Zero-shot Learning"."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.networks import adam, descend, mlp
from czsl.methods.parts.self_replay import SMALL_CLASSIFIER, SelfReplayConfig, SelfReplayingVae
from czsl.methods.parts.tensors import batches
from czsl.methods.parts.vae import ConditionalVae


@dataclass(frozen=True)
class AczslConfig(SelfReplayConfig):
    adversary: float = option(0.5, "the weight of the task discriminator's reversed gradient", low=0)
    classifier_inputs: Literal["standardised", "unit", "raw"] = option("unit", "how the classifier's inputs are scaled")
    classifier_lr: float = option(0.01, "the classifier's learning rate", above=0)

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 15, "width_factor": 0.25, **SMALL_CLASSIFIER}
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 2e-3}


class Aczsl(SelfReplayingVae[AczslConfig]):
    config_class = AczslConfig

    def __init__(self, config: AczslConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.shared = self.new_vae([config.hidden(500)], [config.hidden(500)])

    def generate(self, attributes: Tensor) -> Tensor:
        return self.shared.generate(attributes)

    def fit(self, task: Task, features: Tensor, labels: Tensor) -> None:
        """Trains on one task.

        The private VAE, the head and the discriminator serve only this task, so they are not kept.
        """
        config, hidden, device = self.config, self.config.hidden(500), features.device
        private = self.new_vae([hidden], [hidden])
        head = mlp(2 * self.problem.width, len(task.attributes)).to(device)
        discriminator = mlp(config.latent, hidden, task.number + 1).to(device)
        optimiser = adam(nn.ModuleList([self.shared, private, head, discriminator]).parameters(), config.lr)
        for rows in batches(len(labels), config.batch_size, config.epochs, device):
            batch = features[rows], task.attributes[labels[rows]], labels[rows]
            losses = self.losses(private, head, discriminator, *batch)
            descend(optimiser, losses["loss_vae"] + losses["loss_head"] + losses["loss_adversary"])
            self.log(**losses)

    def losses(
        self,
        private: ConditionalVae,
        head: nn.Module,
        discriminator: nn.Module,
        features: Tensor,
        attributes: Tensor,
        labels: Tensor,
    ) -> dict[str, Tensor]:
        batch, adversary = (features, attributes, self.config.kl_weight), self.config.adversary
        (shared_loss, posterior, common), (private_loss, _, own) = self.shared.loss(*batch), private.loss(*batch)
        reversed_latents = (1 + adversary) * posterior.mean.detach() - adversary * posterior.mean
        classification = cross_entropy(self.run(head, torch.cat([common, own], dim=1)), labels)
        task_guess = cross_entropy(discriminator(reversed_latents), self.tasks_of[labels])
        rebuilding = self.problem.width * (shared_loss + private_loss)  # summed, or the head would outweigh it
        return {"loss_vae": rebuilding, "loss_head": classification, "loss_adversary": task_guess}
