"""What a method is given, and what it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

import torch
from torch import Tensor, nn

from czsl.fields import option


@dataclass(frozen=True)
class Config:
    """A method's hyperparameters. Each field can be searched, or fixed with `--set`."""

    seen_offset: float | Literal["auto"] = option(0.0, "subtracted from seen scores; auto solves for it on validation")

    only_setting: ClassVar[str | None] = None  # for a method that cannot learn task by task
    quick: ClassVar[Mapping[str, Any]] = {}  # the reduced budget of --quick
    quick_start: ClassVar[Mapping[str, Any]] = {}  # defaults that suit that budget, and are still searched

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """Defaults that depend on the dataset, or on fields that the user has chosen."""
        return {}

    @property
    def transductive(self) -> bool:
        """Whether the attributes of unseen classes may affect a trained parameter."""
        return False

    def capacity(self, classes: int) -> int:
        """The most feature vectors that may be kept for replay, on a dataset with that many classes."""
        return 0

    def replayed(self, images: int, classes: int) -> int:
        """The rows that an epoch replays once that many images and classes have passed. For the time estimate."""
        return min(images, self.capacity(classes))


@dataclass(frozen=True)
class Problem:
    """The sizes that are known before the first task."""

    width: int
    attributes: int
    classes: int
    tasks: int
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    shared: dict[Any, Any] = field(default_factory=dict)  # outlives a trial: others on the same stream find it filled


@dataclass(frozen=True)
class Task:
    number: int  # from 0
    features: Tensor  # (images, width), of this task's classes only
    labels: Tensor  # (images,), rows of `attributes`
    attributes: Tensor  # (classes seen so far, attributes), this task's last
    unseen_attributes: Tensor | None = None  # given to transductive learners only


class Stateful:
    """State in and out, for every attribute that is a tensor, a number, a module or itself Stateful."""

    def state_dict(self) -> dict[str, Any]:
        return {
            name: part.state_dict() if isinstance(part, nn.Module | Stateful) else part
            for name, part in vars(self).items()
            if isinstance(part, nn.Module | Stateful | Tensor | int | float)
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, value in state.items():
            if isinstance(part := getattr(self, name, None), nn.Module | Stateful):
                part.load_state_dict(value)
            else:
                setattr(self, name, value)


C = TypeVar("C", bound=Config)


class Learner(Stateful, ABC, Generic[C]):
    """A method. It may draw from torch's global generator, which the run seeds before every call."""

    config_class: ClassVar[type[Config]] = Config

    def __init__(self, config: C, problem: Problem) -> None:
        self.config, self.problem = config, problem

    @abstractmethod
    def learn(self, task: Task) -> None: ...

    @abstractmethod
    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        """(images, classes), for any classes described by the rows of `attributes`. Higher is likelier."""

    @property
    def memory(self) -> int:
        """The data kept between tasks, in feature vectors' worth. Weights and class means do not count."""
        return 0
