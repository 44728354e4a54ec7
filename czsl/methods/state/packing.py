"""Packs live objects into nodes, which are dicts of tensors and plain values.

None, booleans, integers, floats and strings are stored as they are. Every other value becomes a node, whose "kind" says
how to rebuild it. For example, `(1, 2)` becomes `{"kind": "tuple", "items": [1, 2], "most": None}`. An object that is
met twice has one node, so it is still one object after unpacking. A value that cannot be stored becomes a node of kind
"lost", and `Packer.problems` reports it. An object that belongs to the run is "given": only its name is stored.

A `path`, such as "buffer.labels", names the attribute that is being packed, for those reports.
"""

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
_STORED_AS_TEXT = {"device": torch.device, "dtype": torch.dtype, "numpy dtype": np.dtype, "path": PurePath}


class Packer:
    def __init__(self, owner: type, given: Mapping[str, object], stateful: type) -> None:
        self._vocabulary = Vocabulary(owner, stateful)
        # Each object and its node, by the object's id. The object is kept alive, so that Python cannot reuse the id.
        self._nodes = {id(value): (value, {"kind": "given", "name": name}) for name, value in given.items()}
        self._lost: dict[str, str] = {}
        # Each entry has a path, an array, and whether the array is a view of a tensor.
        self._arrays: list[tuple[str, np.ndarray, bool]] = []

    @staticmethod
    def is_lost(node: object) -> bool:
        return isinstance(node, dict) and node["kind"] == "lost"

    def problems(self) -> dict[str, str]:
        """Maps the path of each attribute that could not be kept to the reason."""
        return self._lost | self._shared_memory_problems()

    def attributes(self, owner: object, path: str = "") -> dict[str, Any]:
        """Packs the attributes of `owner`, except those that its class lists as `transient`."""
        left_out = getattr(type(owner), "transient", ())
        if isinstance(owner, torch.optim.Optimizer):
            left_out = ("step",)  # a scheduler wraps `step`, but only to warn of calls in the wrong order
        elif isinstance(owner, torch.nn.Module):
            # torch keeps these hooks for the module's `state_dict`, which is not used here.
            hooks = [name for name in vars(owner) if "state_dict" in name and name.endswith("_hooks")]
            left_out = (*left_out, *hooks)
        nodes = {}
        for name, value in vars(owner).items():
            if name not in left_out:
                attribute_path = f"{path}.{name}".lstrip(".")
                nodes[name] = self.pack(value, attribute_path)
        return nodes

    def pack(self, value: Any, path: str) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._nodes:
            _, known_node = self._nodes[id(value)]
            return known_node
        # The node is registered before it is filled, because the value may contain itself.
        node: Node = {}
        self._nodes[id(value)] = (value, node)
        # Each of these methods returns an empty dict for a value that it does not handle.
        node.update(
            self._pack_data(value, path)
            or self._pack_container(value, path)
            or self._pack_random_generator(value, path)
            or self._pack_code(value, path)
            or self._pack_object(value, path)
            or self._mark_lost(value, path)
        )
        return node

    def _pack_data(self, value: Any, path: str) -> Node:
        """Packs tensors, arrays and small values such as bytes, ranges, devices and paths."""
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
            file = io.BytesIO()
            np.save(file, value, allow_pickle=False)
            data = torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {"kind": kind, "data": data}
        if type(value) in (bytes, bytearray):
            return {"kind": type(value).__name__, "hex": value.hex()}
        if type(value) is complex:
            return {"kind": "complex", "parts": [value.real, value.imag]}
        if type(value) in (range, slice):
            return {"kind": type(value).__name__, "parts": self.pack([value.start, value.stop, value.step], path)}
        for kind, cls in _STORED_AS_TEXT.items():
            if isinstance(value, cls):
                return {"kind": kind, "text": str(value)}
        return {}

    def _pack_container(self, value: Any, path: str) -> Node:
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

    def _pack_random_generator(self, value: Any, path: str) -> Node:
        if type(value) is torch.Generator:
            return {"kind": "torch generator", "device": self.pack(value.device, path), "state": value.get_state()}
        if type(value) is np.random.Generator:
            return {"kind": "numpy generator", "state": self.pack(value.bit_generator.state, path)}
        if type(value) is np.random.RandomState:
            return {"kind": "numpy random state", "state": self.pack(value.get_state(), path)}
        if type(value) is random.Random:
            return {"kind": "python generator", "state": self.pack(value.getstate(), path)}
        return {}

    def _pack_code(self, value: Any, path: str) -> Node:
        """Packs a class or a function by its name.

        No code is stored. Unpacking finds the code by its name, or in the attribute where `__init__` puts it.
        """
        if isinstance(value, types.MethodType):
            return {"kind": "method", "owner": self.pack(value.__self__, path), "name": value.__name__}
        if type(value) is functools.partial:
            return {"kind": "partial", "parts": self.pack([value.func, value.args, value.keywords], path)}
        if isinstance(value, enum.Enum) and self._vocabulary.knows(type(value)):
            return {"kind": "member", "class": self._vocabulary.name(type(value)), "name": value.name}
        bound_to = getattr(value, "__self__", None)
        is_bound = bound_to is not None and not isinstance(bound_to, types.ModuleType)  # such as `self.items.append`
        if not isinstance(value, _CODE) or is_bound:
            return {}
        name = self._vocabulary.name(value)
        cells = []
        if "<locals>" in name and not self._vocabulary.knows(value):
            if "__init__" not in name:
                return {}
            closure = getattr(value, "__closure__", None) or ()
            cells = [self.pack(cell.cell_contents, path) for cell in closure]
        return {"kind": "code", "name": name, "cells": cells}

    def _pack_object(self, value: Any, path: str) -> Node:
        """Packs an instance of a known class, if the instance's whole state is in its `__dict__`."""
        kind = type(value)
        if isinstance(value, list | dict | set | tuple | Tensor | np.ndarray):
            return {}
        has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
        if has_slots or not hasattr(value, "__dict__"):
            return {}
        # torch creates the class of a parametrised layer at run time. Unpacking finds it where `__init__` puts it.
        made_by_torch = kind.__module__ == "torch.nn.utils.parametrize"
        if not made_by_torch and not self._vocabulary.knows(kind):
            return {}
        if kind is not types.SimpleNamespace and kind.__new__ is not object.__new__:
            return {}
        return {"kind": "object", "class": self._vocabulary.name(kind), "attributes": self.attributes(value, path)}

    def _mark_lost(self, value: object, path: str) -> Node:
        self._lost[path] = f"a {type(value).__module__}.{type(value).__qualname__}".replace("builtins.", "")
        return {"kind": "lost"}

    def _shared_memory_problems(self) -> dict[str, str]:
        """Finds the arrays that share memory with another array or with a tensor.

        Two tensors that share memory still share it after loading. An array is loaded as a separate copy, so a change
        to the array would no longer reach the other value.
        """
        spans = []
        for path, array, from_tensor in self._arrays:
            if array.size:
                start, end = np.lib.array_utils.byte_bounds(array)
                spans.append((start, end, path, array, from_tensor))
        spans.sort(key=lambda span: span[0])

        problems: dict[str, str] = {}
        earlier: list[tuple[int, str, np.ndarray, bool]] = []  # as `spans`, but without the start
        for start, end, path, array, from_tensor in spans:
            # Compare with the last eight of the earlier arrays that end after this array starts.
            overlapping = [entry for entry in earlier if entry[0] > start]
            earlier = overlapping[-8:]
            for _, other_path, other_array, other_from_tensor in earlier:
                both_tensors = from_tensor and other_from_tensor
                if not both_tensors and np.shares_memory(array, other_array):
                    problems[path] = f"it shares memory with {other_path}, and needs to be a copy"
            earlier.append((end, path, array, from_tensor))
        return problems
