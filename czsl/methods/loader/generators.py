"""The global random generators of Python, NumPy and torch."""

import pickle
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

ONE_AT_A_TIME = threading.RLock()  # the generators are the whole process's, so two threads' runs must take turns


@dataclass
class Draws:
    made: bool = False  # known once the block has ended


@contextmanager
def seeded(seed: int) -> Iterator[Draws]:
    """Seeds them all, and puts them back afterwards."""
    import torch

    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with ONE_AT_A_TIME, ExitStack() as undo, torch.random.fork_rng(gpus):
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would also queue a seed for the caller's GPUs
        if gpus:
            torch.cuda.manual_seed_all(seed)
        before, draws = _states(gpus), Draws()
        yield draws
        draws.made = _states(gpus) != before


def _states(gpus: Sequence[int]) -> list[object]:
    import torch

    states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]
    return [random.getstate(), pickle.dumps(np.random.get_state()), *(state.numpy().tobytes() for state in states)]
