"""The classes and functions that stored state may name. A file can bring about no others, and calls none."""

import argparse
import functools
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from typing import Any

import torch

from czsl.hashing import digest
from czsl.libraries import is_library

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, torch.Size)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, defaultdict, Counter)}
_FACTORIES = (int, float, *SEQUENCES.values(), *MAPPINGS.values())  # of a defaultdict
_LIBRARY_OBJECTS = (
    torch.nn.Module,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
    torch.amp.GradScaler,
    types.SimpleNamespace,
    argparse.Namespace,
)


class Vocabulary:
    def __init__(self, owner: type, stateful: type) -> None:
        self._owner, self._bases = owner, (*_LIBRARY_OBJECTS, stateful)

    @functools.cached_property
    def _users(self) -> dict[str, Any]:
        """The classes and functions in the namespaces that the owner's code can see, by the names that are stored."""
        found, visited, pending = dict[str, Any](), dict[int, object](), deque[Any]([self._owner])
        while pending:
            value = pending.popleft()
            value = getattr(value, "__func__", value) if isinstance(value, staticmethod | classmethod) else value
            if id(value) in visited or not self._is_users(value):
                continue
            visited[id(value)] = value
            pending += vars(value).values()
            if isinstance(value, types.ModuleType):
                continue
            found.setdefault(value.__qualname__, value)
            found.setdefault(f"{value.__module__}:{value.__qualname__}", value)
            if isinstance(value, type):
                pending += [*value.__bases__, _module_of(value)]
                continue
            pending += value.__globals__.values()
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # it is empty
                    pending.append(cell.cell_contents)
        return found

    def name(self, definition: Any) -> str:
        """Returns the stored name of a class or function.

        A user's has no module, which depends on how it was loaded.
        """
        own = getattr(definition, "__qualname__", None) or getattr(definition, "__name__", None) or definition.name
        if own.endswith("<lambda>"):  # which does not tell one from another
            code = definition.__code__
            constants = [repr(each) for each in code.co_consts if not isinstance(each, types.CodeType)]
            return f"{own}#{digest([code.co_code.hex(), code.co_names, constants])}"
        if "<locals>" in own or self._users.get(own) is definition:
            return own
        return f"{getattr(definition, '__module__', None)}:{own}"

    def is_named(self, definition: Any, name: str) -> bool:
        """Whether what `__init__` has made is what a stored name means. Before format 3 a space followed a lambda's."""
        if not (hasattr(definition, "__name__") or hasattr(definition, "name")):
            return False
        return self.name(definition) == name or getattr(definition, "__qualname__", None) == name.partition(" ")[0]

    def find(self, name: str) -> Any:
        """Finds a class or function by its stored name. Returns None if it is not allowed, or not loaded."""
        module, _, own = name.rpartition(":")
        if name in self._users or not module:
            return self._users.get(name)
        found = functools.reduce(lambda home, part: getattr(home, part, None), own.split("."), sys.modules.get(module))
        if isinstance(found, type):
            allowed = issubclass(found, self._bases) or found in _FACTORIES
            return found if allowed or found.__module__.startswith(("czsl.methods.", "torch.nn.utils.")) else None
        return found if getattr(found, "__module__", None) in ("torch.nn.functional", "torch._C._nn") else None

    def knows(self, definition: Any) -> bool:
        return self.find(self.name(definition)) is definition

    def _is_users(self, value: object) -> bool:
        if not isinstance(value, type | types.FunctionType | types.ModuleType):
            return False
        name = str(value.__name__ if isinstance(value, types.ModuleType) else value.__module__)
        if (package := name.partition(".")[0]) in ("czsl", "__main__", self._owner.__module__.partition(".")[0]):
            return package != "czsl"
        if name not in sys.modules:  # it came to a worker by value
            return package not in sys.modules
        place = vars(sys.modules[name]).get("__file__") or next(iter(vars(sys.modules[name]).get("__path__", ())), "")
        return place.startswith("/") and not is_library(place)


def _module_of(kind: type) -> types.ModuleType | None:
    """Returns a class's module, unless `sys.modules` has the caller's own copy of that module under its name."""
    module = sys.modules.get(kind.__module__)
    namesake = getattr(module, kind.__name__, kind)
    return module if namesake is kind else None
