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
    inductive_loss: Literal["none", "creativity", "grw"] = option(
        "none", "the loss on features that are generated for classes without images; grw is the random walk loss"
    )
    lambda_c: float = option(
        0.1, "λ, the weight of the creativity term that asks for equal probabilities of all seen classes", low=0
    )
    lambda_i: float = option(
        1.0, "with inductive_loss=grw, the weight of the random walk loss and of its regulariser R_GRW", low=0
    )
    R: int = option(
        10, "the largest number of steps that the random walk takes from one feature to another", low=0, high=100
    )
    gamma: float = option(
        0.7,
        "γ, which makes longer random walks count less: the loss of a walk of r steps is multiplied by γ^r",
        low=0,
        high=1,
    )
    walk_scale: float = option(1.0, "the factor that multiplies the random walk's cosines before the softmax", above=0)
    walk_regulariser: bool = option(
        True, "whether to add the regulariser R_GRW, which asks that a walk returns to the class where it started"
    )
    critic_steps: int = option(
        5, "the number of updates of the discriminator D for each update of the generator G", low=1, high=100
    )
    hidden: int = option(
        4096, "the width of the hidden layer in the generator G and in the discriminator D", low=1, high=MAX_WIDTH
    )
    lr: float = option(1e-4, "the learning rate of G and D", above=0)
    precision: Precision = option(
        "float32",
        "the number format of the networks' matrix products; bf16 is faster on a processor that supports bf16",
    )

    only_setting = "offline"
    added_fields: ClassVar[Mapping[str, Any]] = {"walk_regulariser": True}

    @property
    def walk(self) -> Walk:
        return Walk(self.R, self.gamma, "cosine", self.walk_scale)


class Critic(nn.Module):
    """The discriminator. One hidden layer (`body`) feeds a score of `realness`, and a `head` for the seen classes."""

    def __init__(self, width: int, conditions: int, classes: int, config: WganConfig) -> None:
        super().__init__()
        self.body = mlp(width + conditions, config.hidden)
        self.realness = mlp(config.hidden, 1)
        self.head = mlp(config.hidden, classes)
        self.precision = config.precision

    def embed(self, features: Tensor, conditions: Tensor) -> Tensor:
        return forward(self.body, torch.cat([features, conditions], dim=1), self.precision).relu()

    def penalty(self, real: Tensor, fake: Tensor, conditions: Tensor) -> Tensor:
        """The gradient penalty of WGAN-GP, at random points between the real and the fake features.

        With one ReLU layer the critic's gradient has a closed form, so no double backward pass is needed.
        """
        with torch.no_grad():
            fake_shares = torch.rand_like(real[:, :1])
            active = self.embed(torch.lerp(real, fake, fake_shares), conditions) > 0
        body_weight = self.body.get_parameter("0.weight")
        realness_weight = self.realness.get_parameter("0.weight")
        width = real.shape[1]  # the later columns of `body_weight` belong to the conditions
        gradients = forward(lambda rows: rows @ body_weight[:, :width], active * realness_weight, self.precision)
        return GRADIENT_PENALTY * (gradients.norm(dim=1) - 1).square().mean()


def creativity(critic: Critic, imagined: Tensor, config: WganConfig) -> Tensor:
    """CIZSL: the embedding of an imagined class should look real, and like no seen class in particular."""
    realness_loss = -critic.realness(imagined).mean()
    mean_log_probability = critic.head(imagined).log_softmax(dim=1).mean()
    return realness_loss - config.lambda_c * mean_log_probability


def identity_walk(embedded: Tensor, labels: Tensor, config: WganConfig) -> Tensor | float:
    """λ_i·R_GRW: a walk from a class's mean embedding, through the batch's embeddings, should return to that class."""
    if not config.walk_regulariser:
        return 0.0
    classes = BatchClasses(labels)
    return config.lambda_i * config.walk.to_identity(classes.means(embedded), embedded, classes.first)


def class_means(task: Task, features: Tensor) -> Tensor:
    sums, counts = class_sums(features, task.labels, len(task.attributes))
    return sums / counts


def mean_distance(generated: Tensor, labels: Tensor, means: Tensor) -> Tensor:
    """The distance between a class's generated mean and its real mean.

    The distances are summed over the classes in the batch, and divided by the number of seen classes.
    """
    classes = BatchClasses(labels)
    distances = (classes.means(generated) - means[labels]).norm(dim=1)
    return (classes.first * distances).sum() / len(means)
