"""Why a run failed, and whose fault that is.

A `Failure` has a message for the user, and fields for the code. `blame` says whether the failure counts against the
trial's configuration. `kind` marks the few failures that an executor reacts to, for example by running the job again
with a larger share of the GPU.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from czsl.errors import CzslError, DivergedError, MethodError, lacks_memory
from czsl.methods.loader.tracebacks import origin, users_traceback

# `unknown` is an error that a bad configuration can raise, and so can a slip in the code.
Blame = Literal["configuration", "method", "machine", "unknown"]
Kind = Literal["out of memory", "out of GPU memory", "failed kernel", "other"]

# torch has no error types for these failures of CUDA, so they can be recognised only by these words.
_FULL_GPU = ("CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED")
_FAILED_KERNEL = ("device-side assert", "illegal memory access", "illegal instruction", "misaligned address")
# Errors that show a mistake in the method's code, whatever the configuration.
_SLIPS = (NameError, UnboundLocalError, AttributeError, ImportError, ModuleNotFoundError, SyntaxError, MethodError)


@dataclass(frozen=True)
class Failure:
    message: str  # one line, and then any traceback. Until it is stored, it marks the options that it names.
    blame: Blame
    origin: str  # equal for failures that have the same source
    cause: BaseException | None = field(default=None, compare=False)  # the error, if it happened in this process
    kind: Kind = "other"  # not stored, since only the executor of a running job needs it

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def excusable(self) -> bool:
        """Whether the failure is known to be no fault of the configuration."""
        return self.blame in ("method", "machine")

    @property
    def lacks_memory(self) -> bool:
        return self.kind == "out of memory"

    @property
    def lacks_gpu_memory(self) -> bool:
        return self.kind == "out of GPU memory"

    @property
    def ruins_worker(self) -> bool:
        """Whether the process in which the run failed can never use the GPU again."""
        return self.kind == "failed kernel"

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        kind = _kind_of(error)
        return cls(
            message=_message(error, kind), blame=_blame(error, kind), origin=origin(error), cause=error, kind=kind
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cause": None}  # an error may hold objects that cannot be pickled


def _kind_of(error: BaseException) -> Kind:
    import torch

    text = str(error) if isinstance(error, RuntimeError) else ""
    if any(words in text for words in _FAILED_KERNEL):
        return "failed kernel"
    if isinstance(error, torch.OutOfMemoryError) or any(words in text for words in _FULL_GPU):
        return "out of GPU memory"
    if lacks_memory(error):
        return "out of memory"
    return "other"


def _message(error: BaseException, kind: Kind) -> str:
    if kind == "failed kernel":
        cause = next(words for words in _FAILED_KERNEL if words in str(error))
        advice = "An index or a label is usually out of range. With `--device cpu` the error names the line."
        return f"A kernel failed on the GPU ({cause}). {advice}\n{users_traceback(error)}"
    if kind == "out of GPU memory":
        return "Out of GPU memory, with the whole GPU. Lower the widths or the batch size."
    if kind == "out of memory":
        return "Out of memory. Lower the widths, the buffer or the batch size, or run fewer trials at once."
    if isinstance(error, SystemExit):
        return f"The method called sys.exit({error.code!r}).\n{users_traceback(error)}"
    if isinstance(error, CzslError):
        return error.marked
    return f"{type(error).__name__}: {error}\n{users_traceback(error)}"


def _blame(error: BaseException, kind: Kind) -> Blame:
    import torch

    if kind == "failed kernel":
        return "unknown"
    if kind in ("out of memory", "out of GPU memory"):
        return "machine"
    if isinstance(error, SystemExit):
        return "method"
    if isinstance(error, DivergedError):
        return "configuration"
    if isinstance(error, OSError | getattr(torch, "AcceleratorError", OSError)):  # an older torch lacks this type
        return "machine"
    if isinstance(error, _SLIPS):
        return "method"
    return "unknown"
