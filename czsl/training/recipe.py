"""The recipe of a run, which holds everything that decides the run's score.

A run is stored under its recipe's `digest`. The digest leaves out the seen offset, because the offset is applied to the
scores after training. So one stored run serves every offset. If a rule chooses the offset, the recipe keeps the result
in `solved`, together with a key that shows whether the result still fits the recipe.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl import fields, upgrade
from czsl.data.about import About
from czsl.data.source import Source, about
from czsl.errors import InputError
from czsl.fields import option
from czsl.files import FORMAT
from czsl.hashing import digest
from czsl.methods.loader.method import Method
from czsl.options import RunOptions, Searchable
from czsl.protocol.calibration import POOLED_TASKS, RULES
from czsl.protocol.evaluation import Offset
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import Stage

if TYPE_CHECKING:
    from czsl.methods import Config

Value = bool | int | float | str | list[Any] | None
Params = Mapping[str, Value]

RUN_FIELDS = (*fields.names(RunOptions), "threads")
_NOT_IN_IDENTITY = ("format", "method_file", "code_files", "needs_one_space", "pooled_tasks")


@dataclass(frozen=True)
class Solved:
    """An offset that was solved for on validation images. It serves only the run that it was solved for."""

    offset: Offset
    solved_for: str  # that run's `calibration_key`


@dataclass(frozen=True)
class Recipe(RunOptions):
    """Everything that decides a run's score.

    It holds plain values, so it opens without its data, its code, or torch.
    """

    method: Method
    data: Source
    protocol: Protocol
    params: Params  # the config's fields, each parsed and within its limits
    threads: int | None = option(None, "CPU threads, which change rounding", low=1, high=1024)
    solved: Solved | None = None
    pooled_tasks: int = option(POOLED_TASKS, "the earlier tasks that `past` pools; release 0.3 pooled 1", low=1)

    @classmethod
    def new(
        cls, method: Method, data: Source, protocol: Mapping[str, Any], chosen: Mapping[str, Any], **run: Any
    ) -> "Recipe":
        """Makes a recipe. The priority is: what the user chose, the quick budget, the dataset's defaults."""
        config_class = method.load().config_class
        run = fields.parse_all(cls, run)
        chosen = fields.parse_all(config_class, chosen)
        budget = config_class.reduced(chosen) if run.get("quick") else {}
        published = config_class.published(data.dataset, chosen)
        config = fields.build(config_class, {**published, **budget, **chosen})
        params = _tuples_as_lists(asdict(config))
        return cls(method, data, resolve_protocol(data, protocol), params, **run).checked()

    @property
    def config(self) -> "Config":
        """The config that the learner is given. Its seen offset is always 0, so that one run serves every offset."""
        config_class = self.method.load().config_class
        values = {**config_class.added_fields, **self.params, "seen_offset": 0.0}
        for name, value in values.items():
            if isinstance(value, list):
                values[name] = (fields.sequence_type(config_class, name) or list)(value)
        return config_class(**values)

    @property
    def seen_offset(self) -> Value:
        """The offset as it was asked for: a number, or the rule that solves for it."""
        return self.params["seen_offset"]

    @property
    def calibrated(self) -> bool:
        return self.seen_offset != 0

    @property
    def offset_rule(self) -> str:
        """`none`, `fixed`, `past` or `auto`. The offline setting has one task, so its two rules are the same."""
        if self.seen_offset not in RULES:
            return "fixed" if self.seen_offset else "none"
        return "past" if self.protocol.task_count == 1 else str(self.seen_offset)

    @property
    def has_offset_by_task(self) -> bool:
        if self.seen_offset != "past" or self.protocol.task_count == 1:
            return False
        return self.protocol.setting == "static" or not self.has_earlier_rule

    @property
    def has_given_validation(self) -> bool:
        """Whether the validation images are those that the user gave, so that no seed changes them."""
        return self.data.given_validation and self.protocol.uses_own_split

    @property
    def can_validate(self) -> bool:
        """Whether any image is left for validation. The only shot of a class is needed for training."""
        return self.protocol.shots != 1 or self.has_given_validation

    @property
    def has_earlier_rule(self) -> bool:
        """Whether `past` means what it did in release 0.3: one task is pooled, and a dynamic run has one offset."""
        return self.pooled_tasks != POOLED_TASKS

    @property
    def applied_offset(self) -> Offset:
        """The offset of a result's or a model's recipe, which has been solved for."""
        return self.solved.offset if self.solved else as_offset(self.seen_offset or 0)

    def known_offset(self, stage: Stage) -> Offset | None:
        """Returns the offset, or None if it has yet to be solved for."""
        if self.seen_offset not in RULES:
            return as_offset(self.seen_offset or 0)
        return self.solved.offset if self.solved and self.solved.solved_for == self.calibration_key(stage) else None

    def with_solved(self, offset: Offset, stage: Stage) -> "Recipe":
        return replace(self, solved=Solved(offset, self.calibration_key(stage)))

    def for_calibration(self) -> "Recipe":
        """Returns the recipe whose validation run solves for the offsets of this recipe's test run.

        That validation run must have the same tasks as the test run. A prefix has other tasks. So does the usual
        validation stream of the dynamic setting, which takes some classes out to play the unseen ones.
        """
        if self.has_offset_by_task and self.protocol.setting == "dynamic":
            return replace(self, protocol=replace(self.protocol, select_on="next-task"))
        return replace(self, protocol=replace(self.protocol, select_on="stream"))

    def as_repeat(self, seed: int) -> "Recipe":
        """Returns the recipe of an independent repeat, which has its own seed and its own validation images.

        If the user has fixed the validation images with `validation_seed`, all repeats keep those images.
        """
        if self.protocol.validation_seed is not None:
            return replace(self, seed=seed)
        return replace(self, seed=seed, protocol=replace(self.protocol, validation_seed=seed))

    def calibration_key(self, stage: Stage) -> str:
        """This key changes with any hyperparameter, the seed, the data, the protocol and the method's code."""
        validated = self if stage == "val" else self.for_calibration()
        return digest(replace(validated, threads=None).identity())

    def needs_rehearsal(self, stage: Stage) -> bool:
        """Whether the run must also solve for the first task's offset."""
        return self.has_offset_by_task and self.protocol.unseen_classes_arrive and self.known_offset(stage) is None

    def with_latest_rule(self) -> "Recipe":
        """Returns the recipe with today's rule `past`, unless the offsets that an earlier rule solved still fit."""
        if self.solved and self.solved.solved_for in (self.calibration_key("val"), self.calibration_key("test")):
            return self
        return replace(self, solved=None, pooled_tasks=POOLED_TASKS)

    def checked(self) -> "Recipe":
        setting = self.config.only_setting
        if setting not in (None, self.protocol.setting):
            raise InputError(f"{self.method.label} does not learn task by task. Give `--setting {setting}`.")
        if self.skip_last_task and self.protocol.setting != "static":
            raise InputError(
                f"Every task of the {self.protocol.setting} setting is scored. Leave out `--skip-last-task`."
            )
        if self.folds > 1 and self.has_given_validation:
            raise InputError(
                "This data has its own validation images, and `--folds` would draw others. Leave out `--folds`."
            )
        return self

    def with_params(self, params: Params) -> "Recipe":
        return replace(self, params={**self.params, **params})

    def with_method(self, method: Method) -> "Recipe":
        """Returns the recipe with a resolved method.

        A hyperparameter that a harmless edit has added is left out while it has its default. So the recipe keeps the
        digest that it had before the edit.
        """
        added = _tuples_as_lists(method.added_fields)
        params = {name: value for name, value in self.params.items() if name not in added or added[name] != value}
        return replace(self, method=method, params=params)

    def digest(self, stage: Stage, device: str) -> str:
        """Returns the name under which the recipe's run is stored."""
        uncalibrated = self.with_params({"seen_offset": 0.0})
        staged = replace(uncalibrated, protocol=self.protocol.for_stage(stage))
        return digest([staged.identity(), stage, device])

    def identity(self) -> dict[str, Any]:
        """Returns the values that the digest covers. The paths of files are left out, because files may move."""
        unsolved = replace(self, solved=None).to_dict()
        stored = {key: value for key, value in unsolved.items() if key not in _NOT_IN_IDENTITY}
        return {**stored, "data": self.data.identity}

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **self.method.to_dict(),
            "data": self.data.to_dict(),
            "protocol": self.protocol.to_dict(),
            **self._params_and_calibration(),
            "seed": self.seed,
            "threads": self.threads,
            "quick": self.quick,
            **self.changed_options(),
            "pooled_tasks": self.pooled_tasks,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Recipe":
        """Reads what czsl stored. `config_file` reads what people may have edited."""
        stored = upgrade.recipe(stored)
        data = Source(**{key: value for key, value in stored["data"].items() if key != "synthetic"})
        run: dict[str, Any] = {key: stored[key] for key in RUN_FIELDS if key in stored}
        recipe = cls(Method.from_dict(stored), data, Protocol(**stored["protocol"]), stored["params"], **run)
        return replace(recipe, pooled_tasks=stored["pooled_tasks"]).with_calibration(stored.get("calibration"))

    def with_calibration(self, stored: Mapping[str, Any] | None) -> "Recipe":
        """Adds a stored offset, unless `seen_offset` has been edited to ask for something else."""
        if not stored or self.seen_offset not in (stored["rule"], stored["offset"]):
            return self
        recipe = self.with_params({"seen_offset": stored["rule"]})
        offset = as_offset(stored["offset"])
        solved_for = stored["solved_for"] or recipe.calibration_key("val")
        return replace(recipe, solved=Solved(offset, str(solved_for)))

    def _params_and_calibration(self) -> dict[str, Any]:
        if not self.solved or self.seen_offset not in RULES:
            return {"params": dict(self.params)}
        offset = list(self.solved.offset) if isinstance(self.solved.offset, tuple) else self.solved.offset
        return {
            "params": {**self.params, "seen_offset": offset if self.seen_offset == "auto" else self.seen_offset},
            "calibration": {"rule": self.seen_offset, "offset": offset, "solved_for": self.solved.solved_for},
        }


