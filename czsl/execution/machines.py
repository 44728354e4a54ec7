"""Examines a machine's cores, memory and GPUs, and decides whether trials train on the GPUs."""

import logging
import os
import shutil
import socket
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from czsl.errors import InputError
from czsl.execution.gpus import Gpus, take_gpu
from czsl.execution.resources import Resources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Machine:
    name: str
    gpus: Gpus
    device: str  # the device that a search would use
    cores: int
    memory: int  # in bytes
    shared_memory: int | None  # free bytes in /dev/shm, where Ray keeps the data that trials share
    disk: int  # free bytes
    step: str | None = None  # what went wrong in one tiny step of training

    @classmethod
    def here(cls, folder: Path | None = None, step_on: str | None = None, choose: bool = False) -> "Machine":
        """Examines this machine, and the disk that holds `folder`.

        If `step_on` is auto, cpu or cuda, one tiny step of training runs on that device. With `choose`, only the GPUs
        that a local search would take are counted. A cluster hands out all GPUs of a node, so a node does not choose.
        """
        import joblib

        gpus = take_gpu(insist=step_on == "cuda") if choose and step_on != "cpu" else Gpus.here()
        device = "cuda" if gpus.usable and step_on != "cpu" else "cpu"
        shared_memory = Path("/dev/shm")
        return cls(
            name=socket.gethostname(),
            gpus=gpus,
            device=device,
            cores=joblib.cpu_count(),
            memory=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            shared_memory=shutil.disk_usage(shared_memory).free if shared_memory.is_dir() else None,
            disk=shutil.disk_usage(folder or tempfile.gettempdir()).free,
            step=_try_step(device) if step_on else None,
        )


def choose_device(asked: Literal["auto", "cpu", "cuda"]) -> str:
    """Returns the device on which this process computes, which is cuda or cpu."""
    if asked == "cpu":
        return "cpu"
    return "cuda" if choose_gpu(Resources(device=asked)).usable else "cpu"


def choose_gpu(resources: Resources) -> Gpus:
    """Takes a GPU for this process. If no GPU is usable, a request for a GPU is refused."""
    gpus = take_gpu(insist=resources.insists_on_gpus)
    if gpus.usable:
        return gpus
    if resources.insists_on_gpus or resources.gpus_per_trial:
        raise InputError(gpus.error("This machine"))
    if gpus.listed:
        log.warning("%s", gpus.error("This machine"))
    return gpus


def gpus_are_used(resources: Resources, gpus: Sequence[tuple[str, Gpus]], declared: bool) -> bool:
    """Returns whether trials train on GPUs. `gpus` holds the name and the GPUs of each machine that offers any.

    `declared` says that the user asked for GPUs with a flag. If no machine has a real GPU, the declared GPUs are
    logical, which lets the user try out the scheduling. Any other GPU that torch cannot use is refused, because the
    trials would otherwise train on CPUs for days.
    """
    unusable = [(where, found) for where, found in gpus if not found.usable]
    if not unusable:
        return bool(gpus)
    has_real_gpu = any(found.listed or found.usable for _, found in gpus)
    if declared and resources.device != "cuda" and not has_real_gpu:
        log.warning("No real GPU was found, so the declared GPUs are logical: trials reserve them, but train on CPUs.")
        return False
    where, found = unusable[0]
    raise InputError(found.error(where))


def _try_step(device: str) -> str | None:
    """Runs one tiny step of training on the device. Returns what went wrong, or None."""
    import torch

    try:
        weights = torch.ones(8, 8, device=device, requires_grad=True)
        (weights @ weights).sum().backward()
        assert weights.grad is not None
        total = (weights - weights.grad).sum().item()
    except RuntimeError as error:
        return f"A step on {device} failed: {error}"
    if total != 64 * (1 - 16):  # each of the 64 weights is 1, and has the gradient 16
        return f"A step on {device} gave a wrong result."
    return None
