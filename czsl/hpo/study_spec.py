"""What a study compares: everything that must be equal for two trials' scores to be comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from czsl import upgrade
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.files import safe_name
from czsl.hashing import digest
from czsl.hpo.space import Space, active, nearest, space_from_dict, space_to_dict
from czsl.labels import assignments
from czsl.methods.loader.method import Method
from czsl.protocol.metrics import NEED_THE_LAST_TASK
from czsl.protocol.settings import TUNED_ON, Protocol
from czsl.training.recipe import Params, Recipe


@dataclass(frozen=True)
class StudySpec:
    default: Recipe  # a trial differs from this recipe only in the space's hyperparameters
    space: Space
    space_name: str
    objective: str = "mHA"
    pareto: bool = False
    overrides: Params = field(default_factory=dict)  # the fixed fields that the user chose, for labels
    pruner: str | None = None  # set for a comparison's repeat, because all its trials must face the same pruner

    def __post_init__(self) -> None:
        if not self.space:
            raise InputError(
                "Nothing is left to search, since all of the space is fixed. Use `czsl train` for one configuration."
            )
        if self.default.skip_last_task and self.objective in NEED_THE_LAST_TASK:
            raise InputError(f"{self.objective} depends on the last task, so it cannot go with `--skip-last-task`.")

    @property
    def method(self) -> Method:
        return self.default.method

    @property
    def quick(self) -> bool:
        return self.default.quick

    @property
    def seed(self) -> int:
        return self.default.seed

    @property
    def source(self) -> Source:
        return self.default.data

    @property
    def protocol(self) -> Protocol:
        return self.default.protocol

    @property
    def directions(self) -> list[Literal["maximize", "minimize"]]:
        return ["maximize", "minimize"] if self.pareto else ["maximize"]

    @property
    def fixed(self) -> Params:
        return {name: value for name, value in self.default.params.items() if name not in self.space}

    @property
    def defaults(self) -> Params:
        params = {**self.method.added_fields, **self.default.params}
        return {name: params[name] for name in self.space}

    @property
    def default_params(self) -> Params:
        """The parameters of the trial that is the default configuration."""
        return active(self.space, self.defaults)

    @property
    def first_params(self) -> Params:
        """The parameters of the first trial: the default, or the nearest point if the default is outside the space."""
        return nearest(self.space, self.defaults)

    @property
    def identity(self) -> dict[str, Any]:
        """What two searches must share to be one study. A run option enters only if it is not at its default."""
        identity: dict[str, Any] = {
            "method": self.method.name,
            "data": self.source.identity,
            "protocol": self.protocol.to_dict(),
            "space": space_to_dict(self.space),
            "fixed fields": self.fixed,
            "seed": self.seed,
            "budget": "quick" if self.quick else "full",
            "objective": [self.objective, self.pareto],
        }
        if self.pruner:
            identity["pruner"] = self.pruner
        identity.update(self.method.version)
        for name, value in self.default.changed_options().items():
            if name not in ("seed", "quick"):  # these two options are already there, as "seed" and "budget"
                identity[name] = value
        return identity

    def with_method(self, method: Method) -> "StudySpec":
        return replace(self, default=self.default.with_method(method))

    def with_source(self, source: Source) -> "StudySpec":
        """Returns the spec on data that has been read, and so has its folder and its fingerprint."""
        return replace(self, default=replace(self.default, data=source).checked())

    def as_repeat(self, recipe: Recipe) -> "StudySpec":
        """Returns the search of a comparison's repeat, with the seed and the validation images of `recipe`."""
        protocol = replace(self.protocol, validation_seed=recipe.protocol.validation_seed)
        return replace(self, default=replace(self.default, seed=recipe.seed, protocol=protocol))

    def differences(self, other: "StudySpec") -> list[str]:
        """Names the parts of the identity in which the two specs differ."""
        ours = self.identity
        theirs = other.identity
        return [part for part in {**ours, **theirs} if ours.get(part) != theirs.get(part)]

    @property
    def comparability_key(self) -> str:
        """A key that is equal for studies whose scores measure the same thing, whatever their methods."""
        parts: list[Any] = [self.source.identity, self.protocol.shared_by_repeats().to_dict(), self.objective]
        if self.default.folds > 1:
            parts.append(self.default.folds)
        return digest(parts)

    @property
    def family(self) -> str:
        return safe_name(f"{self.source.dataset}-{self.method.label}")

    @property
    def folder_name(self) -> str:
        """The folder's name for a new study."""
        return f"{self.family}-{digest(self.identity)[:8]}"

    @property
    def label(self) -> str:
        """The method's label and the space's name. The label is left out if the space's name starts with the label."""
        method = self.method.label
        return self.space_name if self.space_name.startswith(method) else f"{method} {self.space_name}"

    def describe(self) -> str:
        protocol = self.protocol
        return self._described(f"{protocol.describe()}, tuned on {TUNED_ON[protocol.select_on]}")

    @property
    def tag(self) -> str:
        """The description that JSON holds. See `Protocol.tag`."""
        return self._described(self.protocol.tag)

    def _described(self, protocol: str) -> str:
        source = self.source
        method = self.method
        version = "".join(f" ({kind} {value})" for kind, value in method.version.items())
        files = "" if source.synthetic else f" ({source.features}, {source.attributes})"
        details = [protocol, f"space {self.space_name}", *self.default.option_marks()]
        if self.seed:
            details.append(f"seed {self.seed}")
        if self.pareto:
            details.append("against memory")
        if self.overrides:
            details.append(f"with {assignments(self.overrides)}")
        return f"{method.label}{version} on {source.label}{files}: {', '.join(details)}"

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "default": self.default.to_dict(), "space": space_to_dict(self.space)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "StudySpec":
        stored = upgrade.study_spec(stored)
        return cls(
            default=Recipe.from_dict(stored["default"]),
            space=space_from_dict(stored["space"]),
            space_name=stored["space_name"],
            objective=stored["objective"],
            pareto=stored["pareto"],
            overrides=stored["overrides"],
            pruner=stored["pruner"],
        )
