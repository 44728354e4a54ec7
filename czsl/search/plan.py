"""What a study compares: everything that must be equal for two trials' scores to be comparable."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from czsl.data.source import Source
from czsl.errors import InputError
from czsl.files import safe_name
from czsl.hashing import digest
from czsl.labels import assignments
from czsl.protocol.settings import Protocol
from czsl.search.space import Space, space_from_dict, space_to_dict


@dataclass(frozen=True)
class Plan:
    """Plain data, so that a stored study opens without its dataset, its method's code, or torch."""

    default: dict[str, Any]  # the recipe of the default configuration, from which trials differ in the space's fields
    space: Space
    space_name: str
    objective: str = "mHA"
    pareto: bool = False
    overrides: dict[str, Any] = field(default_factory=dict)  # the fixed fields that the user chose, for labels

    def __post_init__(self) -> None:
        if not self.space:
            raise InputError(
                "Nothing is left to search: every field of the space is fixed. Use `czsl train` for one configuration."
            )

    @property
    def method(self) -> str:
        return self.default["method"]

    @property
    def quick(self) -> bool:
        return self.default["quick"]

    @property
    def seed(self) -> int:
        return self.default["seed"]

    @property
    def source(self) -> Source:
        return Source.from_dict(self.default["data"])

    @property
    def protocol(self) -> Protocol:
        return Protocol(**self.default["protocol"])

    @property
    def fixed(self) -> dict[str, Any]:
        return {name: value for name, value in self.default["params"].items() if name not in self.space}

    @property
    def default_params(self) -> dict[str, Any]:
        return {name: self.default["params"][name] for name in self.space}

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "data": self.source.fingerprint,
            "protocol": self.default["protocol"],
            "space": space_to_dict(self.space),
            "fixed fields": self.fixed,
            "seed": self.seed,
            "budget": "quick" if self.quick else "full",
            "objective": [self.objective, self.pareto],
        }

    @property
    def yardstick(self) -> str:
        """Equal for studies whose scores measure the same thing, whatever their methods."""
        return digest([self.source.fingerprint, asdict(self.protocol), self.objective])

    @property
    def family(self) -> str:
        return safe_name(f"{self.source.dataset}-{self.method}")

    @property
    def id(self) -> str:
        return digest(self.identity)[:8]

    @property
    def name(self) -> str:
        return f"{self.family}-{self.id}"

    @property
    def label(self) -> str:
        """The method, and its space unless that is the usual one."""
        return self.space_name if self.space_name.startswith(self.method) else f"{self.method} {self.space_name}"

    def describe(self) -> str:
        source = self.source
        files = "" if source.synthetic else f" ({source.features}, {source.attributes})"
        extras = ", quick" * self.quick + f", seed {self.seed}" * bool(self.seed) + ", against memory" * self.pareto
        extras += f", with {assignments(self.overrides)}" * bool(self.overrides)
        return f"{self.method} on {source.label}{files}: {self.protocol.describe()}, space {self.space_name}{extras}"

    def recipe(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.default, "params": {**self.default["params"], **params}}

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "space": space_to_dict(self.space)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Plan":
        space = space_from_dict(stored["space"])
        return cls(
            stored["default"],
            space,
            stored["space_name"],
            stored["objective"],
            stored["pareto"],
            stored.get("overrides", {}),
        )
