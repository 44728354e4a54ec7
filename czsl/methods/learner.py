"""What a method is given, and what it must provide.

A method is a subclass of `Learner`. czsl builds the learner from a `Config`, which holds the hyperparameters, and a
`Problem`, which holds the sizes of the data. czsl then calls `learn` once for each `Task`, and calls `scores` to
evaluate the learner.
"""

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
    needs_one_space: ClassVar[bool] = False  # for a method that compares features with attributes, as with CLIP
    max_images: ClassVar[int | None] = None  # the most training images that the method can take
    quick: ClassVar[Mapping[str, Any]] = {}  # the reduced budget of --quick
    quick_start: ClassVar[Mapping[str, Any]] = {}  # defaults that suit that budget, and are still searched
    # The fields that were added in a later release, each with the value that gives the earlier behaviour.
    # A config that was stored without such a field gets this value.
    added_fields: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        """Lets `seen_offset` take every calibration rule, even in a config that declares the field again.

        The rules work for every method, because czsl applies the offset and the method does not.
        """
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
        """The number of rows that an epoch replays, after that many images and classes. The time estimate uses it."""
        return min(images, self.capacity(classes))


@dataclass
class Problem:
    """The sizes that are known before the first task. `classes` and `tasks` grow when a saved model is taught."""

    width: int  # the length of a feature vector
    attributes: int  # the length of an attribute vector
    classes: int
    tasks: int
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    # A cache that outlives a trial. Later trials on the same stream of tasks find what earlier trials stored here.
    shared: dict[Any, Any] = field(default_factory=dict)
    log: Log = field(default_factory=Log)


@dataclass(frozen=True)
class Task:
    number: int  # from 0
    features: Tensor  # (images, width), of this task's classes only
    labels: Tensor  # (images,), rows of `attributes`
    attributes: Tensor  # (classes seen so far, attributes); this task's classes are the last rows
    unseen_attributes: Tensor | None = None  # given to transductive learners only


C = TypeVar("C", bound=Config)


class FeatureStore(Stateful):
    """Stored examples, with one feature vector for each entry of `labels`. They count towards `Learner.memory`."""

    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)


class Learner(Stateful, ABC, Generic[C]):
    """A method. It may draw from torch's global generator, which the run seeds before every call."""

    config_class: ClassVar[type[Config]] = Config
    # The default search space: a mapping in the form of a search space's YAML, or the name of a bundled space.
    search_space: ClassVar[Mapping[str, Any] | str | None] = None
    # Declares that the learner's attributes are its whole state, so that a run can resume from a checkpoint.
    resumable: ClassVar[bool] = False
    # Declares that a task may hold more images of classes that the learner has already learnt.
    revisits_classes: ClassVar[bool] = False

    def __init__(self, config: C, problem: Problem) -> None:
        self.config = config
        self.problem = problem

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
        """The size of the data kept between tasks, in feature vectors. Weights and class means do not count."""
        return sum(len(store) for store in held(self, FeatureStore))

    def log(self, **values: float | Tensor) -> None:
        """Logs numbers, as in `self.log(loss=loss)`. This is cheap enough for every step: only a few means are kept."""
        self.problem.log.add(values)


class FittingLearner(Learner[C]):
    """A learner that must fit something to the candidate classes, such as a classifier, before it can score images."""

    @abstractmethod
    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns a function from features to scores. czsl builds the function once, for all blocks of images."""

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return self.scorer(attributes)(features)


def declares_memory(learner: Learner) -> bool:
    """Whether the learner's `memory` can be trusted. Otherwise a `memory` of 0 only means that czsl cannot tell."""
    learner_class = type(learner)
    is_bundled = learner_class.__module__.startswith("czsl.")
    overrides_memory = learner_class.memory is not Learner.memory
    return is_bundled or overrides_memory or bool(held(learner, FeatureStore))
