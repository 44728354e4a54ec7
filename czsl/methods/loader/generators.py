"""The global random generators of Python, NumPy and torch."""

import pickle
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch

ONE_AT_A_TIME = threading.RLock()  # the generators are the whole process's, so two threads' runs must take turns


@dataclass
class Draws:
    made: bool = False  # known once the block has ended


@contextmanager
def seeded(seed: int, device: "torch.device | None" = None) -> Iterator[Draws]:
    """Seeds them all, with that of `device`, and puts them back afterwards."""
    import torch

    with ONE_AT_A_TIME, ExitStack() as undo:
        undo.callback(rewinder(device))
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would also queue a seed for the caller's GPUs
        if device and device.type == "cuda":
            torch.cuda.manual_seed(seed)
        before, draws = pickle.dumps(_states(device)), Draws()
        yield draws
        draws.made = pickle.dumps(_states(device)) != before


def rewinder(device: "torch.device | None") -> Callable[[], None]:
    """Returns a function that puts every generator back to where it is now."""
    import torch

    python, numpy, cpu, *gpu = _states(device)

    def rewind() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(torch.from_numpy(cpu))
        for state in gpu:
            torch.cuda.set_rng_state(torch.from_numpy(state))

    return rewind


def _states(device: "torch.device | None") -> list[Any]:
    import torch

    gpu = [torch.cuda.get_rng_state()] if device and device.type == "cuda" else []
    return [random.getstate(), np.random.get_state(), *(state.numpy() for state in (torch.get_rng_state(), *gpu))]
