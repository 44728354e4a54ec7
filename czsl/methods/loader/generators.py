"""Seeds the global random generators of Python, NumPy and torch, and restores them afterwards.

A method draws from the global generators. czsl seeds them before each call of the method, and puts the caller's states
back after the call. Comparing the states before and after the call shows whether the method drew any number.
"""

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

# All threads of a process share the generators, so the runs of two threads must take turns.
ONE_AT_A_TIME = threading.RLock()


@dataclass
class Draws:
    made: bool = False  # whether a `seeded` block drew any number; set when the block ends


@contextmanager
def seeded(seed: int, device: "torch.device | None" = None) -> Iterator[Draws]:
    """Seeds every global generator, including the generator of `device`. Restores their states afterwards."""
    import torch

    with ONE_AT_A_TIME, ExitStack() as undo:
        undo.callback(rewinder(device))
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would also queue a seed for the caller's GPUs
        if device and device.type == "cuda":
            torch.cuda.manual_seed(seed)
        before = pickle.dumps(_states(device))
        draws = Draws()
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

    states = [random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()]
    if device and device.type == "cuda":
        states.append(torch.cuda.get_rng_state().numpy())
    return states
