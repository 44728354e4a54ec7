"""LsrGAN, from "Leveraging Seen and Unseen Semantic Relationships for Generative Zero-Shot Learning". Offline only.

A conditional Wasserstein GAN generates features from attributes. The semantic alignment loss makes the generated
means of seen and unseen classes as similar to the real class means as their attributes are. The classifier is fitted
on real features of the seen classes, and on generated features of the unseen classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from czsl.fields import option
from czsl.methods.learner import SEEN_OFFSET_HELP, Problem, Task
from czsl.methods.parts import wgan
from czsl.methods.parts.alignment import Alignment
from czsl.methods.parts.classifier import ClassifierConfig, GeneratingLearner, real_examples, repeated_labels
from czsl.methods.parts.hallucination import interpolate
from czsl.methods.parts.networks import MAX_BATCH, MAX_EPOCHS, adam, descend, mlp
from czsl.methods.parts.tensors import BatchClasses, batches, in_chunks
from czsl.protocol.calibration import Rule


@dataclass(frozen=True)
class LsrganConfig(wgan.WganConfig, ClassifierConfig):
    seen_offset: float | Rule = option("past", SEEN_OFFSET_HELP)
    epochs: int = option(
        30, "the number of passes that the generator G makes over the training images", low=1, high=MAX_EPOCHS
    )
    batch_size: int = option(64, "the number of examples in a batch", low=2, high=MAX_BATCH)
    mean_weight: float = option(
        1.0, "the weight of the loss that pulls each class's generated mean towards its real mean", low=0
    )
    lambda_sal: float = option(1.0, "the weight of the semantic alignment loss", low=0)
    neighbours: int = option(
        20, "the number of most similar seen classes with which the semantic alignment loss compares each class", low=1
    )
    sal_margin: float = option(
        0.1, "ε, the margin of the semantic alignment loss: a gap between cosines that is below ε has no penalty", low=0
    )
    classifier_lr: float = option(1e-3, "the classifier's learning rate", above=0)

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 10, "hidden": 512}
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 1e-3}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"epochs": 10, "hidden": 128, "lr": 2e-3, "classifier_lr": 0.01} if dataset == "demo" else {}


class Lsrgan(GeneratingLearner[LsrganConfig]):
    config_class = LsrganConfig

    def __init__(self, config: LsrganConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.generator = mlp(2 * problem.attributes, config.hidden, problem.width).to(problem.device)
        self.generator[1] = torch.nn.LeakyReLU(0.2)
        self.features = torch.empty(0, problem.width, device=problem.device)  # real features, for the classifier

    @property
    def memory(self) -> int:
        return len(self.features)

    def generate(self, attributes: Tensor) -> Tensor:
        outputs = self.run(self.generator, torch.cat([torch.randn_like(attributes), attributes], dim=1))
        return outputs if self.signed else outputs.relu()

    def examples(self, attributes: Tensor, seen_labels: Tensor) -> tuple[Tensor, Tensor]:
        per_class = self.config.samples_per_class
        rows, real_labels = real_examples(self.labels, seen_labels, per_class)
        is_unseen = seen_labels < 0
        unseen_labels = repeated_labels(len(attributes), per_class * is_unseen, attributes.device)
        generated = in_chunks(lambda chunk: self.generate(attributes[chunk]), unseen_labels)
        return torch.cat([self.features[rows], generated]), torch.cat([real_labels, unseen_labels])

    def learn(self, task: Task) -> None:
        config = self.config
        device = task.labels.device
        self.seen = task.attributes
        self.features = task.features
        self.labels = task.labels
        self.signed = bool((task.features < 0).any())
        assert task.unseen_attributes is not None
        all_attributes = torch.cat([task.attributes, task.unseen_attributes])
        means = wgan.class_means(task, task.features)
        alignment = Alignment.of(all_attributes, task.attributes, means, config.neighbours)
        critic = wgan.Critic(self.problem.width, self.problem.attributes, len(means), config).to(device)
        optimiser_d = adam(critic.parameters(), config.lr, betas=wgan.BETAS)
        optimiser_g = adam(self.generator.parameters(), config.lr, betas=wgan.BETAS)
        for epoch in range(config.epochs):
            for batch in batches(len(task.labels), config.batch_size, epochs=1, device=device):
                critic.requires_grad_(True)
                critic_batches = torch.randint(len(task.labels), (config.critic_steps, len(batch)), device=device)
                for rows in critic_batches:
                    critic_loss = self.critic_loss(critic, task.features[rows], task.labels[rows])
                    descend(optimiser_d, critic_loss)
                critic.requires_grad_(False)
                loss = self.seen_loss(critic, alignment, means, task.labels[batch])
                if epoch > 0:
                    loss = loss + self.unseen_loss(critic, alignment, all_attributes, task.labels[batch])
                descend(optimiser_g, loss)
                self.log(loss_d=critic_loss, loss_g=loss)

    def critic_loss(self, critic: wgan.Critic, real: Tensor, labels: Tensor) -> Tensor:
        attributes = self.seen[labels]
        with torch.no_grad():
            fake = self.generate(attributes)
        embedded = critic.embed(torch.cat([real, fake]), attributes.repeat(2, 1))
        real_score, fake_score = critic.realness(embedded).view(2, -1).mean(dim=1)
        loss = fake_score - real_score + critic.penalty(real, fake, attributes)
        if self.config.inductive_loss == "creativity":  # only the creativity loss uses the critic's head
            return loss + cross_entropy(critic.head(embedded[: len(real)]), labels)
        if self.config.inductive_loss == "grw":
            return loss + wgan.identity_walk(embedded[len(real) :], labels, self.config)
        return loss

    def seen_loss(self, critic: wgan.Critic, alignment: Alignment, means: Tensor, labels: Tensor) -> Tensor:
        config = self.config
        generated = self.generate(self.seen[labels])
        embedded = critic.embed(generated, self.seen[labels])
        loss = -critic.realness(embedded).mean() + config.mean_weight * wgan.mean_distance(generated, labels, means)
        loss = loss + self._misalignment(alignment, generated, labels)
        if config.inductive_loss == "grw":
            return loss + wgan.identity_walk(embedded, labels, config)
        return loss

    def unseen_loss(self, critic: wgan.Critic, alignment: Alignment, everyone: Tensor, labels: Tensor) -> Tensor:
        """G's loss on random unseen classes. `everyone` holds the seen classes' attributes, and then the unseen."""
        config = self.config
        unseen_labels = torch.randint_like(labels, len(self.seen), len(everyone))
        generated = self.generate(everyone[unseen_labels])
        loss = self._misalignment(alignment, generated, unseen_labels)
        if config.inductive_loss == "creativity":
            imagined = interpolate(self.seen[labels], len(labels))
            embedded = critic.embed(self.generate(imagined), imagined)
            return loss + wgan.creativity(critic, embedded, config)
        if config.inductive_loss == "grw":
            centres = critic.embed(self.generate(self.seen), self.seen)
            points = critic.embed(generated, everyone[unseen_labels])
            return loss + config.lambda_i * config.walk.to_uniform(centres, points)
        return loss

    def _misalignment(self, alignment: Alignment, generated: Tensor, labels: Tensor) -> Tensor:
        """λ_sal times the semantic alignment loss, averaged over the classes in the batch."""
        classes = BatchClasses(labels)
        excess = alignment.excess(classes.means(generated), labels, self.config.sal_margin)
        return self.config.lambda_sal * (classes.first * excess).sum() / classes.first.sum()
