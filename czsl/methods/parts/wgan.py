"""The base of GAZSL and LsrGAN: a Wasserstein GAN over features, with ICGZSL's inductive losses as options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from czsl.fields import option
from czsl.methods.learner import Config, Task
from czsl.methods.parts.networks import MAX_WIDTH, mlp
from czsl.methods.parts.precision import Precision, forward
from czsl.methods.parts.tensors import BatchClasses, class_sums
from czsl.methods.parts.walk import Walk

GRADIENT_PENALTY = 10
BETAS = (0.5, 0.9)


@dataclass(frozen=True)
class WganConfig(Config):
    inductive_loss: Literal["none", "creativity", "grw"] = option("none", "the loss on imagined classes")
    lambda_c: float = option(0.1, "λ, the weight of creativity's divergence from uniform", low=0)
    lambda_i: float = option(1.0, "the weight of the two walks", low=0)
    R: int = option(10, "steps of the walk", low=0, high=100)
    gamma: float = option(0.7, "γ, the decay of longer walks", low=0, high=1)
    walk_scale: float = option(1.0, "multiplies the walk's cosine", above=0)
    walk_regulariser: bool = option(True, "false leaves out R_GRW")
    critic_steps: int = option(5, "D's steps for each of G's", low=1, high=100)
    hidden: int = option(4096, "hidden width of G and D", low=1, high=MAX_WIDTH)
    lr: float = option(1e-4, "the learning rate of G and D", above=0)
    precision: Precision = option("float32", "bf16 is faster on a processor that has it")

    only_setting = "offline"
    added_fields: ClassVar[Mapping[str, Any]] = {"walk_regulariser": True}

    @property
    def walk(self) -> Walk:
        return Walk(self.R, self.gamma, "cosine", self.walk_scale)


class Critic(nn.Module):
    """One hidden layer, read by a score of realness and by a head for the seen classes."""

    def __init__(self, width: int, conditions: int, classes: int, config: WganConfig) -> None:
        super().__init__()
        self.body, self.realness = mlp(width + conditions, config.hidden), mlp(config.hidden, 1)
        self.head, self.precision = mlp(config.hidden, classes), config.precision

    def embed(self, features: Tensor, conditions: Tensor) -> Tensor:
        return forward(self.body, torch.cat([features, conditions], dim=1), self.precision).relu()

    def penalty(self, real: Tensor, fake: Tensor, conditions: Tensor) -> Tensor:
        """WGAN-GP. With one ReLU layer the gradient has a closed form, which spares a double backward pass."""
        with torch.no_grad():
            active = self.embed(torch.lerp(real, fake, torch.rand_like(real[:, :1])), conditions) > 0
        first, second = self.body.get_parameter("0.weight"), self.realness.get_parameter("0.weight")
        gradients = forward(lambda rows: rows @ first[:, : real.shape[1]], active * second, self.precision)
        return GRADIENT_PENALTY * (gradients.norm(dim=1) - 1).square().mean()


def creativity(critic: Critic, imagined: Tensor, config: WganConfig) -> Tensor:
    """CIZSL: the embedding of an imagined class should look real, and like no seen class in particular."""
    return -critic.realness(imagined).mean() - config.lambda_c * critic.head(imagined).log_softmax(dim=1).mean()


def identity_walk(embedded: Tensor, labels: Tensor, config: WganConfig) -> Tensor | float:
    if not config.walk_regulariser:
        return 0.0
    classes = BatchClasses(labels)
    return config.lambda_i * config.walk.to_identity(classes.means(embedded), embedded, classes.first)


def class_means(task: Task, features: Tensor) -> Tensor:
    sums, counts = class_sums(features, task.labels, len(task.attributes))
    return sums / counts


def mean_distance(generated: Tensor, labels: Tensor, means: Tensor) -> Tensor:
    """Distances of generated from real class means, summed over the batch's classes and divided by the seen count."""
    classes = BatchClasses(labels)
    return (classes.first * (classes.means(generated) - means[labels]).norm(dim=1)).sum() / len(means)
