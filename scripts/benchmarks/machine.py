"""The reference for every ratio: how fast this machine multiplies matrices."""

import multiprocessing
import os
import platform
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from czsl.methods.parts.precision import cpu_has_bf16

Figures = dict[str, Any]
SIZE = 2048


def describe() -> Figures:
    return {
        "processor": f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores",
        "has bf16": cpu_has_bf16(),
        "torch": str(torch.__version__),
        "GFLOP/s, float32, one thread": multiply_rate(),
        "GFLOP/s, bf16, one thread": multiply_rate(torch.bfloat16, 512),
    }


def fastest(work: Callable[[], object], repeats: int) -> float:
    """Seconds. Other processes can only slow a run down, so the fastest is the truest."""
    work()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def multiply_rate(dtype: torch.dtype = torch.float32, size: int = SIZE) -> float:
    left, right, product = (torch.randn(size, size).to(dtype) for _ in range(3))
    return 2 * size**3 / 1e9 / fastest(lambda: torch.mm(left, right, out=product), 5)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """A fork server is small, so the child's peak memory is its own."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(function, arguments)