def _tuples_as_lists(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def as_offset(stored: Any) -> Offset:
    return tuple(map(float, stored)) if isinstance(stored, list | tuple) else float(stored)


def resolve_protocol(source: Source, chosen: Mapping[str, Any], noted: About | None = None) -> Protocol:
    """Makes a protocol from the `chosen` options. The options that were stored with the data are the defaults.

    `noted` is the data's description, if the caller has read it already.
    """
    chosen = {**(noted or about(source)).protocol, **fields.parse_all(Protocol, chosen)}
    if chosen.get("setting", "static") != "static" and chosen.get("split") == "given":
        del chosen["split"]  # only the static setting can use a given split
    if chosen.get("class_order") is not None:
        chosen["class_order"] = class_order_of(chosen["class_order"])
    chosen.setdefault("tasks", 1 if chosen.get("setting") == "offline" else source.default_tasks)
    return Protocol(**chosen)


def class_order_of(given: str | Sequence[str]) -> Sequence[str]:
    """Returns the names in a file, in a text with commas, or in a list."""
    if not isinstance(given, str):
        return given
    path = Path(given).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long text)
        from czsl.ingest.class_lists import read_class_order

        names = read_class_order(path)
        if not names:
            raise InputError(f"{path} has a header, and lists no class.")
        return names
    if "," not in given:
        raise InputError(f"There is no file {path} for `--class-order`.")
    return [name.strip() for name in given.split(",") if name.strip()]


def default_objective(source: Source, protocol: Protocol) -> Searchable:
    """Returns mHA, or `top1` for plain zero-shot data, which has no test images of seen classes."""
    return "mHA" if protocol.setting == "static" or about(source).tests_seen else "top1"
