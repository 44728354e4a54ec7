"""`czsl.check`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import MethodLike
from czsl.errors import InputError
from czsl.execution.gpus import Gpus, select
from czsl.execution.placement import placement
from czsl.methods.loader.method import Method
from czsl.report.tables.table import Table
from czsl.request import CheckRequest
from czsl.training.contract import Contract


@dataclass(frozen=True, repr=False)
class Check(Shown):
    """What `czsl.check` found."""

    outcomes: Mapping[str, str | None]  # what each part of the contract found wrong

    @property
    def problems(self) -> list[str]:
        """Each part of the contract that failed, with the cause."""
        return [f"{name}: {problem}" for name, problem in self.outcomes.items() if problem]

    @property
    def passed(self) -> bool:
        """Whether there is no problem."""
        return not self.problems

    def parts(self) -> list[Table | str]:
        rows = [[name, "FAILED" if problem else "passed"] for name, problem in self.outcomes.items()]
        return [Table("check", "On synthetic data:", ["check", "outcome"], rows), *self.problems]


@public_call()
def check(
    method: MethodLike,
    *,
    set: Mapping[str, Any] | None = None,
    quick: bool = False,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> Check:
    """Runs a method through the contract that the bundled ones keep, on a little synthetic data. Nothing is stored.

    Args:
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`.
        set: hyperparameters to fix, such as a small budget.
        quick: uses its reduced budget.
        device: `auto` also tries it on a GPU, or on a pretend one if there is none. `cpu` does not.

    Raises:
        InputError: if an argument is wrong. A method that fails the contract raises nothing.
    """
    request = CheckRequest.of({"set": set, "quick": quick, "device": device})
    loaded = Method.of(method)
    fixed = request.fixed.values
    gpus = Gpus.here().chosen(insist=True)
    if request.device.device == "cuda" and not gpus.usable:
        raise InputError(gpus.error("This machine"))
    outcomes = dict(Contract(loaded, fixed, request.options.quick).outcomes())
    if request.device.device != "cpu" and not outcomes["shapes"]:
        select(gpus)
        outcomes |= placement(loaded, fixed, request.options.quick, on_gpu=gpus.usable)
    return Check(outcomes)
