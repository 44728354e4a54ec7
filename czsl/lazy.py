"""Public names that are imported on first use, so that `czsl --help` does not wait for torch."""

import importlib
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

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


def exporter(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from each module to the names that it provides, with spaces between them."""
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
