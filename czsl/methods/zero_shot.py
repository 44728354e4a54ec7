"""Plain zero-shot classification: the cosine between an image and a class's name, as CLIP or SigLIP embed them."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from czsl.methods.learner import Config, Learner, Task
from czsl.methods.parts.tensors import unit


@dataclass(frozen=True)
class ZeroShotConfig(Config):
    needs_one_space: ClassVar[bool] = True


class ZeroShot(Learner[ZeroShotConfig]):
    config_class = ZeroShotConfig
    revisits_classes = True

    def learn(self, task: Task) -> None:
        """Does nothing, because this method neither trains nor stores data."""

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return unit(features) @ unit(attributes).T
