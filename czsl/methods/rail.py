"""RAIL, from "Advancing Cross-domain Discriminability in Continual Learning of Vision-Language Models"."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from czsl.errors import InputError
from czsl.fields import option
from czsl.methods.learner import Config, FittingLearner, Problem, Task
from czsl.methods.parts.kernel_ridge import KernelRidge
from czsl.methods.parts.tensors import unit

MAX_IMAGES = 30_000  # the kernel matrix of this many images takes 7 GB
LOGIT_SCALE = 100


@dataclass(frozen=True)
class RailConfig(Config):
    gamma: float = option(0.1, "γ, how fast the kernel falls with the distance between images", above=0)
    ridge: float = option(0.001, "λ, the strength of the ridge (L2) penalty in the kernel regression", above=0)
    beta: float = option(
        0.9,
        "β, the regression's share of an image's scores; it applies only if zero-shot picks a seen class",
        low=0,
        high=1,
    )

    needs_one_space: ClassVar[bool] = True
    max_images: ClassVar[int | None] = MAX_IMAGES


class Rail(FittingLearner[RailConfig]):
    """RAIL's dual form: kernel ridge regression from all training images to their one-hot labels.

    The regression changes an image's scores only if zero-shot classification picks a seen class for the image.
    """

    config_class = RailConfig
    revisits_classes = True

    def __init__(self, config: RailConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.features = torch.empty(0, problem.width, device=problem.device)
        self.labels = torch.empty(0, dtype=torch.long, device=problem.device)

    @property
    def memory(self) -> int:
        return len(self.labels)

    def learn(self, task: Task) -> None:
        count = len(self.labels) + len(task.labels)
        if count > MAX_IMAGES:
            raise InputError(f"rail takes up to {MAX_IMAGES:,} images, not {count:,}. prior-lda takes any number.")
        self.features = torch.cat([self.features, unit(task.features)])
        self.labels = torch.cat([self.labels, task.labels])
        self.seen = task.attributes

    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        config = self.config
        names = unit(attributes)
        # The targets are one-hot. The column of an unseen candidate is all false.
        targets = self.labels[:, None] == torch.arange(len(attributes), device=attributes.device)
        regress = KernelRidge(self.features, config.gamma, config.ridge, relative=False).fit(targets)

        def scores(features: Tensor) -> Tensor:
            images = unit(features)
            zero_shot = (LOGIT_SCALE * images @ names.T).softmax(dim=1)
            blended = (1 - config.beta) * zero_shot + config.beta * regress(images)
            best_is_seen = zero_shot.argmax(dim=1, keepdim=True) < len(self.seen)
            return torch.where(best_is_seen, blended, zero_shot)

        return scores
