"""The base of ICGZSL and BD-CGZSL.

The discriminator D maps a class's attributes to a prototype in feature space. An image's score for a class is its
cosine with that prototype. The generator G maps noise and attributes to features, and is trained against D.

Each task trains on its own images together with a replay buffer. A batch updates D once, and then G once. A subclass
can add a second update of G by overriding `second_stepper`. In this module, `directions` are the prototypes of the seen
classes, scaled to unit length.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from czsl.errors import MethodError
from czsl.fields import option
from czsl.methods.learner import Config, Learner, Problem, Task
from czsl.methods.parts.alignment import Alignment
from czsl.methods.parts.cpu_losses import CpuAlignment
from czsl.methods.parts.graphs import GraphedStep, Step
from czsl.methods.parts.memories import Memory, Policy
from czsl.methods.parts.networks import MAX_BATCH, MAX_EPOCHS, MAX_ROWS, MAX_WIDTH, adam, mlp
from czsl.methods.parts.precision import Precision, forward
from czsl.methods.parts.sparse import SkippingMlp
from czsl.methods.parts.tensors import BatchClasses, batches, extended_means, safe_log, unit

NEIGHBOURS = 3  # the seen classes that each class is aligned with, itself included
SecondStep = Callable[[Tensor, Tensor, Tensor], None]


@dataclass(frozen=True)
class GanConfig(Config):
    buffer_size: int = option(
        5000,
        "the number of real feature vectors that the replay buffer keeps; memory=generative ignores this number",
        low=0,
        high=MAX_ROWS,
    )
    memory: Policy = option("balanced", "the rule that chooses which features the replay buffer keeps")
    generated_per_class: int = option(
        300, "with memory=generative, the number of features that are generated for each seen class", low=1, high=10_000
    )
    epochs: int = option(50, "the number of passes over a task's images and the replay buffer", low=1, high=MAX_EPOCHS)
    batch_size: int = option(64, "the number of examples in a batch", low=2, high=MAX_BATCH)
    hidden: int = option(
        1024, "the width of the hidden layer in the generator G and in the discriminator D", low=1, high=MAX_WIDTH
    )
    lr_d: float = option(0.005, "D's learning rate", above=0)
    lr_g: float = option(0.005, "G's learning rate", above=0)
    weight_decay: float = option(1e-5, "L2 decay of G and D", low=0)
    temperature: float = option(10.0, "τ, the factor that multiplies the cosines to give the logits", above=0)
    lambda_cls: float = option(1.0, "weight of the classification losses", low=0)
    lambda_rd: float = option(
        1.0, "the weight of the loss that pulls each prototype towards the mean of its class's real features", low=0
    )
    lambda_sal: float = option(20.0, "weight of the semantic alignment loss", low=0)
    sal_margin: float = option(
        0.01,
        "ε, the margin of the semantic alignment loss: a gap between cosines that is below ε has no penalty",
        low=0,
    )
    real_term: Literal["batch", "matched"] = option(
        "batch", "D's loss pairs a real image with every prototype in the batch (batch), or only with its own (matched)"
    )
    generator: bool = option(True, "whether the generator G is trained; false trains only the discriminator D")
    precision: Precision = option(
        "float32",
        "the number format of the networks' matrix products; bf16 is faster on a processor that supports bf16",
    )
    sparse: bool = option(
        True, "on a CPU, true skips the zero outputs of the hidden layers; false uses ordinary dense layers"
    )
    cuda_graph: bool = option(
        False, "experimental: on a GPU, true records one training step as a CUDA graph, and then reuses that graph"
    )

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 2, "hidden": 256}
    added_fields: ClassVar[Mapping[str, Any]] = {"sparse": False}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"epochs": 4, "hidden": 128} if dataset == "demo" else {}

    @classmethod
    def reduced(cls, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """The defaults under --quick.

        Generative replay trains for longer. After two epochs, nearly all of G's features are classified wrongly, so
        the buffer would be empty.
        """
        defaults = dict(super().reduced(chosen))
        if chosen.get("memory", cls.memory) == "generative":
            defaults.update(epochs=20, generated_per_class=30, lr_d=1e-3)
        return defaults

    def capacity(self, classes: int) -> int:
        return self.generated_per_class * classes if self.memory == "generative" else self.buffer_size

    @property
    def slack_above(self) -> float:
        """How far above the margin a cosine may lie before the alignment loss penalises it."""
        return 0.0

    def replayed(self, images: int, classes: int) -> int:
        return self.capacity(classes) if self.memory == "generative" else min(images, self.buffer_size)


G = TypeVar("G", bound=GanConfig)


class PrototypeGan(Learner[G]):
    def __init__(self, config: G, problem: Problem) -> None:
        super().__init__(config, problem)
        self.discriminator = mlp(problem.attributes, config.hidden, problem.width).to(problem.device)
        self.generator = mlp(2 * problem.attributes, config.hidden, problem.width).to(problem.device)
        if self.takes_sparse_path:
            self.discriminator = SkippingMlp.like(self.discriminator)
            self.generator = SkippingMlp.like(self.generator)
        self.means = torch.empty(0, problem.width, device=problem.device)
        self.buffer = Memory(config.memory, config.buffer_size, problem)
        self.signed = False  # signed features, as from ViT or CLIP, need linear outputs

    @property
    def memory(self) -> int:
        return len(self.buffer)

    @property
    def takes_sparse_path(self) -> bool:
        """Whether the sparse layers are used.

        They are used only on a CPU. On a GPU, counting the zeros would force each pass to wait for a copy to the CPU.
        """
        return self.config.sparse and self.problem.device.type == "cpu"

    @property
    def later_speed_up(self) -> float:
        """How much faster a run's average step is than its first steps. The estimate of a run's time needs this factor.

        The sparse path gets faster as the hidden layers empty. On CUB it gains a factor of 2 at the paper's budget. A
        short run gains less, since its layers are still full. So does a narrow network, whose layers are a small part
        of a step.
        """
        if not self.takes_sparse_path:
            return 1.0
        return 1 + min(1, self.config.epochs / 10) * min(1, self.config.hidden / 1024)

    @property
    def graphed(self) -> bool:
        return self.config.cuda_graph and self.problem.device.type == "cuda"

    def prototypes(self, attributes: Tensor) -> Tensor:
        outputs = forward(self.discriminator, attributes, self.config.precision)
        return outputs if self.signed else outputs.relu_()

    def generate(self, attributes: Tensor) -> Tensor:
        inputs = torch.cat([torch.randn_like(attributes), attributes], dim=1)
        outputs = forward(self.generator, inputs, self.config.precision)
        return outputs if self.signed else outputs.sigmoid_()

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return unit(features) @ unit(self.prototypes(attributes)).T

    def learn(self, task: Task) -> None:
        config = self.config
        if config.cuda_graph and not type(self).__module__.startswith("czsl."):
            raise MethodError(
                "cuda_graph=true replays one recorded step, so a variant's own code and its logs would stop running "
                "after the fourth. Leave it out."
            )
        if task.number == 0:
            self.signed = bool((task.features < 0).any())
        self.means = extended_means(self.means, task.features, task.labels, len(task.attributes))
        features, labels = self.buffer.joined(task)
        step = self.stepper(task)
        if self.graphed:
            step = GraphedStep(step, config.batch_size)
        for rows in batches(len(labels), config.batch_size, config.epochs, labels.device):
            step(features[rows], labels[rows])
        if config.memory == "generative":
            self.buffer.regenerate(task.attributes, config.generated_per_class, self.generate, self.scores)
        else:
            self.buffer.offer(task)

    def stepper(self, task: Task) -> Step:
        """Returns the function that trains on one batch of this task. Each task gets new optimisers."""
        config = self.config
        alignment_class = CpuAlignment if self.takes_sparse_path else Alignment
        alignment = alignment_class.of(task.attributes, task.attributes, self.means, NEIGHBOURS)
        optimiser_d = adam(self.discriminator.parameters(), config.lr_d, config.weight_decay, capturable=self.graphed)
        optimiser_g = adam(self.generator.parameters(), config.lr_g, config.weight_decay, capturable=self.graphed)
        second_step = self.second_stepper(task, optimiser_g)

        def step(features: Tensor, labels: Tensor) -> None:
            prototypes = self.prototypes(task.attributes)
            directions = unit(prototypes)
            generated = self.generate(task.attributes[labels]) if config.generator else None
            loss = self.discriminator_loss(prototypes, directions, features, labels, generated)
            loss = loss + self.extra_discriminator_loss(task, features, labels, prototypes)
            _update_network(self.discriminator, optimiser_d, loss)
            self.log(loss_d=loss)
            if generated is not None:
                directions = directions.detach()
                loss = self.generator_loss(alignment, directions, generated, labels)
                loss = loss + self.unseen_loss(task, directions)
                loss = loss + self.extra_generator_loss(task, features, labels, generated)
                _update_network(self.generator, optimiser_g, loss)
                self.log(loss_g=loss)
                second_step(directions, labels, features)

        return step

    def extra_discriminator_loss(
        self, task: Task, features: Tensor, labels: Tensor, prototypes: Tensor
    ) -> Tensor | float:
        """A hook: a term to add to D's loss, from a batch and the prototypes of all seen classes."""
        return 0.0

    def extra_generator_loss(self, task: Task, features: Tensor, labels: Tensor, generated: Tensor) -> Tensor | float:
        """A hook: a term to add to G's first loss, from a batch and a generated feature for each of its labels."""
        return 0.0

    def unseen_loss(self, task: Task, directions: Tensor) -> Tensor | float:
        """A term about unseen classes to add to G's first loss. This base class adds nothing."""
        return 0.0

    def second_stepper(self, task: Task, optimiser_g: torch.optim.Optimizer) -> SecondStep:
        """Returns the function that makes G's second update in a batch. In this base class it does nothing."""
        return lambda directions, labels, features: None

    def discriminator_loss(
        self,
        prototypes: Tensor,
        directions: Tensor,
        features: Tensor,
        labels: Tensor,
        generated: Tensor | None,
    ) -> Tensor:
        """L_D (Eq. 2) = −log ρ_real + λ_cls·cross-entropy + λ_rd·mean (prototypes − class means)² + log ρ_fake.

        ρ_real and ρ_fake are the mean cosines of the batch's prototypes with its real and its generated features.
        """
        config = self.config
        real = unit(features)
        own_directions = directions[labels]
        if config.real_term == "batch":
            rho_real = own_directions.mean(dim=0) @ real.mean(dim=0)  # the mean cosine over all pairs in the batch
        else:
            rho_real = _mean_cosine(own_directions, real)
        loss = (
            -self._log_cosine(rho_real)
            + config.lambda_cls * cross_entropy(config.temperature * (real @ directions.T), labels)
            + config.lambda_rd * mse_loss(prototypes, self.means)
        )
        if generated is None:
            return loss
        rho_fake = _mean_cosine(own_directions, unit(generated.detach()))
        return loss + self._log_cosine(rho_fake)

    def generator_loss(self, alignment: Alignment, directions: Tensor, generated: Tensor, labels: Tensor) -> Tensor:
        """L_G (Eq. 2) without its inductive term: −log ρ_fake + λ_cls·cross-entropy + Σ_c (drift + λ_sal·L_sal).

        The sum is over the classes in the batch. A class's drift is the distance between its generated mean and its
        real mean, divided by the number of seen classes.
        """
        config = self.config
        classes = BatchClasses(labels)
        cosines = unit(generated) @ directions.T
        generated_means = classes.means(generated)
        drift = (generated_means - self.means[labels]).norm(dim=1) / len(directions)
        misalignment = alignment.excess(generated_means, labels, config.sal_margin, config.slack_above)
        rho_fake = cosines.gather(1, labels[:, None]).mean()
        return (
            -self._log_cosine(rho_fake)
            + config.lambda_cls * cross_entropy(config.temperature * cosines, labels)
            + (classes.first * (drift + config.lambda_sal * misalignment)).sum()
        )

    def _log_cosine(self, cosine: Tensor) -> Tensor:
        """The log of a cosine. With signed features a cosine can be negative, so it is first mapped to [0, 1]."""
        return safe_log((1 + cosine) / 2 if self.signed else cosine)


def _update_network(network: nn.Module, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    network.zero_grad()  # not the optimiser's `zero_grad`, because a `SkippingMlp` may keep a gradient's memory
    loss.backward()
    optimiser.step()


def _mean_cosine(left: Tensor, right: Tensor) -> Tensor:
    return torch.linalg.vecdot(left, right).mean()
