"""CZSL-CV: a conditional VAE with replay and distillation. A reconstruction, since its supplement was not to hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import Problem
from czsl.methods.parts.replaying_vae import ReplayConfig, ReplayingVae
from czsl.methods.parts.tensors import unit
from czsl.methods.parts.vae import ConditionalVae


@dataclass(frozen=True)
class CvaeConfig(ReplayConfig):
    kl_weight: float = option(0.1, "w, the weight of the KL term", low=0)
    dropout: float = option(0.7, "the dropout probability after the encoder's first layer", low=0, high=0.99)
    classifier_lr: float = option(0.1, "the classifier's learning rate", above=0)

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 10, "width_factor": 0.5, "classifier_steps": 100}


class CzslCv(ReplayingVae[CvaeConfig]):
    config_class = CvaeConfig

    def __init__(self, config: CvaeConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.networks: ConditionalVae = ConditionalVae(
            width=problem.width,
            attributes=problem.attributes,
            latent=config.latent,
            encoder=[config.hidden(512), config.hidden(512)],
            decoder=[config.hidden(1024)],
            precision=config.precision,
            dropout=config.dropout,
        ).to(problem.device)

    def loss(self, features: Tensor, attributes: Tensor, teacher: Any, progress: float) -> Tensor:
        loss, posterior, _ = self.networks.loss(features, attributes, self.config.kl_weight)
        if teacher is None:
            return loss
        teacher_posterior = teacher.encode(features, attributes)
        # The mean squared error is a mean over features. The drift is a sum over latents, so it is divided likewise.
        drift = posterior.drift(teacher_posterior).mean() / self.problem.width
        return loss + self.config.distillation * drift

    def generate(self, attributes: Tensor) -> Tensor:
        return self.networks.generate(attributes)

    def embed(self, features: Tensor) -> Tensor:
        return unit(features)
