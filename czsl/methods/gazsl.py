"""GAZSL, from "A Generative Adversarial Approach for Zero-Shot Learning from Noisy Texts". Offline only.

A Wasserstein GAN generates features from class descriptions. Text descriptions first pass through the reader, which is
a linear layer that shortens them. An image's score for a class is its cosine with the nearest of the features
generated for that class.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from czsl.fields import option
from czsl.methods.learner import Learner, Problem, Task
from czsl.methods.parts import wgan
from czsl.methods.parts.hallucination import interpolate
from czsl.methods.parts.networks import MAX_BATCH, adam, descend, mlp
from czsl.methods.parts.precision import forward
from czsl.methods.parts.tensors import unit

TEXT_WIDTH = 1000  # longer descriptions are assumed to be text, and the reader reduces text to this width


@dataclass(frozen=True)
class GazslConfig(wgan.WganConfig):
    steps: int = option(3000, "the number of updates of the generator G", low=1, high=10_000_000)
    batch_size: int = option(1000, "the number of examples in a batch", low=2, high=MAX_BATCH)
    text: bool | None = option(
        None, "whether the class descriptions are text; null treats a description of more than 1,000 numbers as text"
    )
    mean_weight: float | None = option(
        None,
        "the weight of the loss between generated and real class means; null means 1 for text, and otherwise 5",
        low=0,
    )
    samples_per_class: int = option(
        60,
        "the number of features generated for each class; a test image gets the class of the nearest feature",
        low=1,
        high=10_000,
    )

    quick: ClassVar[Mapping[str, Any]] = {"steps": 300, "batch_size": 128, "hidden": 512}
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 1e-3}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"steps": 200, "batch_size": 64, "hidden": 128, "lr": 2e-3} if dataset == "demo" else {}


class Gazsl(Learner[GazslConfig]):
    config_class = GazslConfig

    def __init__(self, config: GazslConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        is_text = problem.attributes > TEXT_WIDTH if config.text is None else config.text
        self.noise = 100 if is_text else 10  # the width of the generator's noise
        if config.mean_weight is None:
            self.mean_weight = 1.0 if is_text else 5.0
        else:
            self.mean_weight = config.mean_weight
        description_width = TEXT_WIDTH if is_text else problem.attributes
        reader = mlp(problem.attributes, description_width) if is_text else nn.Identity()
        self.reader = reader.to(problem.device)
        self.generator = mlp(self.noise + description_width, config.hidden, problem.width).to(problem.device)
        self.generator[1] = nn.LeakyReLU()

    def generate(self, read: Tensor) -> Tensor:
        """Generates features from descriptions that have passed the reader."""
        noise = torch.randn(len(read), self.noise, device=read.device)
        return forward(self.generator, torch.cat([noise, read], dim=1), self.config.precision).tanh()

    def read(self, attributes: Tensor) -> Tensor:
        return forward(self.reader, attributes, self.config.precision)

    def scaled(self, features: Tensor) -> Tensor:
        """Scales features so that the training features lie in [−1, 1], which is the range of the generator's tanh."""
        return 2 * (features - self.lowest) / self.extent - 1

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        """For each image and class, the cosine between the image and the class's nearest generated feature."""
        real = unit(self.scaled(features))
        class_scores = []
        for description in self.read(attributes):
            generated = unit(self.generate(description.expand(self.config.samples_per_class, -1)))
            class_scores.append((real @ generated.T).amax(dim=1))
        return torch.stack(class_scores, dim=1)

    def learn(self, task: Task) -> None:
        config = self.config
        self.lowest = task.features.min()
        self.extent = (task.features.max() - self.lowest).clamp(min=1e-12)
        features = self.scaled(task.features)
        means = wgan.class_means(task, features)
        critic = wgan.Critic(self.problem.width, conditions=0, classes=len(means), config=config).to(features.device)
        generator_parameters = [*self.reader.parameters(), *self.generator.parameters()]
        optimiser_d = adam(critic.parameters(), config.lr, betas=wgan.BETAS)
        optimiser_g = adam(generator_parameters, config.lr, betas=wgan.BETAS)
        for _ in range(config.steps):
            critic.requires_grad_(True)
            read = self.read(task.attributes)
            critic_batches = torch.randint(
                len(features), (config.critic_steps, config.batch_size), device=features.device
            )
            for rows in critic_batches:
                with torch.no_grad():
                    fake = self.generate(read[task.labels[rows]])
                critic_loss = self.critic_loss(critic, features[rows], fake, task.labels[rows])
                descend(optimiser_d, critic_loss)
            critic.requires_grad_(False)
            loss = self.generator_loss(critic, read, task.labels[rows], means)  # on the critic's last batch
            descend(optimiser_g, loss)
            self.log(loss_d=critic_loss, loss_g=loss)

    def critic_loss(self, critic: wgan.Critic, real: Tensor, fake: Tensor, labels: Tensor) -> Tensor:
        both = torch.cat([real, fake])
        embedded = critic.embed(both, both[:, :0])  # this critic takes no conditions, so they have no columns
        real_score, fake_score = critic.realness(embedded).view(2, -1).mean(dim=1)
        loss = fake_score - real_score + critic.penalty(real, fake, real[:, :0])
        loss = loss + 2 * cross_entropy(critic.head(embedded), labels.repeat(2))
        if self.config.inductive_loss == "grw":
            loss = loss + wgan.identity_walk(embedded[len(real) :], labels, self.config)
        return loss

    def generator_loss(self, critic: wgan.Critic, read: Tensor, labels: Tensor, means: Tensor) -> Tensor:
        def embed(features: Tensor) -> Tensor:
            return critic.embed(features, features[:, :0])

        config = self.config
        generated = self.generate(read[labels])
        embedded = embed(generated)
        loss = -critic.realness(embedded).mean() + cross_entropy(critic.head(embedded), labels) / 2
        loss = loss + self.mean_weight * wgan.mean_distance(generated, labels, means)
        if config.inductive_loss == "none":
            return loss
        # The reader is linear, so interpolating its outputs equals interpolating the descriptions.
        imagined_descriptions = interpolate(read[labels], len(labels))
        imagined = embed(self.generate(imagined_descriptions))
        if config.inductive_loss == "creativity":
            return loss + wgan.creativity(critic, imagined, config)
        centres = embed(self.generate(read))
        uniform_walk = config.lambda_i * config.walk.to_uniform(centres, imagined)
        return loss + uniform_walk + wgan.identity_walk(embedded, labels, config)
