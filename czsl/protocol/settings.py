"""Everything that decides which images a run learns from and is scored on."""

from dataclasses import dataclass
from typing import Literal

from czsl.errors import InputError
from czsl.fields import option
from czsl.labels import counted

MAX_SEED = 2**32 - 1
MAX_TASKS = 1000


@dataclass(frozen=True)
class Protocol:
    setting: Literal["static", "dynamic", "offline"] = option("static", "how classes arrive")
    tasks: int = option(5, "the number of tasks", low=1, high=MAX_TASKS)
    classes: int | None = option(None, "use only the first N classes", low=2)
    split: Literal["stratified", "reference"] = option("stratified", "the image split of the static setting")
    split_seed: int = option(0, "seeds the image split", low=0, high=MAX_SEED)
    order_seed: int | None = option(None, "seeds a shuffle of the classes; null is label order", low=0, high=MAX_SEED)
    select_on: Literal["stream", "prefix"] = option("stream", "validate on every task, or on the first quarter")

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
        """From the usual classes, split and order."""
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
