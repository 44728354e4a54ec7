"""Variational autoencoders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from czsl.fields import option
from czsl.methods.parts.classifier import ClassifierConfig
from czsl.methods.parts.networks import MAX_WIDTH, mlp
from czsl.methods.parts.precision import Precision, forward


@dataclass(frozen=True)
class VaeConfig(ClassifierConfig):
    latent: int = option(50, "width of the latent space", low=1, high=MAX_WIDTH)
    width_factor: float = option(
        1.0, "the factor that multiplies the published width of each hidden layer of the VAEs", above=0, high=16
    )
    lr: float = option(
        1e-3, "the learning rate of the VAE, and of any network that is trained together with the VAE", above=0
    )

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"epochs": 10, "width_factor": 0.1, "lr": 3e-3, "latent": 16} if dataset == "demo" else {}

    def hidden(self, published: int) -> int:
        """The width of a hidden layer, given its published width."""
        return max(1, round(published * self.width_factor))


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    log_variance: Tensor

    @classmethod
    def of(cls, encoded: Tensor) -> "Gaussian":
        mean, log_variance = encoded.chunk(2, dim=1)
        return cls(mean, log_variance.clamp(max=30))  # the clamp keeps the variance finite

    @property
    def deviation(self) -> Tensor:
        return (self.log_variance / 2).exp()

    def sample(self, released: bool = False) -> Tensor:
        """Draws one latent for each row.

        With `released`, the draw follows CADA-VAE's released code. That code multiplies the noise by the variance
        instead of the standard deviation, and draws one noise value for all dimensions.
        """
        if released:
            return self.mean + self.log_variance.exp() * torch.randn_like(self.mean[:, :1])
        return self.mean + self.deviation * torch.randn_like(self.mean)

    def divergence(self) -> Tensor:
        """The KL divergence from N(0, I), for each row."""
        return (self.mean.square() + self.log_variance.exp() - 1 - self.log_variance).sum(dim=1) / 2

    def drift(self, other: "Gaussian") -> Tensor:
        """The L1 distance that distillation keeps small, for each row."""
        return ((self.mean - other.mean).abs() + (self.log_variance - other.log_variance).abs()).sum(dim=1)


class ConditionalVae(nn.Module):
    """A VAE that encodes [x; gain·a] and decodes [z; gain·a], for features x, attributes a and latents z."""

    def __init__(
        self,
        width: int,
        attributes: int,
        latent: int,
        encoder: Sequence[int],
        decoder: Sequence[int],
        precision: Precision,
        dropout: float = 0.0,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.latent = latent
        self.precision = precision
        self.gain = gain
        self.encoder = mlp(width + attributes, *encoder, 2 * latent)
        self.encoder.insert(2, nn.Dropout(dropout))  # after the first layer and its ReLU
        self.decoder = mlp(latent + attributes, *decoder, width)

    def encode(self, features: Tensor, attributes: Tensor) -> Gaussian:
        encoded = forward(self.encoder, torch.cat([features, self.gain * attributes], dim=1), self.precision)
        return Gaussian.of(encoded)

    def decode(self, latents: Tensor, attributes: Tensor) -> Tensor:
        return forward(self.decoder, torch.cat([latents, self.gain * attributes], dim=1), self.precision)

    def generate(self, attributes: Tensor) -> Tensor:
        latents = torch.randn(len(attributes), self.latent, device=attributes.device)
        return self.decode(latents, attributes)

    def loss(self, features: Tensor, attributes: Tensor, kl_weight: float) -> tuple[Tensor, Gaussian, Tensor]:
        """Returns the loss (mean squared error + kl_weight·KL), the posterior and the reconstruction."""
        posterior = self.encode(features, attributes)
        reconstruction = self.decode(posterior.sample(), attributes)
        loss = mse_loss(reconstruction, features) + kl_weight * posterior.divergence().mean()
        return loss, posterior, reconstruction
