"""Everything that decides which images a run learns from and is scored on."""

from dataclasses import dataclass
from typing import Literal

from czsl.errors import InputError
from czsl.fields import option
from czsl.labels import counted
from czsl.options import MAX_SEED

MAX_TASKS = 1000


@dataclass(frozen=True)
class Protocol:
    setting: Literal["static", "dynamic", "offline"] = option("static", "How classes arrive")
    tasks: int = option(5, "The number of tasks. Default: the dataset's usual one", low=1, high=MAX_TASKS)
    classes: int | None = option(None, "Use only the first N classes", low=2, metavar="N")
    split: Literal["stratified", "reference"] = option("stratified", "Of images. reference is that of ICGZSL's code")
    split_seed: int = option(0, "Seeds the image split", low=0, high=MAX_SEED, metavar="N")
    order_seed: int | None = option(
        None, "Shuffles the class order. Default: label order", low=0, high=MAX_SEED, metavar="N"
    )
    select_on: Literal["stream", "prefix"] = option("stream", "Validate on every task, or on the first quarter")

    def __post_init__(self) -> None:
        if self.setting == "static" and self.tasks < 2:
            raise InputError("The static setting needs at least 2 tasks, or no class is unseen. Try --setting offline.")
        if self.setting == "offline" and self.tasks != 1:
            raise InputError("The offline setting is one task. Leave out --tasks.")
        if self.setting != "static" and self.split == "reference":
            raise InputError(f"The {self.setting} setting uses the dataset's own split. Leave out --split.")
        if self.select_on == "prefix" and self.tasks < 3:
            raise InputError("--select-on prefix needs at least 3 tasks: it tunes on the first two or more.")

    @property
    def prefix_tasks(self) -> int:
        return max(2, -(-self.tasks // 4))

    def departures(self) -> list[str]:
        """Lists how it departs from the usual classes, split and order."""
        details = {
            f"first {self.classes} classes": self.classes is not None,
            "reference split": self.split == "reference",
            f"split seed {self.split_seed}": self.split_seed != 0,
            f"order seed {self.order_seed}": self.order_seed is not None,
        }
        return [detail for detail, applies in details.items() if applies]

    def describe(self) -> str:
        return ", ".join(
            [self.setting, counted(self.tasks, "task"), *self.departures(), f"selected on {self.select_on}"]
        )
