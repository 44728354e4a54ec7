"""`czsl.check`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import Keywords
from czsl.methods.core.method import Method
from czsl.report.table import Table
from czsl.training.contract import Contract


@dataclass(frozen=True, repr=False)
class Check(Shown):
    outcomes: Mapping[str, str | None]  # what each part of the contract found wrong

    @property
    def problems(self) -> list[str]:
        return [f"{name}: {problem}" for name, problem in self.outcomes.items() if problem]

    @property
    def passed(self) -> bool:
        return not self.problems

    def parts(self) -> list[Table | str]:
        rows = [[name, "FAILED" if problem else "passed"] for name, problem in self.outcomes.items()]
        return [Table("check", "On synthetic data:", ["check", "outcome"], rows), *self.problems]


@public_call()
def check(method: Any, *, set: Mapping[str, Any] | None = None, quick: bool = False) -> Check:
    """Runs a method through the contract that the bundled ones keep, on a little synthetic data. Nothing is stored.

    Args:
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`.
        set: fields of its config, such as a small budget.
        quick: uses its reduced budget.

    Raises:
        InputError: if an argument is wrong. A method that fails the contract raises nothing.
    """
    return Check(dict(Contract(Method.of(method), Keywords({"set": set}).fixed(), quick).outcomes()))
