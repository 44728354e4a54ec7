"""GAZSL, from "A Generative Adversarial Approach for Zero-Shot Learning from Noisy Texts". Offline only."""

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

TEXT_WIDTH = 1000  # longer descriptions are taken for text, and reduced to this


@dataclass(frozen=True)
class GazslConfig(wgan.WganConfig):
    steps: int = option(3000, "G's steps", low=1, high=10_000_000)
    batch_size: int = option(1000, "rows in a batch", low=2, high=MAX_BATCH)
    text: bool | None = option(None, "whether descriptions are text; null takes those over 1,000 wide for text")
    mean_weight: float | None = option(None, "of the pull to real class means; null is 1 for text, else 5", low=0)
    samples_per_class: int = option(60, "generated for each class, as neighbours at test time", low=1, high=10_000)

    quick: ClassVar[Mapping[str, Any]] = {"steps": 300, "batch_size": 128, "hidden": 512}
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 1e-3}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"steps": 200, "batch_size": 64, "hidden": 128, "lr": 2e-3} if dataset == "demo" else {}


class Gazsl(Learner[GazslConfig]):
    config_class = GazslConfig

    def __init__(self, config: GazslConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        text = problem.attributes > TEXT_WIDTH if config.text is None else config.text
        self.noise, described = (100, TEXT_WIDTH) if text else (10, problem.attributes)
        self.mean_weight = (1.0 if text else 5.0) if config.mean_weight is None else config.mean_weight
        self.reader = (mlp(problem.attributes, described) if text else nn.Identity()).to(problem.device)
        self.generator = mlp(self.noise + described, config.hidden, problem.width).to(problem.device)
        self.generator[1] = nn.LeakyReLU()

    def generate(self, read: Tensor) -> Tensor:
        """Generates features from descriptions that have passed the reader."""
        noise = torch.randn(len(read), self.noise, device=read.device)
        return forward(self.generator, torch.cat([noise, read], dim=1), self.config.precision).tanh()

    def read(self, attributes: Tensor) -> Tensor:
        return forward(self.reader, attributes, self.config.precision)

    def scaled(self, features: Tensor) -> Tensor:
        return 2 * (features - self.lowest) / self.extent - 1

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        """The cosine of each class's nearest generated feature."""
        real, count = unit(self.scaled(features)), self.config.samples_per_class
        neighbours = (unit(self.generate(row.expand(count, -1))) for row in self.read(attributes))
        return torch.stack([(real @ generated.T).amax(dim=1) for generated in neighbours], dim=1)

    def learn(self, task: Task) -> None:
        config, self.lowest = self.config, task.features.min()
        self.extent = (task.features.max() - self.lowest).clamp(min=1e-12)
        features = self.scaled(task.features)
        means = wgan.class_means(task, features)
        critic = wgan.Critic(self.problem.width, 0, len(means), config).to(features.device)
        trained = [*self.reader.parameters(), *self.generator.parameters()]
        optimiser_d, optimiser_g = (
            adam(group, config.lr, betas=wgan.BETAS) for group in (critic.parameters(), trained)
        )
        for _ in range(config.steps):
            critic.requires_grad_(True)
            read = self.read(task.attributes)
            for rows in torch.randint(len(features), (config.critic_steps, config.batch_size), device=features.device):
                with torch.no_grad():
                    fake = self.generate(read[task.labels[rows]])
                critic_loss = self.critic_loss(critic, features[rows], fake, task.labels[rows])
                descend(optimiser_d, critic_loss)
            critic.requires_grad_(False)
            loss = self.generator_loss(critic, read, task.labels[rows], means)
            descend(optimiser_g, loss)
            self.log(loss_d=critic_loss, loss_g=loss)

    def critic_loss(self, critic: wgan.Critic, real: Tensor, fake: Tensor, labels: Tensor) -> Tensor:
        both = torch.cat([real, fake])
        embedded = critic.embed(both, both[:, :0])
        real_score, fake_score = critic.realness(embedded).view(2, -1).mean(dim=1)
        loss = fake_score - real_score + critic.penalty(real, fake, real[:, :0])
        loss = loss + 2 * cross_entropy(critic.head(embedded), labels.repeat(2))
        if self.config.inductive_loss == "grw":
            loss = loss + wgan.identity_walk(embedded[len(real) :], labels, self.config)
        return loss

    def generator_loss(self, critic: wgan.Critic, read: Tensor, labels: Tensor, means: Tensor) -> Tensor:
        def embed(features: Tensor) -> Tensor:
            return critic.embed(features, features[:, :0])

        config, generated = self.config, self.generate(read[labels])
        embedded = embed(generated)
        loss = -critic.realness(embedded).mean() + cross_entropy(critic.head(embedded), labels) / 2
        loss = loss + self.mean_weight * wgan.mean_distance(generated, labels, means)
        if config.inductive_loss == "none":
            return loss
        imagined = embed(self.generate(interpolate(read[labels], len(labels))))  # the reader is linear
        if config.inductive_loss == "creativity":
            return loss + wgan.creativity(critic, imagined, config)
        uniform = config.lambda_i * config.walk.to_uniform(embed(self.generate(read)), imagined)
        return loss + uniform + wgan.identity_walk(embedded, labels, config)
