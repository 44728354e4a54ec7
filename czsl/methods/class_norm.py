"""CN-CZSL, from "Class Normalization for (Continual)? Generalized Zero-Shot Learning".

A network maps a class's attributes to a prototype, and an image's score is its cosine with that prototype. The network
standardises its hidden units across the seen classes. The `retention` field chooses how earlier tasks are kept.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from czsl.fields import option
from czsl.methods.learner import Config, Learner, Problem, Task
from czsl.methods.parts.memories import Memory, Policy
from czsl.methods.parts.networks import MAX_BATCH, MAX_EPOCHS, MAX_ROWS, MAX_WIDTH, adam
from czsl.methods.parts.precision import Precision, forward
from czsl.methods.parts.retention import Anchor, project_gradients
from czsl.methods.parts.tensors import batches, unit

REFERENCE_ROWS = 128  # the stored examples that A-GEM computes its reference gradient from


@dataclass(frozen=True)
class ClassNormConfig(Config):
    retention: Literal["replay", "none", "agem", "ewc", "mas"] = option(
        "replay", "the defence against forgetting earlier tasks"
    )
    buffer_size: int = option(
        5000,
        "the number of feature vectors that the buffer keeps when retention is replay or agem",
        low=0,
        high=MAX_ROWS,
    )
    memory: Policy = option(
        "balanced", "the rule that chooses which features the buffer keeps; generative stores copies of the prototypes"
    )
    penalty: float = option(
        1.0, "λ, the weight of the penalty on changes to the network's parameters when retention is ewc or mas", low=0
    )
    epochs: int = option(
        50,
        "the number of passes over a task's images; with retention=replay, each pass also covers the buffer",
        low=1,
        high=MAX_EPOCHS,
    )
    batch_size: int = option(256, "the number of examples in a batch", low=2, high=MAX_BATCH)
    hidden: int = option(1024, "the width of the network's hidden layers", low=1, high=MAX_WIDTH)
    lr: float = option(5e-4, "the learning rate", above=0)
    weight_decay: float = option(1e-4, "L2 decay", low=0)
    temperature: float = option(25.0, "the factor that multiplies the cosines to give the logits", above=0)
    precision: Precision = option(
        "float32",
        "the number format of the networks' matrix products; bf16 is faster on a processor that supports bf16",
    )

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 10, "hidden": 512}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"epochs": 10, "hidden": 128} if dataset == "demo" else {}

    def capacity(self, classes: int) -> int:
        return self.buffer_size if self.retention in ("replay", "agem") else 0


class ClassNormalisation(nn.BatchNorm1d):
    """Standardises each hidden unit across the seen classes.

    At test time only the running averages are used. Otherwise the attributes of unseen classes would leak into the
    statistics.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, affine=False)

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and len(rows) == 1:  # a single class has no variance
            return rows
        return super().forward(rows)


class ClassNorm(Learner[ClassNormConfig]):
    """To write a variant, subclass this learner and override `extra_loss`."""

    config_class = ClassNormConfig

    def __init__(self, config: ClassNormConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        hidden = config.hidden
        output_layer = nn.Linear(hidden, problem.width)
        bound = (3 / (hidden * problem.width)) ** 0.5
        nn.init.uniform_(output_layer.weight, -bound, bound)
        self.network = nn.Sequential(
            nn.Linear(problem.attributes, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            ClassNormalisation(hidden),
            nn.ReLU(),
            ClassNormalisation(hidden),
            output_layer,
        ).to(problem.device)
        self.buffer = Memory(config.memory, config.capacity(problem.classes), problem)
        self.anchor = Anchor()
        self.signed = False  # whether features can be negative, so that prototypes must not pass through a ReLU

    @property
    def memory(self) -> int:
        return len(self.buffer)

    def prototypes(self, attributes: Tensor) -> Tensor:
        rescaled = unit(attributes) * self.problem.attributes**0.5
        outputs = forward(self.network, rescaled, self.config.precision)
        return outputs if self.signed else outputs.relu()

    def logits(self, features: Tensor, attributes: Tensor) -> Tensor:
        return self.config.temperature * (unit(features) @ unit(self.prototypes(attributes)).T)

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        self.network.eval()
        return self.logits(features, attributes) / self.config.temperature

    def extra_loss(self, task: Task, features: Tensor, labels: Tensor) -> Tensor | float:
        """A hook: a term to add to a batch's loss."""
        return 0.0

    def learn(self, task: Task) -> None:
        config = self.config
        parameters = list(self.network.parameters())
        if task.number == 0:
            self.signed = bool((task.features < 0).any())
        if config.retention == "replay":
            features, labels = self.buffer.joined(task)
        else:
            features = task.features
            labels = task.labels
        optimiser = adam(parameters, config.lr, config.weight_decay)

        def classification_loss(features: Tensor, labels: Tensor) -> Tensor:
            return cross_entropy(self.logits(features, task.attributes), labels)

        self.network.train()
        for rows in batches(len(labels), config.batch_size, config.epochs, labels.device):
            optimiser.zero_grad()
            batch_features = features[rows]
            batch_labels = labels[rows]
            loss = classification_loss(batch_features, batch_labels)
            loss = loss + self.extra_loss(task, batch_features, batch_labels)
            loss.backward()
            self.log(loss=loss)
            self.anchor.pull(parameters, config.penalty)
            if config.retention == "agem" and len(self.buffer):
                stored_features, stored_labels = self.buffer.sample(REFERENCE_ROWS)
                project_gradients(parameters, classification_loss(stored_features, stored_labels))
            optimiser.step()
        self.network.eval()
        self._retain(task, parameters)

    def _retain(self, task: Task, parameters: list[nn.Parameter]) -> None:
        """Stores what later tasks need in order to keep this task: the anchor of EWC or MAS, or else examples."""
        config = self.config
        if config.retention in ("ewc", "mas"):
            groups = torch.randperm(len(task.labels), device=task.labels.device).split(config.batch_size)
            # These are generators, so that only one batch's graph is in memory at a time.
            scored = ((self.logits(task.features[rows], task.attributes), task.labels[rows]) for rows in groups)
            if config.retention == "ewc":
                losses = (cross_entropy(logits, labels) for logits, labels in scored)
                self.anchor.fix(parameters, losses, size=torch.square)
            else:
                losses = (logits.square().mean() for logits, _ in scored)
                self.anchor.fix(parameters, losses, size=torch.abs)
        elif config.memory != "generative":
            self.buffer.offer(task)
        else:
            per_class = self.buffer.size // self.problem.classes
            if per_class:
                # This method has no generator, so its prototypes take the place of generated features.
                self.buffer.regenerate(task.attributes, per_class, self.prototypes, self.scores)
