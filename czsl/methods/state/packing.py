"""From live objects to nodes: dicts of tensors and plain values. An object that is met twice has one node."""

import enum
import functools
import io
import logging
import random
import types
import weakref
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from czsl.methods.state.vocabulary import MAPPINGS, SEQUENCES, Vocabulary

Node = dict[str, Any]
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, logging.Logger, np.ufunc)


class Packer:
    def __init__(self, owner: type, given: Mapping[str, object], stateful: type) -> None:
        self._vocabulary = Vocabulary(owner, stateful)
        # The objects are held, so that their ids are not used again.
        self._nodes = {id(value): (value, {"kind": "given", "name": name}) for name, value in given.items()}
        self._lost: dict[str, str] = {}
        self._arrays: list[tuple[str, np.ndarray, bool]] = []  # each with its path, and whether it is a tensor's

    @staticmethod
    def is_lost(node: object) -> bool:
        return isinstance(node, dict) and node["kind"] == "lost"

    def problems(self) -> dict[str, str]:
        """Why each attribute that could not be kept was not."""
        return self._lost | self._shared_memory()

    def attributes(self, owner: object, path: str = "") -> dict[str, Any]:
        left_out = getattr(type(owner), "transient", ())
        if isinstance(owner, torch.optim.Optimizer):
            left_out = ("step",)  # a scheduler wraps it, only to warn of calls in the wrong order
        elif isinstance(owner, torch.nn.Module):  # torch's own, for its state_dict, which is not used here
            left_out = (*left_out, *(name for name in vars(owner) if "state_dict" in name and name.endswith("_hooks")))
        return {
            name: self.pack(value, f"{path}.{name}".lstrip("."))
            for name, value in vars(owner).items()
            if name not in left_out
        }

    def pack(self, value: Any, path: str) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) not in self._nodes:
            node: Node = {}
            self._nodes[id(value)] = value, node  # first, since it may hold itself
            node |= self._number(value, path) or self._container(value, path) or self._generator(value, path)
            node |= node or self._code(value, path) or self._object(value, path) or self._lose(value, path)
        return self._nodes[id(value)][1]

    def _number(self, value: Any, path: str) -> Node:
        if type(value) in (Tensor, torch.nn.Parameter):
            if value.device.type == "cpu" and value.layout == torch.strided and value.dtype != torch.bfloat16:
                self._arrays.append((path, value.numpy(force=True), True))
            trained = value.is_leaf and value.requires_grad
            gradient = self.pack(value.grad, path) if trained else None
            kind = "tensor" if type(value) is Tensor else "parameter"
            return {"kind": kind, "data": value.detach(), "trained": trained, "gradient": gradient}
        if type(value) is np.ndarray and value.dtype == object:
            return {"kind": "objects", "shape": list(value.shape), "items": self.pack(list(value.flat), path)}
        if (type(value) is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            if isinstance(value, np.ndarray):
                self._arrays.append((path, value, False))
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"kind": kind, "data": torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)}
        if type(value) in (bytes, bytearray):
            return {"kind": type(value).__name__, "hex": value.hex()}
        if type(value) is complex:
            return {"kind": "complex", "parts": [value.real, value.imag]}
        if type(value) in (range, slice):
            return {"kind": type(value).__name__, "parts": self.pack([value.start, value.stop, value.step], path)}
        for kind, cls in (
            ("device", torch.device),
            ("dtype", torch.dtype),
            ("numpy dtype", np.dtype),
            ("path", PurePath),
        ):
            if isinstance(value, cls):
                return {"kind": kind, "text": str(value)}
        return {}

    def _container(self, value: Any, path: str) -> Node:
        kind = type(value)
        if kind in SEQUENCES.values():
            items = [self.pack(item, path) for item in value]
            return {"kind": kind.__name__, "items": items, "most": getattr(value, "maxlen", None)}
        if kind in MAPPINGS.values():
            pairs = [[self.pack(key, path), self.pack(item, path)] for key, item in value.items()]
            factory = self.pack(getattr(value, "default_factory", None), path)
            return {"kind": kind.__name__, "pairs": pairs, "factory": factory}
        if isinstance(value, tuple) and hasattr(value, "_fields") and self._vocabulary.knows(kind):
            return {"kind": "named tuple", "class": self._vocabulary.name(kind), "items": self.pack(list(value), path)}
        if kind is weakref.ref and value() is not None:
            return {"kind": "weak", "target": self.pack(value(), path)}
        return {}

    def _generator(self, value: Any, path: str) -> Node:
        if type(value) is torch.Generator:
            return {"kind": "torch generator", "device": self.pack(value.device, path), "state": value.get_state()}
        if type(value) is np.random.Generator:
            return {"kind": "numpy generator", "state": self.pack(value.bit_generator.state, path)}
        if type(value) is np.random.RandomState:
            return {"kind": "numpy random state", "state": self.pack(value.get_state(), path)}
        if type(value) is random.Random:
            return {"kind": "python generator", "state": self.pack(value.getstate(), path)}
        return {}

    def _code(self, value: Any, path: str) -> Node:
        """Packs a class or a function by its name.

        No code is stored: it is found by name, or where `__init__` puts it.
        """
        if isinstance(value, types.MethodType):
            return {"kind": "method", "owner": self.pack(value.__self__, path), "name": value.__name__}
        if type(value) is functools.partial:
            return {"kind": "partial", "parts": self.pack([value.func, value.args, value.keywords], path)}
        if isinstance(value, enum.Enum) and self._vocabulary.knows(type(value)):
            return {"kind": "member", "class": self._vocabulary.name(type(value)), "name": value.name}
        bound_to = getattr(value, "__self__", None)  # as `self.items.append` is
        if not isinstance(value, _CODE) or not (bound_to is None or isinstance(bound_to, types.ModuleType)):
            return {}
        name, cells = self._vocabulary.name(value), []
        if "<locals>" in name and not self._vocabulary.knows(value):
            if "__init__" not in name:
                return {}
            cells = [self.pack(cell.cell_contents, path) for cell in getattr(value, "__closure__", None) or ()]
        return {"kind": "code", "name": name, "cells": cells}

    def _object(self, value: Any, path: str) -> Node:
        kind = type(value)
        hidden_state = isinstance(value, list | dict | set | tuple | Tensor | np.ndarray) or any(
            vars(base).get("__slots__") for base in kind.__mro__
        )
        made_by_torch = kind.__module__ == "torch.nn.utils.parametrize"  # it is found again where `__init__` puts it
        if hidden_state or not hasattr(value, "__dict__") or not (made_by_torch or self._vocabulary.knows(kind)):
            return {}
        if kind is not types.SimpleNamespace and kind.__new__ is not object.__new__:
            return {}
        return {"kind": "object", "class": self._vocabulary.name(kind), "attributes": self.attributes(value, path)}

    def _lose(self, value: object, path: str) -> Node:
        self._lost[path] = f"a {type(value).__module__}.{type(value).__qualname__}".replace("builtins.", "")
        return {"kind": "lost"}

    def _shared_memory(self) -> dict[str, str]:
        """Tensors that share memory come back sharing it. Arrays do not, so a change to one would miss the other."""
        found: dict[str, str] = {}
        reaching: list[tuple[int, str, np.ndarray, bool]] = []
        bounded = [(*np.lib.array_utils.byte_bounds(entry[1]), *entry) for entry in self._arrays if entry[1].size]
        for start, end, path, array, of_tensor in sorted(bounded, key=lambda entry: entry[0]):
            reaching = [entry for entry in reaching if entry[0] > start][-8:]
            for _, other_path, other, other_of_tensor in reaching:
                if not (of_tensor and other_of_tensor) and np.shares_memory(array, other):
                    found[path] = f"it shares memory with {other_path}, and needs to be a copy"
            reaching.append((end, path, array, of_tensor))
        return found
