"""Imports heavy libraries only when they are first used, and undoes the side effects of those imports.

A package lists its public names with `exporter`, and Python imports the module behind a name when the name is first
read. So `czsl --help` does not wait for torch.
"""

import importlib
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# True while czsl runs as a command, and False when a user's Python program calls czsl.
FROM_CLI = ContextVar("from_cli", default=False)
_SET_BY_LIBRARIES = ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "TORCHINDUCTOR_CACHE_DIR")


@contextmanager
def environment_kept() -> Iterator[None]:
    """Removes, after the block, the environment variables that libraries set as they are first imported."""
    absent = [name for name in _SET_BY_LIBRARIES if name not in os.environ]
    try:
        yield
    finally:
        for name in absent:
            os.environ.pop(name, None)


def exporter(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """Returns a `__getattr__` for the package, which imports each public name on first use.

    `modules` maps each module to the names that it provides, separated by spaces.
    """
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        with environment_kept():
            return getattr(importlib.import_module(homes[name]), name)

    return find


def import_rich() -> None:
    """Imports rich without disturbing the caller's `random` state, from which its first import draws."""
    state = random.getstate()
    importlib.import_module("rich.style")
    random.setstate(state)
