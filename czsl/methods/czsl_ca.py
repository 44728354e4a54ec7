"""CZSL-CA, from "Generalized Continual Zero-Shot Learning": CADA-VAE with replay and distillation.

One VAE encodes an image's features x, and another VAE encodes its class's attributes a. The loss aligns the two latent
spaces. A classifier is then fitted on latents, which come from real features for the seen classes and from attributes
for the unseen classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from czsl.data.source import BENCHMARK_TASKS
from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.classifier import MAX_PER_CLASS, real_examples, repeated_labels
from czsl.methods.parts.networks import MAX_EPOCHS, mlp
from czsl.methods.parts.replaying_vae import ReplayConfig, ReplayingVae
from czsl.methods.parts.vae import Gaussian


@dataclass(frozen=True)
class CzslCaConfig(ReplayConfig):
    epochs: int = option(100, "the number of passes over a task's images", low=1, high=MAX_EPOCHS)
    lr: float = option(1.5e-4, "the VAEs' learning rate", above=0)
    beta: float = option(0.25, "β, the final weight of the KL terms; the weight rises from 0 during each task", low=0)
    gamma: float = option(
        2.37,
        "γ, the final weight of the loss that decodes features from the attributes' latent, and the reverse",
        low=0,
    )
    delta: float = option(
        8.13, "δ, the final weight of the loss that aligns the latent distributions of features and attributes", low=0
    )
    sampling: Literal["released", "textbook"] = option(
        "released",
        "how a latent vector is drawn: released follows CADA-VAE's code, and textbook follows a standard VAE",
    )
    samples_per_unseen: int = option(
        400,
        "replaces samples_per_class for unseen classes; a larger number makes the classifier favour those classes",
        low=1,
        high=MAX_PER_CLASS,
    )
    classifier_lr: float = option(0.05, "the classifier's learning rate", above=0)
    classifier_decay: float = option(1e-3, "the classifier's L2 decay", low=0)
    attribute_gain: float = option(
        10.0,
        "the factor that multiplies the attributes; the benchmarks get 1, as in the authors' code",
        above=0,
    )
    fit_on_task: bool = option(
        True, "true fits the classifier to the current task's features and the memory; false uses only the memory"
    )

    added_fields: ClassVar[Mapping[str, Any]] = {"fit_on_task": False, "attribute_gain": 1.0}
    quick: ClassVar[Mapping[str, Any]] = {"epochs": 20, "width_factor": 0.125}
    # In so few steps, the attributes' encoder learns little unless its inputs are large.
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 3e-3, "attribute_gain": 10.0}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        defaults = dict(super().published(dataset, chosen))
        if dataset in BENCHMARK_TASKS:
            # The authors' code does not scale the attributes. Its weights suit the benchmarks' large features.
            defaults.update(attribute_gain=1.0)
        if dataset == "demo":
            # The reconstruction is a sum over features. The demo has few features, so other terms need lower weights.
            defaults.update(beta=0.02, delta=0.2)
        return defaults


class CzslCa(ReplayingVae[CzslCaConfig]):
    """To write a variant, subclass this learner and override `extra_loss`."""

    config_class = CzslCaConfig
    AMSGRAD = True

    def __init__(self, config: CzslCaConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        xavier_uniform = partial(nn.init.xavier_uniform_, gain=0.5)
        layers = partial(mlp, init=xavier_uniform)
        latent = config.latent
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
        if self.config.fit_on_task:
            # Section 4.1 of the paper. Only the features' latents are kept, and only this task's classifier uses them.
            with torch.no_grad():
                order = torch.randperm(len(labels), device=labels.device)
                self.latents = self.run(self.networks["encode_x"], features[order])
                self.latent_labels = labels[order]
            self.has_latents = True

    def encode(self, side: str, inputs: Tensor, networks: Any = None) -> Gaussian:
        """Encodes features if `side` is "x", or attributes if it is "a". Pass `networks` to encode with the teacher."""
        encoder = (networks or self.networks)[f"encode_{side}"]
        return Gaussian.of(self.run(encoder, inputs))

    def draw(self, posterior: Gaussian) -> Tensor:
        return posterior.sample(released=self.config.sampling == "released")

    def loss(self, features: Tensor, attributes: Tensor, teacher: nn.Module | None, progress: float) -> Tensor:
        """Returns the batch's loss. Every term is summed over dimensions and batch.

        The loss is reconstruction + β·KL + γ·cross-reconstruction + δ·alignment + distillation.
        The weights β, γ and δ rise from 0 during each task.
        """
        config = self.config
        beta = config.beta * _ramp(progress, start=0, end=0.93)
        gamma = config.gamma * _ramp(progress, start=0.21, end=0.75)
        delta = config.delta * _ramp(progress, start=0.06, end=0.22)

        attributes = config.attribute_gain * attributes
        x = self.encode("x", features)
        a = self.encode("a", attributes)
        latents = torch.cat([self.draw(x), self.draw(a)])  # one pass through each decoder serves both kinds of latent
        x_from_x, x_from_a = self._reconstruction_errors("decode_x", latents, features)
        a_from_x, a_from_a = self._reconstruction_errors("decode_a", latents, attributes)
        squared_gaps = (x.mean - a.mean).square() + (x.deviation - a.deviation).square()
        alignment = squared_gaps.sum(dim=1).add(1e-12).sqrt()
        loss = (
            x_from_x
            + a_from_a
            + beta * (x.divergence() + a.divergence()).sum()
            + gamma * (x_from_a + a_from_x)
            + delta * alignment.sum()
        )
        if teacher is None:
            return loss
        x_drift = x.drift(self.encode("x", features, teacher))
        a_drift = a.drift(self.encode("a", attributes, teacher))
        return loss + config.distillation * (x_drift + a_drift).sum()

    def _reconstruction_errors(self, decoder: str, latents: Tensor, targets: Tensor) -> Tensor:
        """Two summed L1 errors: for the first half of `latents` (from features), and the second (from attributes)."""
        decoded = self.run(self.networks[decoder], latents).unflatten(0, (2, -1))
        return (decoded - targets).abs().sum((1, 2))

    def generate(self, attributes: Tensor) -> Tensor:
        latents = self.draw(self.encode("a", self.config.attribute_gain * attributes))
        return self.run(self.networks["decode_x"], latents)

    def embed(self, features: Tensor) -> Tensor:
        return self.encode("x", features).mean

    def examples(self, attributes: Tensor, seen_labels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns latents to fit the classifier on, and their labels.

        A class's latents come from its real features if any are stored, and otherwise from its attributes.
        Each input is encoded once, however many latents are drawn from it.
        """
        config = self.config
        x = self.encode("x", self.buffer.features)
        labels = self.buffer.labels
        if self.has_latents:
            x = Gaussian.of(self.latents)
            labels = self.latent_labels
        rows, real_labels = real_examples(labels, seen_labels, config.samples_per_class)

        counts = torch.where(seen_labels < 0, config.samples_per_unseen, config.samples_per_class)
        counts = counts.index_fill(0, real_labels, 0)  # a class with real features needs no latents from attributes
        attribute_labels = repeated_labels(len(attributes), counts, attributes.device)
        a = self.encode("a", config.attribute_gain * attributes)

        posterior = Gaussian(
            mean=torch.cat([x.mean[rows], a.mean[attribute_labels]]),
            log_variance=torch.cat([x.log_variance[rows], a.log_variance[attribute_labels]]),
        )
        return self.draw(posterior), torch.cat([real_labels, attribute_labels])


def _ramp(progress: float, start: float, end: float) -> float:
    """Is 0 until `progress` reaches `start`, rises linearly to 1 at `end`, and then stays at 1."""
    share = (progress - start) / (end - start)
    return min(max(share, 0), 1)
