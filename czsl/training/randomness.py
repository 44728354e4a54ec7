"""Making a call's result depend on its recipe alone, and leaving the process as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from czsl.hashing import derive_seed
from czsl.methods.loader.generators import Draws, seeded
from czsl.training.recipe import Recipe


@contextmanager
def reproducibly(recipe: Recipe, *purpose: str | int) -> Iterator[Draws]:
    """Sets all that can change a result: the method's modules, the generators, the threads, and denormals."""
    seed = derive_seed(recipe.seed, *purpose)
    with recipe.method.running(), seeded(seed) as draws, ExitStack() as undo, torch.enable_grad():
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_flush_denormal, _flushes_denormals())
        torch.set_num_threads(recipe.threads or torch.get_num_threads())
        on_cpus = not torch.cuda.is_initialized()
        if not torch.get_deterministic_debug_mode() and torch.get_num_threads() > 1 and on_cpus:
            undo.callback(torch.set_deterministic_debug_mode, 0)
            torch.set_deterministic_debug_mode("warn")  # or threads race to add indexed rows, as in x[i]'s gradient
        torch.set_flush_denormal(True)  # weight decay breeds them, and they are many times slower
        yield draws


def _flushes_denormals() -> bool:
    return bool(torch.tensor(1e-30, dtype=torch.float32, device="cpu") * 1e-10 == 0)
