"""Making a call's result depend on its recipe alone, and leaving the process as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from czsl.hashing import derive_seed
from czsl.methods.loader.generators import Draws, seeded
from czsl.training.recipe import Recipe


@contextmanager
def reproducibly(recipe: Recipe, device: torch.device, *purpose: str | int) -> Iterator[Draws]:
    """Sets all that can change a result: the method's modules, the generators, the threads, and the arithmetic."""
    seed = derive_seed(recipe.seed, *purpose)
    with recipe.method.running(), seeded(seed, device) as draws, ExitStack() as undo, torch.enable_grad():
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_flush_denormal, _flushes_denormals())
        undo.enter_context(_full_precision())
        torch.set_num_threads(recipe.threads or torch.get_num_threads())
        if not torch.get_deterministic_debug_mode() and torch.get_num_threads() > 1 and device.type == "cpu":
            undo.callback(torch.set_deterministic_debug_mode, 0)
            torch.set_deterministic_debug_mode("warn")  # or threads race to add indexed rows, as in x[i]'s gradient
        torch.set_flush_denormal(True)  # weight decay breeds them, and they are many times slower
        yield draws


@contextmanager
def _full_precision() -> Iterator[None]:
    """The precision of float32 products is the whole process's, so one user's file would change every method's."""
    backends = [each for each in (getattr(torch.backends.mkldnn, "matmul", None), torch.backends.cuda.matmul) if each]
    own = [(each, each.fp32_precision) for each in backends if hasattr(each, "fp32_precision")]  # from torch 2.9
    before = "highest"
    with suppress(RuntimeError):  # it cannot be read once a backend has been given its own
        before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
        for backend, precision in own:
            backend.fp32_precision = precision


def _flushes_denormals() -> bool:
    return bool(torch.tensor(1e-30, dtype=torch.float32, device="cpu") * 1e-10 == 0)
