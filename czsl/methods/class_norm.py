"""CN-CZSL, from "Class Normalization for (Continual)? Generalized Zero-Shot Learning"."""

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

REFERENCE_ROWS = 128


@dataclass(frozen=True)
class ClassNormConfig(Config):
    retention: Literal["replay", "none", "agem", "ewc", "mas"] = option("replay", "how earlier tasks are kept")
    buffer_size: int = option(5000, "real features kept, for replay and agem", low=0, high=MAX_ROWS)
    memory: Policy = option("balanced", "how the buffer is filled; generative draws around the prototypes")
    penalty: float = option(1.0, "λ, the weight of the pull of ewc and mas", low=0)
    epochs: int = option(50, "passes over a task's images, and with replay the buffer", low=1, high=MAX_EPOCHS)
    batch_size: int = option(256, "rows in a batch", low=2, high=MAX_BATCH)
    hidden: int = option(1024, "hidden width", low=1, high=MAX_WIDTH)
    lr: float = option(5e-4, "the learning rate", above=0)
    weight_decay: float = option(1e-4, "L2 decay", low=0)
    temperature: float = option(25.0, "multiplies cosine logits", above=0)
    precision: Precision = option("float32", "bf16 is faster on a processor that has it")

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 10, "hidden": 512}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"epochs": 10, "hidden": 128} if dataset == "demo" else {}

    def capacity(self, classes: int) -> int:
        return self.buffer_size if self.retention in ("replay", "agem") else 0


class ClassNormalisation(nn.BatchNorm1d):
    """Across the seen classes. At test time only running averages are used, or unseen attributes would leak."""

    def __init__(self, width: int) -> None:
        super().__init__(width, affine=False)

    def forward(self, rows: Tensor) -> Tensor:
        return rows if self.training and len(rows) == 1 else super().forward(rows)  # one class has no spread


class ClassNorm(Learner[ClassNormConfig]):
    """A variant overrides `extra_loss`."""

    config_class = ClassNormConfig

    def __init__(self, config: ClassNormConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        hidden, last = config.hidden, nn.Linear(config.hidden, problem.width)
        nn.init.uniform_(last.weight, *(sign * (3 / (hidden * problem.width)) ** 0.5 for sign in (-1, 1)))
        self.network = nn.Sequential(
            *(nn.Linear(problem.attributes, hidden), nn.ReLU(), nn.Linear(hidden, hidden)),
            *(ClassNormalisation(hidden), nn.ReLU(), ClassNormalisation(hidden), last),
        ).to(problem.device)
        self.buffer = Memory(config.memory, config.capacity(problem.classes), problem)
        self.anchor = Anchor()
        self.signed = False

    @property
    def memory(self) -> int:
        return len(self.buffer)

    def prototypes(self, attributes: Tensor) -> Tensor:
        outputs = forward(self.network, unit(attributes) * self.problem.attributes**0.5, self.config.precision)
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
        config, parameters = self.config, list(self.network.parameters())
        if task.number == 0:
            self.signed = bool((task.features < 0).any())
        features, labels = self.buffer.joined(task) if config.retention == "replay" else (task.features, task.labels)
        optimiser = adam(parameters, config.lr, config.weight_decay)

        def loss(features: Tensor, labels: Tensor) -> Tensor:
            return cross_entropy(self.logits(features, task.attributes), labels)

        self.network.train()
        for rows in batches(len(labels), config.batch_size, config.epochs, labels.device):
            optimiser.zero_grad()
            batch = features[rows], labels[rows]
            total = loss(*batch) + self.extra_loss(task, *batch)
            total.backward()
            self.log(loss=total)
            self.anchor.pull(parameters, config.penalty)
            if config.retention == "agem" and len(self.buffer):
                project_gradients(parameters, loss(*self.buffer.sample(REFERENCE_ROWS)))
            optimiser.step()
        self.network.eval()
        self._retain(task, parameters)

    def _retain(self, task: Task, parameters: list[nn.Parameter]) -> None:
        config = self.config
        if config.retention in ("ewc", "mas"):
            groups = torch.randperm(len(task.labels), device=task.labels.device).split(config.batch_size)
            logits = ((self.logits(task.features[rows], task.attributes), task.labels[rows]) for rows in groups)
            if config.retention == "ewc":
                self.anchor.fix(parameters, (cross_entropy(*batch) for batch in logits), torch.square)
            else:
                self.anchor.fix(parameters, (scores.square().mean() for scores, _ in logits), torch.abs)
        elif config.memory != "generative":
            self.buffer.offer(task)
        elif each := self.buffer.size // self.problem.classes:  # it has no generator, so its prototypes stand in
            self.buffer.regenerate(task.attributes, each, self.prototypes, self.scores)
