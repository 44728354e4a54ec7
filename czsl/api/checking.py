"""`czsl.check`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from czsl.api.arguments import for_caller
from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import MethodLike
from czsl.errors import InputError
from czsl.execution.gpus import take_gpu
from czsl.execution.placement import placement
from czsl.methods.loader.method import Method
from czsl.report.tables.table import Table
from czsl.request import CheckRequest
from czsl.training.contract import Contract


@dataclass(frozen=True, repr=False)
class Check(Shown):
    """The result of `czsl.check`, which says whether a method behaves as czsl requires.

    Example:
        >>> result = czsl.check("eszsl", device="cpu")
        >>> result.problems
        []
    """

    outcomes: Mapping[str, str | None]  # the problem that each check found, or None if the check passed

    @property
    def problems(self) -> list[str]:
        """The name of each check that failed, with the cause."""
        return [f"{name}: {problem}" for name, problem in self.outcomes.items() if problem]

    @property
    def passed(self) -> bool:
        """Whether the method passed every check."""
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
    """Checks on a small synthetic dataset that a method behaves as czsl requires. Nothing is stored.

    For example, the scores must have the right shape, and two runs with the same seed must give the same scores.

    Args:
        method: a bundled method's name, a `Learner` class, `path/to/file.py:Class` or `package.module:Class`.
        set: the hyperparameters to fix, such as a small number of epochs.
        quick: whether to use the method's reduced training budget.
        device: with `auto`, the method also runs on a GPU. If the machine has no GPU, czsl simulates one. `cuda`
            requires a real GPU, and `cpu` skips the GPU check.

    Returns:
        A `Check`, which lists the problems.

    Raises:
        InputError: if an argument is wrong. A method that fails a check raises no error.

    Example:
        >>> czsl.check("eszsl", device="cpu").passed
        True
    """
    request = CheckRequest.of({"set": set, "quick": quick, "device": device})
    loaded = Method.of(method)
    fixed = request.fixed.values
    gpus = None if request.device.device == "cpu" else take_gpu(insist=True)
    if gpus and not gpus.usable and request.device.device == "cuda":
        raise InputError(gpus.error("This machine"))
    outcomes = dict(Contract(loaded, fixed, request.options.quick).outcomes())
    if gpus and not outcomes["shapes"]:
        outcomes |= placement(loaded, fixed, request.options.quick, on_gpu=gpus.usable)
    return Check({name: problem and for_caller(problem) for name, problem in outcomes.items()})
