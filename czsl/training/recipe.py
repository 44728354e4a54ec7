"""Everything that decides a run's score."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from czsl import fields
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.fields import option
from czsl.files import FORMAT
from czsl.hashing import digest
from czsl.methods.core.method import Method
from czsl.protocol.settings import MAX_SEED, Protocol
from czsl.protocol.stream import Stage

if TYPE_CHECKING:
    from czsl.methods import Config

Value = bool | int | float | str | None
Params = Mapping[str, Value]

RUN_FIELDS = ("seed", "threads", "quick", "score_rows", "skip_last_task", "folds")
CHOSEN_RUN_FIELDS = ("seed", "quick", "skip_last_task", "folds")  # those that are flags
MAX_WHOLE_SCORES = 2**28  # a dataset's images × classes, of which about a fifth is scored
BLOCK_SCORES = 2**25


@dataclass(frozen=True)
class Recipe:
    """Plain values, so that a stored one opens without its data, its method's code, or torch."""

    method: Method
    data: Source
    protocol: Protocol
    params: Params  # the config's fields, each parsed and within its limits
    seed: int = option(0, "seeds the learner", low=0, high=MAX_SEED)
    threads: int | None = option(None, "CPU threads, which change rounding", low=1, high=1024)
    quick: bool = option(False, "whether the method's reduced budget was used")
    score_rows: int | None = option(None, "images scored at once, which changes rounding; null is all", low=1)
    skip_last_task: bool = option(False, "ends before the last static task, which mHA does not depend on")
    folds: int = option(1, "validation folds; 1 is one held-out fifth", low=1, high=10)

    @classmethod
    def new(
        cls, method: Method, data: Source, protocol: Mapping[str, Any], chosen: Mapping[str, Any], **run: Any
    ) -> "Recipe":
        """The defaults for the dataset, under the quick budget, under what the user chose."""
        config_class, run = method.load().config_class, fields.parse_all(cls, run)
        chosen = fields.parse_all(config_class, chosen)
        budget = config_class.reduced(chosen) if run.get("quick") else {}
        config = fields.build(config_class, {**config_class.published(data.dataset, chosen), **budget, **chosen})
        return cls(method, data, resolve_protocol(data, protocol), asdict(config), **run).checked()

    @property
    def config(self) -> "Config":
        config_class = self.method.load().config_class
        return config_class(**{**config_class.added_fields, **self.params})

    @property
    def calibrated(self) -> bool:
        return self.params["seen_offset"] != 0

    def checked(self) -> "Recipe":
        if (setting := self.config.only_setting) not in (None, self.protocol.setting):
            raise InputError(f"{self.method.label} does not learn task by task. Give --setting {setting}.")
        if self.skip_last_task and self.protocol.setting != "static":
            raise InputError(
                f"Every task of the {self.protocol.setting} setting is scored. Leave out --skip-last-task."
            )
        return self

    def with_params(self, params: Params) -> "Recipe":
        return replace(self, params={**self.params, **params})

    def on(self, dataset: Dataset, source: Source) -> "Recipe":
        """For data that has now been read. A recipe that was made for that data goes on scoring as it did."""
        if self.data.fingerprint:
            return replace(self, data=source)
        classes = self.protocol.classes or len(dataset.attributes)
        large = int((dataset.labels < classes).sum()) * classes > MAX_WHOLE_SCORES
        return replace(self, data=source, score_rows=BLOCK_SCORES // classes if large else self.score_rows)

    def digest(self, stage: Stage, device: str) -> str:
        """The name of its run. No bundled learner reads the seen offset, so one run serves for every offset."""
        recipe = self.with_params({"seen_offset": 0.0}) if self.method.bundled else self
        return digest([recipe.identity(), stage, device])

    def identity(self) -> dict[str, Any]:
        """Without the places of files, which may move."""
        stored = {key: value for key, value in self.to_dict().items() if key not in ("format", "method_file")}
        return {**stored, "data": self.data.fingerprint}

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **self.method.to_dict(),
            "data": self.data.to_dict(),
            "protocol": asdict(self.protocol),
            "params": dict(self.params),
            "seed": self.seed,
            "threads": self.threads,
            "quick": self.quick,
            **({"score_rows": self.score_rows} if self.score_rows else {}),
            **({"skip_last_task": True} if self.skip_last_task else {}),
            **({"folds": self.folds} if self.folds > 1 else {}),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Recipe":
        """What czsl stored. `config_file` reads what people may have edited."""
        data = Source(**{key: value for key, value in stored["data"].items() if key != "synthetic"})
        run: dict[str, Any] = {key: stored[key] for key in RUN_FIELDS if key in stored}
        return cls(Method.from_dict(stored), data, Protocol(**stored["protocol"]), stored["params"], **run)


def resolve_protocol(source: Source, chosen: Mapping[str, Any]) -> Protocol:
    chosen = fields.parse_all(Protocol, chosen)
    return Protocol(**{"tasks": 1 if chosen.get("setting") == "offline" else source.default_tasks, **chosen})
