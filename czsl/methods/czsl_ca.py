"""CZSL-CA, from "Generalized Continual Zero-Shot Learning": CADA-VAE with replay and distillation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.classifier import MAX_PER_CLASS, real_examples, repeated_labels
from czsl.methods.parts.networks import MAX_EPOCHS, mlp
from czsl.methods.parts.replaying_vae import ReplayConfig, ReplayingVae
from czsl.methods.parts.vae import Gaussian


@dataclass(frozen=True)
class CzslCaConfig(ReplayConfig):
    epochs: int = option(100, "passes over a task's images", low=1, high=MAX_EPOCHS)
    lr: float = option(1.5e-4, "the VAEs' learning rate", above=0)
    beta: float = option(0.25, "β, the final weight of the KL terms", low=0)
    gamma: float = option(2.37, "γ, the final weight of the cross-reconstruction", low=0)
    delta: float = option(8.13, "δ, the final weight of the alignment", low=0)
    sampling: Literal["released", "textbook"] = option("released", "how a latent is drawn from its mean and variance")
    samples_per_unseen: int = option(400, "latents for each unseen class; more favours them", low=1, high=MAX_PER_CLASS)
    classifier_lr: float = option(0.05, "the classifier's learning rate", above=0)
    classifier_decay: float = option(1e-3, "the classifier's L2 decay", low=0)
    attribute_gain: float = option(10.0, "multiplies attributes, which at unit length the latent noise drowns", above=0)
    fit_on_task: bool = option(True, "fits the classifier to the task's features too, and not only the memory's")

    added_fields: ClassVar[Mapping[str, Any]] = {"fit_on_task": False, "attribute_gain": 1.0}
    quick: ClassVar[Mapping[str, Any]] = {"epochs": 20, "width_factor": 0.125}
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 3e-3}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        # The reconstruction is a sum over features, so the demo's few need lighter weights beside it.
        return {**super().published(dataset, chosen), **({"beta": 0.02, "delta": 0.2} if dataset == "demo" else {})}


class CzslCa(ReplayingVae[CzslCaConfig]):
    """A variant overrides `extra_loss`."""

    config_class = CzslCaConfig
    AMSGRAD = True

    def __init__(self, config: CzslCaConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        layers, latent = partial(mlp, init=partial(nn.init.xavier_uniform_, gain=0.5)), config.latent
        networks = {
            "encode_x": layers(problem.width, config.hidden(1560), 2 * latent),
            "encode_a": layers(problem.attributes, config.hidden(1450), 2 * latent),
            "decode_x": layers(latent, config.hidden(1660), problem.width),
            "decode_a": layers(latent, config.hidden(665), problem.attributes),
        }
        self.networks: nn.ModuleDict = nn.ModuleDict(networks).to(problem.device)
        self.has_latents = False

    def learn(self, task: Task) -> None:
        features, labels = self.buffer.joined(task)
        self.has_latents = False  # generative replay asks for scores before this task's latents exist
        super().learn(task)
        if self.config.fit_on_task:  # section 4.1. Only their latents are kept, for this task's classifier alone.
            with torch.no_grad():
                order = torch.randperm(len(labels), device=labels.device)
                self.latents, self.latent_labels = self.run(self.networks["encode_x"], features[order]), labels[order]
            self.has_latents = True

    def encode(self, side: str, inputs: Tensor, networks: Any = None) -> Gaussian:
        return Gaussian.of(self.run((networks or self.networks)[f"encode_{side}"], inputs))

    def draw(self, posterior: Gaussian) -> Tensor:
        return posterior.sample(released=self.config.sampling == "released")

    def loss(self, features: Tensor, attributes: Tensor, teacher: nn.Module | None, progress: float) -> Tensor:
        """Returns the batch's loss. Every term is summed over dimensions and batch."""
        attributes = self.config.attribute_gain * attributes
        config, x, a = self.config, self.encode("x", features), self.encode("a", attributes)
        latents = torch.cat([self.draw(x), self.draw(a)])  # one pass through each decoder serves both
        x_from_x, x_from_a = (
            (self.run(self.networks["decode_x"], latents).unflatten(0, (2, -1)) - features).abs().sum((1, 2))
        )
        a_from_x, a_from_a = (
            (self.run(self.networks["decode_a"], latents).unflatten(0, (2, -1)) - attributes).abs().sum((1, 2))
        )
        alignment = ((x.mean - a.mean).square() + (x.deviation - a.deviation).square()).sum(dim=1).add(1e-12).sqrt()
        loss = (
            x_from_x
            + a_from_a
            + config.beta * _ramp(progress, 0, 0.93) * (x.divergence() + a.divergence()).sum()
            + config.gamma * _ramp(progress, 0.21, 0.75) * (x_from_a + a_from_x)
            + config.delta * _ramp(progress, 0.06, 0.22) * alignment.sum()
        )
        if teacher is None:
            return loss
        drift = x.drift(self.encode("x", features, teacher)) + a.drift(self.encode("a", attributes, teacher))
        return loss + config.distillation * drift.sum()

    def generate(self, attributes: Tensor) -> Tensor:
        return self.run(self.networks["decode_x"], self.draw(self.encode("a", self.config.attribute_gain * attributes)))

    def embed(self, features: Tensor) -> Tensor:
        return self.encode("x", features).mean

    def examples(self, attributes: Tensor, seen_labels: Tensor) -> tuple[Tensor, Tensor]:
        """Latents of real features where there are any, and else of attributes. Each is encoded once."""
        config = self.config
        x, labels = self.encode("x", self.buffer.features), self.buffer.labels
        if self.has_latents:
            x, labels = Gaussian.of(self.latents), self.latent_labels
        rows, real = real_examples(labels, seen_labels, config.samples_per_class)
        counts = torch.where(seen_labels < 0, config.samples_per_unseen, config.samples_per_class).index_fill(
            0, real, 0
        )
        described = repeated_labels(len(attributes), counts, attributes.device)
        a = self.encode("a", config.attribute_gain * attributes)
        posterior = Gaussian(
            torch.cat([x.mean[rows], a.mean[described]]), torch.cat([x.log_variance[rows], a.log_variance[described]])
        )
        return self.draw(posterior), torch.cat([real, described])


def _ramp(progress: float, start: float, end: float) -> float:
    return min(max((progress - start) / (end - start), 0), 1)
