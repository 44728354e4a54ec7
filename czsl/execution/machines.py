"""What a machine offers a search, and the device that a search gets on it."""

import logging
import os
import shutil
import socket
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from czsl.errors import InputError
from czsl.execution.gpus import Gpus, select
from czsl.execution.resources import Resources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Machine:
    name: str
    gpus: Gpus
    device: str  # that a search would get
    cores: int
    memory: int  # bytes, as are the next two
    shared_memory: int | None  # free, where Ray keeps the data that trials share
    disk: int  # free
    step: str | None = None  # what went wrong in one tiny step of training

    @classmethod
    def here(cls, folder: Path | None = None, step_on: str | None = None, choose: bool = False) -> "Machine":
        """Examines this machine, and runs a tiny step. `step_on` is auto, cpu or cuda.

        With `choose`, only the GPUs that a search here would take count. A cluster hands out all of a node's.
        """
        import joblib

        gpus, shared = Gpus.here(), Path("/dev/shm")
        if choose and step_on != "cpu":
            select(gpus := gpus.chosen(step_on == "cuda"))
        device = "cuda" if gpus.usable and step_on != "cpu" else "cpu"
        return cls(
            socket.gethostname(),
            gpus,
            device,
            joblib.cpu_count(),
            os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            shutil.disk_usage(shared).free if shared.is_dir() else None,
            shutil.disk_usage(folder or tempfile.gettempdir()).free,
            _failed_step(device) if step_on else None,
        )


def gpus_are_used(resources: Resources, gpus: Sequence[tuple[str, Gpus]], declared: bool) -> bool:
    """Whether trials train on `GPUs`, which are those of each machine whose GPUs they may get.

    A GPU that the user `declared` with a flag, where there is no GPU, is logical: a way to try out the scheduling.
    Any other that torch cannot use is refused, since its trials would train on the CPU for days.
    """
    unusable = [(where, found) for where, found in gpus if not found.usable]
    if not unusable:
        return bool(gpus)
    if declared and resources.device != "cuda" and not any(found.listed or found.usable for _, found in gpus):
        log.warning("There is no GPU behind these GPUs, so they are logical: trials hold them, and train on CPUs.")
        return False
    where, found = unusable[0]
    raise InputError(found.error(where))


def _failed_step(device: str) -> str | None:
    import torch

    try:
        weights = torch.ones(8, 8, device=device, requires_grad=True)
        (weights @ weights).sum().backward()
        assert weights.grad is not None
        right = (weights - weights.grad).sum().item() == 64 * (1 - 16)
    except RuntimeError as error:
        return f"A step on {device} failed: {error}"
    return None if right else f"A step on {device} gave a wrong result."
