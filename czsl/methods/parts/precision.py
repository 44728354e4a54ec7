"""Runs a network's matrix products in bfloat16."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Precision = Literal["float32", "bf16"]
CPU_INFO = Path("/proc/cpuinfo")


def forward(network: Callable[[Tensor], Tensor], inputs: Tensor, precision: Precision) -> Tensor:
    """Runs the network at the given precision.

    With bf16, only the network's matrix products are in bfloat16: weights, losses and the walk stay in float32.
    """
    if precision == "float32":
        return network(inputs)
    with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False):
        return network(inputs).float()


def cpu_has_bf16() -> bool:
    """Whether the processor has bfloat16. Linux lists it as avx512_bf16 or amx_bf16, and on Arm as bf16."""
    return CPU_INFO.exists() and "bf16" in CPU_INFO.read_text()


def warn_if_emulated(params: Mapping[str, Any]) -> None:
    """Warns if a run asks for bfloat16, and this machine's processor would emulate it."""
    if params.get("precision") == "bf16" and not cpu_has_bf16():
        log.warning("This processor has no bf16, and emulating it can be tens of times slower. Use float32 here.")
