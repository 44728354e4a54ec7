"""Everything that decides which images a run learns from and is scored on."""

import math
import zlib
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

from czsl.errors import InputError
from czsl.fields import option
from czsl.labels import counted
from czsl.options import MAX_SEED

MAX_TASKS = 1000
MAX_ORDER_CHARACTERS = 60_000
# The tasks whose validation images each value of --select-on tunes on.
TUNED_ON = {"stream": "all tasks", "prefix": "the first tasks", "next-task": "each next task"}
# These fields are stored only if they differ from their defaults, so that a protocol without them keeps its id.
_STORED_IF_SET = ("class_order", "roles_seed", "scale", "shots", "validation_seed")


@dataclass(frozen=True)
class Protocol:
    setting: Literal["static", "dynamic", "offline"] = option(
        "static",
        "How the classes arrive. In static, a class is unseen until its task. In dynamic, each task brings seen "
        "classes and classes that stay unseen. In offline, there is only one task. Default: static, or dynamic if "
        "you named the unseen classes",
    )
    tasks: int | tuple[int, ...] = option(
        5,
        "The number of tasks, or the number of classes in each task, as in 50,10,10. Default: the dataset's usual "
        "number of tasks",
        low=1,
        high=MAX_TASKS,
        metavar="N",
    )
    classes: int | None = option(None, "Use only this many classes, starting from the first class", low=2, metavar="N")
    split: Literal["stratified", "reference", "given"] = option(
        "stratified",
        "How the images are split. The value stratified splits each class separately. The value reference uses the "
        "split of ICGZSL's code, and the value given uses the dataset's own split. Default: stratified, or given if "
        "your data came with a split",
    )
    split_seed: int = option(0, "The seed that draws the split of the images", low=0, high=MAX_SEED, metavar="N")
    order_seed: int | None = option(
        None,
        "The seed that shuffles the order of the classes. Default: the classes arrive in label order",
        low=0,
        high=MAX_SEED,
        metavar="N",
    )
    select_on: Literal["stream", "prefix", "next-task"] = option(
        "stream",
        "The data on which hyperparameters are tuned. The value stream uses the validation images of all tasks. The "
        "value prefix uses only the first quarter of the tasks, and at least two tasks. In the dynamic setting, the "
        "value next-task treats the classes of each following task as the unseen classes",
    )
    class_order: str | tuple[str, ...] | None = option(
        None, "A file with the classes' names, in the order in which the classes arrive", metavar="FILE"
    )
    roles_seed: int | None = option(
        None,
        "The seed for a new random choice of the unseen classes, in the dynamic and offline settings",
        low=0,
        high=MAX_SEED,
        metavar="N",
    )
    scale: Literal["none", "standard"] = option(
        "none",
        "How the features are scaled. The value standard standardises each feature, with statistics from the first "
        "task's training images. Default: the dataset's own choice",
    )
    shots: int | None = option(
        None,
        "The number of labelled images to use of each class, including the validation images. Default: all",
        low=1,
        metavar="N",
    )
    validation_seed: int | None = option(
        None,
        "The seed that draws the validation images and the images that `--shots` keeps. Default: the split seed. In a "
        "comparison, the default is each repeat's seed",
        low=0,
        high=MAX_SEED,
        metavar="N",
    )

    def __post_init__(self) -> None:
        for name in ("tasks", "class_order"):
            value = getattr(self, name)
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))
        if isinstance(self.tasks, tuple) and not (0 < len(self.tasks) <= MAX_TASKS and min(self.tasks) > 0):
            raise InputError(f"`--tasks` lists up to {MAX_TASKS:,} tasks, each with at least one class.")
        if self.setting == "static" and self.task_count < 2:
            raise InputError(
                "The static setting needs at least 2 tasks, or no class is unseen. Try `--setting offline`."
            )
        if self.setting == "offline" and self.task_count != 1:
            raise InputError("The offline setting is one task. Leave out `--tasks`.")
        if self.setting != "static" and self.split == "reference":
            raise InputError(f"The {self.setting} setting uses the dataset's own split. Leave out `--split`.")
        if self.setting == "static" and self.roles_seed is not None:
            raise InputError("In the static setting every class is unseen until its task. Leave out `--roles-seed`.")
        if self.select_on == "prefix" and self.task_count < 3:
            raise InputError("`--select-on prefix` needs at least 3 tasks: it tunes on the first two or more.")
        if self.select_on == "next-task" and (self.setting != "dynamic" or self.task_count < 2):
            raise InputError("`--select-on next-task` needs the dynamic setting, and at least 2 tasks.")
        if self.class_order and self.order_seed is not None:
            raise InputError(
                "`--class-order` gives one order, and `--order-seed` or `--orders` draws others. Keep one."
            )
        if len("    ".join(self.class_order or ())) > MAX_ORDER_CHARACTERS:
            raise InputError(f"A class order has up to {MAX_ORDER_CHARACTERS:,} characters. List the classes' numbers.")

    @property
    def task_count(self) -> int:
        return self.tasks if isinstance(self.tasks, int) else len(self.tasks)

    @property
    def prefix_tasks(self) -> int:
        """How many tasks --select-on prefix takes its classes from: a quarter, rounded up, and at least two."""
        return max(2, math.ceil(self.task_count / 4))

    @property
    def seed_of_validation(self) -> int:
        """The seed that draws the validation images and the shots."""
        return self.split_seed if self.validation_seed is None else self.validation_seed

    @property
    def uses_own_split(self) -> bool:
        """Whether images are split as the dataset says, and not by czsl."""
        return self.setting != "static" or self.split == "given"

    @property
    def unseen_classes_arrive(self) -> bool:
        """Whether the unseen classes of a validation run are learnt in later tasks, or stay unseen for good."""
        return self.setting == "static" or self.select_on == "next-task"

    def for_stage(self, stage: Literal["val", "test"]) -> "Protocol":
        """Returns the protocol without a seed that this stage does not use, so that equal runs get one id."""
        if stage == "test" and self.shots is None:
            return replace(self, validation_seed=None)
        return self

    def shared_by_repeats(self) -> "Protocol":
        """Returns the protocol without the seed that each repeat draws anew."""
        return replace(self, validation_seed=None)

    def problem(self) -> "Protocol":
        """Returns a protocol that is equal for all runs whose test scores measure the same thing."""
        return replace(self, select_on="stream", validation_seed=None)

    def to_dict(self) -> dict[str, Any]:
        stored = {}
        for name, value in vars(self).items():
            if name in _STORED_IF_SET and value == getattr(Protocol, name):
                continue
            stored[name] = list(value) if isinstance(value, tuple) else value
        return stored

    def tasks_in_words(self) -> str:
        """Returns text such as "5 tasks", or "tasks of 50 + 2 × 10 classes" for --tasks 50,10,10."""
        if isinstance(self.tasks, int):
            return counted(self.tasks, "task")
        terms = []
        for size, equal_tasks in groupby(self.tasks):
            count = len(list(equal_tasks))
            terms.append(f"{count} × {size}" if count > 1 else str(size))
        return f"tasks of {' + '.join(terms)} classes"

    def departures(self) -> list[str]:
        """Lists how this protocol departs from the usual classes, split and order."""
        details = {
            f"first {self.classes} classes": self.classes is not None,
            f"{self.split} split": self.split != "stratified",
            counted(self.shots or 0, "shot"): self.shots is not None,
            f"validation seed {self.validation_seed}": self.validation_seed is not None,
            f"split seed {self.split_seed}": self.split_seed != 0,
            f"order seed {self.order_seed}": self.order_seed is not None,
            f"class order {_digest(self.class_order)}": self.class_order is not None,
            f"roles seed {self.roles_seed}": self.roles_seed is not None,
            "standardised": self.scale == "standard",
        }
        return [detail for detail, applies in details.items() if applies]

    def describe(self) -> str:
        """Returns text such as "static, 5 tasks, order seed 1"."""
        return ", ".join([self.setting, self.tasks_in_words(), *self.departures()])

    @property
    def tag(self) -> str:
        """The description that JSON and MLflow's tags hold. Programs filter by this text, so its words are fixed."""
        return f"{self.describe()}, selected on {self.select_on}"


def _digest(order: object) -> str:
    # czsl.hashing is not used here, because importing it would make --help load NumPy.
    checksum = zlib.crc32(repr(order).encode())
    return f"{checksum:08x}"[:4]
