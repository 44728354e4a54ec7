"""A-CZSL, from "Adversarial Training of Variational Auto-encoders for Continual Zero-shot Learning".

One conditional VAE is shared by all tasks, and each task also trains a private VAE. A head classifies the two VAEs'
reconstructions side by side. A discriminator guesses the task from the shared VAE's latents. The discriminator's
gradient reaches the shared VAE reversed, so the shared VAE learns latents that do not depend on the task.
"""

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
    adversary: float = option(
        0.5,
        "the weight of the reversed gradient that teaches the shared VAE to hide the task from the discriminator",
        low=0,
    )
    classifier_inputs: Literal["standardised", "unit", "raw"] = option(
        "unit", "how the classifier's inputs are scaled: unit gives each input length 1, and raw changes nothing"
    )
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
        config = self.config
        hidden = config.hidden(500)
        device = features.device
        private = self.new_vae([hidden], [hidden])
        head = mlp(2 * self.problem.width, len(task.attributes)).to(device)
        discriminator = mlp(config.latent, hidden, task.number + 1).to(device)
        networks = nn.ModuleList([self.shared, private, head, discriminator])
        optimiser = adam(networks.parameters(), config.lr)
        for rows in batches(len(labels), config.batch_size, config.epochs, device):
            losses = self.losses(
                private,
                head,
                discriminator,
                features=features[rows],
                attributes=task.attributes[labels[rows]],
                labels=labels[rows],
            )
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
        config = self.config
        shared_loss, posterior, shared_reconstruction = self.shared.loss(features, attributes, config.kl_weight)
        private_loss, _, private_reconstruction = private.loss(features, attributes, config.kl_weight)
        # Gradient reversal: the value equals `posterior.mean`, but the gradient is multiplied by −adversary.
        reversed_latents = (1 + config.adversary) * posterior.mean.detach() - config.adversary * posterior.mean
        class_logits = self.run(head, torch.cat([shared_reconstruction, private_reconstruction], dim=1))
        head_loss = cross_entropy(class_logits, labels)
        adversary_loss = cross_entropy(discriminator(reversed_latents), self.tasks_of[labels])
        # The factor turns a mean over features into a sum. Without it, the head's loss would outweigh the VAEs' loss.
        vae_loss = self.problem.width * (shared_loss + private_loss)
        return {"loss_vae": vae_loss, "loss_head": head_loss, "loss_adversary": adversary_loss}
