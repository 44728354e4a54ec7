"""Importing heavy libraries: on first use, so that `czsl --help` does not wait for torch, and without side effects."""

import atexit
import gc
import importlib
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

# Unless this is set, the process is that of a user's Python program.
FROM_CLI = ContextVar("from_cli", default=False)
_SET_BY_LIBRARIES = ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "TORCHINDUCTOR_CACHE_DIR")


@contextmanager
def environment_kept() -> Iterator[None]:
    """Takes out again the variables that libraries set as they are first imported."""
    absent = [name for name in _SET_BY_LIBRARIES if name not in os.environ]
    try:
        yield
    finally:
        for name in absent:
            os.environ.pop(name, None)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Hides every object so far from the garbage collector, which would walk a library again and again as it loads.

    It is only for czsl's own processes, before any user's code runs.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or a file that a user's method leaves open would never be flushed


def exporter(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from each module to the names that it provides, with spaces between them."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        before_users_code = FROM_CLI.get() and "torch" not in sys.modules
        with environment_kept(), quick_imports() if before_users_code else nullcontext():
            return getattr(importlib.import_module(homes[name]), name)

    return find


def import_rich() -> None:
    """Imports rich without disturbing the caller's `random` state, from which its first import draws."""
    state = random.getstate()
    importlib.import_module("rich.style")
    random.setstate(state)
