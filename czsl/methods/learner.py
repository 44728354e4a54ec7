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

SEEN_OFFSET_HELP = "a number to subtract from the scores of seen classes, or the rule past or auto, which computes one"


@dataclass(frozen=True)
class Config:
    """The base class for a method's hyperparameters. Each field can be searched, or fixed with `--set`.

    Write a frozen dataclass that extends this class, and declare each hyperparameter with `option`. czsl builds the
    config, and gives it to your `Learner` as `self.config`.

    Example:
        >>> from dataclasses import dataclass
        >>> from czsl.methods import Config, option
        >>> @dataclass(frozen=True)
        ... class MyConfig(Config):
        ...     epochs: int = option(10, "the number of passes over each task", low=1)
        ...     quick = {"epochs": 2}
        >>> MyConfig().epochs
        10
        >>> MyConfig.published("cub", chosen={}), MyConfig.reduced(chosen={})
        ({}, {'epochs': 2})
        >>> MyConfig().capacity(classes=50), MyConfig().replayed(images=1000, classes=50)
        (0, 0)
    """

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
        """Gives the defaults that depend on the dataset, or on the user's choices. Override this method if you have
        any.

        Args:
            dataset: the dataset's name.
            chosen: the hyperparameters that the user has chosen, by name.

        Returns:
            The defaults that replace those of the fields, by name.
        """
        return {}

    @classmethod
    def reduced(cls, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """Gives the defaults of a run with `--quick`.

        Args:
            chosen: the hyperparameters that the user has chosen, by name.

        Returns:
            The reduced defaults, by name. Unless you override this method, they are `quick_start` and `quick`.
        """
        return {**cls.quick_start, **cls.quick}

    @property
    def transductive(self) -> bool:
        """Whether the attributes of unseen classes may affect a trained parameter."""
        return False

    def capacity(self, classes: int) -> int:
        """Gives the size of the replay memory. Override this method if your learner keeps images.

        Args:
            classes: the number of classes in the dataset.

        Returns:
            The most feature vectors that the learner may keep for replay.
        """
        return 0

    def replayed(self, images: int, classes: int) -> int:
        """Gives the amount of replay, which czsl uses to estimate the time of a run.

        Args:
            images: the number of images that have been learnt so far.
            classes: the number of classes that have been learnt so far.

        Returns:
            The number of rows that one epoch replays.
        """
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
    """The base class of a method. Write a subclass with `learn` and `scores`, and pass the subclass as `method`.

    czsl builds the learner. The learner may draw from torch's global generator, which czsl seeds before every call.

    Args:
        config: the hyperparameters, as an instance of `config_class`.
        problem: the sizes of the data, and the device to train on.

    Example:
        >>> import torch
        >>> from czsl.methods import Learner
        >>> class Correlation(Learner):
        ...     weights = 0
        ...
        ...     def learn(self, task):
        ...         self.weights = self.weights + task.features.T @ task.attributes[task.labels]
        ...         self.log(norm=torch.linalg.norm(self.weights))
        ...
        ...     def scores(self, features, attributes):
        ...         return features @ self.weights @ attributes.T
        >>> run = czsl.train("demo", Correlation)
        >>> set(run.logs["name"])
        {'norm'}
    """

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
    def learn(self, task: Task) -> None:
        """Learns one task. czsl calls this method once for each task, in order.

        Args:
            task: the task's `features` and `labels`, and the `attributes` of all classes that have been seen so far.
        """

    @abstractmethod
    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        """Scores each image for each candidate class.

        Args:
            features: a matrix with a row for each image.
            attributes: a matrix with a row for each candidate class. The learnt classes always come first, in the order
                of their labels, so row 3 is the class with label 3. The unseen classes follow.

        Returns:
            A matrix of shape (images, classes), in which a higher score means a likelier class. Give `-inf` to a class
            that cannot be scored.
        """

    @property
    def memory(self) -> int:
        """The size of the data kept between tasks, in feature vectors. Weights and class means do not count."""
        return sum(len(store) for store in held(self, FeatureStore))

    def log(self, **values: float | Tensor) -> None:
        """Records numbers for `Run.logs`. You may call this method at every step, because only a few means are kept.

        Args:
            **values: the numbers by name, as in `self.log(loss=loss)`.
        """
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
