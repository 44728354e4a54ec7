"""The classes and functions that stored state may name. A file can bring about no others, and calls none."""

import functools
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import torch

from czsl.hashing import digest
from czsl.methods.core.sources import function_text

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, torch.Size)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, defaultdict, Counter)}
_FACTORIES = (int, float, *SEQUENCES.values(), *MAPPINGS.values())  # of a defaultdict
_LIBRARY_OBJECTS = (
    torch.nn.Module,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
    torch.amp.GradScaler,
    types.SimpleNamespace,
)


class Vocabulary:
    def __init__(self, owner: type, stateful: type) -> None:
        self._owner, self._bases = owner, (*_LIBRARY_OBJECTS, stateful)

    @functools.cached_property
    def _users(self) -> dict[str, Any]:
        from czsl.methods.core.fingerprint import Reach

        return Reach(self._owner).definitions

    def name(self, definition: Any) -> str:
        """A user's own goes without its module, whose name depends on how the method was loaded."""
        own = getattr(definition, "__qualname__", None) or getattr(definition, "__name__", None) or definition.name
        if own.endswith("<lambda>"):  # which does not tell one from another
            return f"{own} {digest(function_text(definition.__code__))}"
        if "<locals>" in own or self._users.get(own) is definition:
            return own
        return f"{getattr(definition, '__module__', None)}:{own}"

    def find(self, name: str) -> Any:
        """None if it is not allowed, or not loaded."""
        module, _, own = name.rpartition(":")
        if not module:
            return self._users.get(own)
        found = functools.reduce(lambda home, part: getattr(home, part, None), own.split("."), sys.modules.get(module))
        if isinstance(found, type):
            allowed = issubclass(found, self._bases) or found in _FACTORIES
            return found if allowed or found.__module__.startswith("czsl.methods.") else None
        return found if getattr(found, "__module__", None) in ("torch.nn.functional", "torch._C._nn") else None

    def knows(self, definition: Any) -> bool:
        return self.find(self.name(definition)) is definition
