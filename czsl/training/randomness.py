"""Making a call's result depend on its recipe alone, and leaving the process as it was."""

import pickle
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from czsl.hashing import derive_seed
from czsl.training.recipe import Recipe

ONE_AT_A_TIME = threading.RLock()  # the generators are the whole process's, so two threads' runs must take turns


@dataclass
class Draws:
    made: bool = False  # known once the block has ended


@contextmanager
def reproducibly(recipe: Recipe, *purpose: str | int) -> Iterator[Draws]:
    """Sets all that can change a result: the global generators, the threads, and the treatment of denormals."""
    seed = derive_seed(recipe.seed, *purpose)
    cards = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with ONE_AT_A_TIME, ExitStack() as undo, torch.random.fork_rng(cards), torch.enable_grad():
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_flush_denormal, _flushes_denormals())
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        torch.set_num_threads(recipe.threads or torch.get_num_threads())
        if not torch.get_deterministic_debug_mode() and torch.get_num_threads() > 1 and not cards:
            undo.callback(torch.set_deterministic_debug_mode, 0)
            torch.set_deterministic_debug_mode(
                "warn"
            )  # or threads race to add indexed rows, as in the gradient of x[i]
        torch.set_flush_denormal(True)  # weight decay breeds them, and they are many times slower
        before, draws = _states(cards), Draws()
        yield draws
        draws.made = _states(cards) != before


def _states(cards: Sequence[int]) -> list[object]:
    states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, cards)]
    return [random.getstate(), pickle.dumps(np.random.get_state()), *(state.numpy().tobytes() for state in states)]


def _flushes_denormals() -> bool:
    return bool(torch.tensor(1e-30, dtype=torch.float32, device="cpu") * 1e-10 == 0)
