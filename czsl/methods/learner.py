"""What a method is given, and what it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.log import Log
from czsl.methods.state.snapshot import Stateful, held
from czsl.protocol.calibration import Rule

SEEN_OFFSET_HELP = "subtracted from seen scores; past solves for it from the classes so far, and auto from all"


@dataclass(frozen=True)
class Config:
    """A method's hyperparameters. Each field can be searched, or fixed with `--set`."""

    seen_offset: float | Rule = option(0.0, SEEN_OFFSET_HELP)

    only_setting: ClassVar[str | None] = None  # for a method that cannot learn task by task
    needs_one_space: ClassVar[bool] = False  # for one that compares features with attributes directly, as CLIP's allow
    max_images: ClassVar[int | None] = None  # the most training images that the method can take
    quick: ClassVar[Mapping[str, Any]] = {}  # the reduced budget of --quick
    quick_start: ClassVar[Mapping[str, Any]] = {}  # defaults that suit that budget, and are still searched
    # Fields that came later, each with the value that behaves as before. What was stored without one gets that value.
    added_fields: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        """Lets `seen_offset` take every rule, even in a config that redeclares it. czsl applies the offset."""
        if "seen_offset" in cls.__annotations__:
            cls.__annotations__["seen_offset"] = float | Rule

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """Defaults that depend on the dataset, or on fields that the user has chosen."""
        return {}

    @classmethod
    def reduced(cls, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """The defaults under --quick, which may depend on fields that the user has chosen."""
        return {**cls.quick_start, **cls.quick}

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


@dataclass
class Problem:
    """The sizes that are known before the first task. `classes` and `tasks` grow when a saved model is taught."""

    width: int
    attributes: int
    classes: int
    tasks: int
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    shared: dict[Any, Any] = field(default_factory=dict)  # outlives a trial: others on the same stream find it filled
    log: Log = field(default_factory=Log)


@dataclass(frozen=True)
class Task:
    number: int  # from 0
    features: Tensor  # (images, width), of this task's classes only
    labels: Tensor  # (images,), rows of `attributes`
    attributes: Tensor  # (classes seen so far, attributes), this task's last
    unseen_attributes: Tensor | None = None  # given to transductive learners only


C = TypeVar("C", bound=Config)


class FeatureStore(Stateful):
    """Holds a feature vector for each of its labels."""

    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)


class Learner(Stateful, ABC, Generic[C]):
    """A method. It may draw from torch's global generator, which the run seeds before every call."""

    config_class: ClassVar[type[Config]] = Config
    search_space: ClassVar[Mapping[str, Any] | str | None] = None  # its default: as a space's YAML, or a bundled name
    resumable: ClassVar[bool] = False  # declares that its attributes are all its state, so that a checkpoint holds it
    revisits_classes: ClassVar[bool] = False  # declares that a task may hold more images of classes that it has learnt

    def __init__(self, config: C, problem: Problem) -> None:
        self.config, self.problem = config, problem

    @abstractmethod
    def learn(self, task: Task) -> None: ...

    @abstractmethod
    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        """Returns a score for each image and each candidate class, as (images, classes). Higher is likelier.

        `attributes` has a row for each candidate. The learnt classes always come first, in the order of their labels,
        so row 3 is the class with label 3. The unseen classes follow. Give `-inf` to a class that cannot be scored.
        """

    @property
    def memory(self) -> int:
        """The data kept between tasks, in feature vectors' worth. Weights and class means do not count."""
        return sum(map(len, held(self, FeatureStore)))

    def log(self, **values: float | Tensor) -> None:
        """Notes numbers, as in `self.log(loss=loss)`. It is cheap enough for every step: only a few means are kept."""
        self.problem.log.add(values)


class FittingLearner(Learner[C]):
    """One that has work to do for a set of candidate classes, before it can score any image against them."""

    @abstractmethod
    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns a function from features to scores. It is made once, however many blocks the images come in."""

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return self.scorer(attributes)(features)


def declares_memory(learner: Learner) -> bool:
    """Whether a `memory` of 0 means that it keeps nothing, and not that czsl cannot tell."""
    kind = type(learner)
    return kind.__module__.startswith("czsl.") or kind.memory is not Learner.memory or bool(held(learner, FeatureStore))
