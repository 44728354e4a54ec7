"""The classes and functions that stored state may name.

Stored state holds no code, only the names of classes and functions. A name is accepted if it belongs to the user's own
code, as far as that code can be reached from the learner's class. Some library definitions are accepted too, such as
torch's layers and optimisers. A stored file cannot name anything else, and cannot call the functions that it names.
"""

import argparse
import functools
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from typing import Any

import torch

from czsl import upgrade
from czsl.hashing import digest
from czsl.libraries import is_library

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, torch.Size)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, defaultdict, Counter)}
_FACTORIES = (int, float, *SEQUENCES.values(), *MAPPINGS.values())  # the allowed factories of a defaultdict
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
        self._owner = owner
        self._bases = (*_LIBRARY_OBJECTS, stateful)

    @functools.cached_property
    def _users(self) -> dict[str, Any]:
        """The user's classes and functions that the owner's code can reach, by their stored names.

        The search starts at the owner's class. It follows attributes, base classes, modules, globals and closures.
        """
        found: dict[str, Any] = {}
        visited: dict[int, object] = {}
        pending: deque[Any] = deque([self._owner])
        while pending:
            value = pending.popleft()
            if isinstance(value, staticmethod | classmethod):
                value = getattr(value, "__func__", value)
            if id(value) in visited or not self._is_user_code(value):
                continue
            visited[id(value)] = value
            pending.extend(vars(value).values())
            if isinstance(value, types.ModuleType):
                continue
            found.setdefault(value.__qualname__, value)
            found.setdefault(f"{value.__module__}:{value.__qualname__}", value)
            if isinstance(value, type):
                pending.extend(value.__bases__)
                pending.append(_module_of(value))
                continue
            pending.extend(value.__globals__.values())
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # the cell is empty
                    pending.append(cell.cell_contents)
        return found

    def name(self, definition: Any) -> str:
        """Returns the stored name of a class or function.

        The name of a user's definition leaves out the module, because the module's name depends on how it was loaded.
        """
        own_name = getattr(definition, "__qualname__", None) or getattr(definition, "__name__", None) or definition.name
        if own_name.endswith("<lambda>"):  # Lambdas share this name, so a digest of the code tells them apart.
            code = definition.__code__
            constants = [repr(constant) for constant in code.co_consts if not isinstance(constant, types.CodeType)]
            code_digest = digest([code.co_code.hex(), code.co_names, constants])
            return f"{own_name}#{code_digest}"
        if "<locals>" in own_name or self._users.get(own_name) is definition:
            return own_name
        module_name = getattr(definition, "__module__", None)
        return f"{module_name}:{own_name}"

    def is_named(self, definition: Any, name: str) -> bool:
        """Whether the stored `name` refers to `definition`, which the new learner's `__init__` has made."""
        if not (hasattr(definition, "__name__") or hasattr(definition, "name")):
            return False
        return self.name(definition) == name or upgrade.is_name_of_lambda(name, definition)

    def find(self, name: str) -> Any:
        """Finds a class or function by its stored name. Returns None if it is not allowed, or not loaded."""
        module_name, _, own_name = name.rpartition(":")
        if name in self._users or not module_name:
            return self._users.get(name)
        found: Any = sys.modules.get(module_name)
        for part in own_name.split("."):
            found = getattr(found, part, None)
        if isinstance(found, type):
            allowed = (
                issubclass(found, self._bases)
                or found in _FACTORIES
                or found.__module__.startswith(("czsl.methods.", "torch.nn.utils."))
            )
        else:
            allowed = getattr(found, "__module__", None) in ("torch.nn.functional", "torch._C._nn")
        return found if allowed else None

    def knows(self, definition: Any) -> bool:
        """Whether `definition` can be found again from its stored name."""
        return self.find(self.name(definition)) is definition

    def _is_user_code(self, value: object) -> bool:
        """Whether `value` is a class, function or module of the user, and not of czsl or of a library."""
        if not isinstance(value, type | types.FunctionType | types.ModuleType):
            return False
        module_name = str(value.__name__ if isinstance(value, types.ModuleType) else value.__module__)
        package = module_name.partition(".")[0]
        owner_package = self._owner.__module__.partition(".")[0]
        if package == "czsl":
            return False
        if package in ("__main__", owner_package):
            return True
        if module_name not in sys.modules:  # the code was sent to this worker by value, and was not imported
            return package not in sys.modules
        namespace = vars(sys.modules[module_name])
        location = namespace.get("__file__")
        if not location:  # a namespace package has folders, but no file
            folders = namespace.get("__path__", ())
            location = next(iter(folders), "")
        return location.startswith("/") and not is_library(location)


def _module_of(kind: type) -> types.ModuleType | None:
    """Returns a class's module.

    Returns None if the module in `sys.modules` defines another class of the same name. That module is the caller's own
    copy, and the class does not come from it.
    """
    module = sys.modules.get(kind.__module__)
    namesake = getattr(module, kind.__name__, kind)
    return module if namesake is kind else None
