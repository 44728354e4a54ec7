"""Why a run failed, and whose fault that is."""

from dataclasses import dataclass, field
from typing import Any, Literal

from czsl.errors import CzslError, DivergedError, MethodError, lacks_memory
from czsl.methods.loader.tracebacks import origin, users_traceback

# `unknown` is an error that a bad configuration can raise, and so can a slip in the code.
Blame = Literal["configuration", "method", "machine", "unknown"]
_NO_MEMORY, _NO_GPU_MEMORY = "Out of memory", "Out of GPU memory"
_FULL_GPU = "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED"
_RUINOUS = "device-side assert", "illegal memory access", "illegal instruction", "misaligned address"
_RUINED = "A kernel failed on the GPU"
_SLIPS = (NameError, UnboundLocalError, AttributeError, ImportError, ModuleNotFoundError, SyntaxError, MethodError)


@dataclass(frozen=True)
class Failure:
    message: str  # one line, and then any traceback
    blame: Blame
    origin: str  # equal for failures of one kind
    cause: BaseException | None = field(default=None, compare=False)  # if it happened in this process

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def excusable(self) -> bool:
        """Whether it is known to be no fault of the configuration."""
        return self.blame in ("method", "machine")

    @property
    def lacks_memory(self) -> bool:
        return self.message.startswith(_NO_MEMORY)

    @property
    def lacks_gpu_memory(self) -> bool:
        return self.message.startswith(_NO_GPU_MEMORY)

    @property
    def ruins_worker(self) -> bool:
        """Whether its process can never use the GPU again."""
        return self.message.startswith(_RUINED)

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        message, blame = _explained(error)
        return cls(message, blame, origin(error), error)

    @classmethod
    def from_text(cls, message: str) -> "Failure":
        """Makes a failure from its message, which is all that format 1 kept."""
        kind = message.partition(":")[0]
        if message.startswith(("Its worker died", _NO_GPU_MEMORY)):
            return cls(message, "machine", kind)
        return cls(message, "method" if kind in [slip.__name__ for slip in _SLIPS] else "configuration", kind)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cause": None}


def _explained(error: BaseException) -> tuple[str, Blame]:
    import torch

    said = str(error) if isinstance(error, RuntimeError) else ""
    if cause := next((words for words in _RUINOUS if words in said), None):
        advice = "An index or a label is usually out of range. With --device cpu the error names the line."
        return f"{_RUINED} ({cause}). {advice}\n{users_traceback(error)}", "unknown"
    if isinstance(error, torch.OutOfMemoryError) or any(words in said for words in _FULL_GPU):
        return f"{_NO_GPU_MEMORY}, with the whole GPU. Lower the widths or the batch size.", "machine"
    if lacks_memory(error):
        return f"{_NO_MEMORY}. Lower the widths, the buffer or the batch size, or run fewer trials at once.", "machine"
    if isinstance(error, SystemExit):
        return f"The method called sys.exit({error.code!r}).\n{users_traceback(error)}", "method"
    if isinstance(error, DivergedError):
        return str(error), "configuration"
    message = (
        str(error) if isinstance(error, CzslError) else f"{type(error).__name__}: {error}\n{users_traceback(error)}"
    )
    if isinstance(error, OSError | getattr(torch, "AcceleratorError", OSError)):
        return message, "machine"
    return message, "method" if isinstance(error, _SLIPS) else "unknown"
