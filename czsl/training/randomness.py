"""Makes the result of a method's call depend on the recipe alone.

The random generators, the number of threads and the floating-point modes all belong to the whole process, and each can
change a score. `reproducibly` sets them before a call, and restores the caller's settings after the call.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from czsl.hashing import derive_seed
from czsl.methods.loader.generators import Draws, seeded
from czsl.training.recipe import Recipe


@contextmanager
def reproducibly(recipe: Recipe, device: torch.device, *purpose: str | int) -> Iterator[Draws]:
    """Wraps one call of the method. The seed is derived from the recipe's seed and `purpose`, such as `"learn", 2`."""
    seed = derive_seed(recipe.seed, *purpose)
    with recipe.method.running(), seeded(seed, device) as draws, ExitStack() as undo, torch.enable_grad():
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_flush_denormal, _flushes_denormals())
        undo.enter_context(_full_precision())
        torch.set_num_threads(recipe.threads or torch.get_num_threads())
        if not torch.get_deterministic_debug_mode() and torch.get_num_threads() > 1 and device.type == "cpu":
            undo.callback(torch.set_deterministic_debug_mode, 0)
            # Otherwise threads add indexed rows in a varying order, as in the gradient of x[i].
            torch.set_deterministic_debug_mode("warn")
        torch.set_flush_denormal(True)  # weight decay makes denormal numbers, which are many times slower
        yield draws


@contextmanager
def _full_precision() -> Iterator[None]:
    """Computes float32 products in full precision. Otherwise one method's setting would affect all methods."""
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
