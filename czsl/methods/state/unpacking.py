"""Rebuilds live objects from the nodes that `packing.py` makes.

The state is loaded into a newly made learner. Each node is unpacked together with `fresh`, which is the value that the
new learner holds in the same place. Where possible, a fresh object or parameter is filled in instead of being replaced,
so that other references to it stay valid. If a value could not be stored, the fresh value stays.
A stored device, such as `cuda:1`, becomes the device of the new learner.
"""

import dataclasses
import functools
import io
import random
import re
import types
import weakref
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch

from czsl.methods.state.packing import Node, Packer
from czsl.methods.state.vocabulary import MAPPINGS, SEQUENCES, Vocabulary

_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def _load_array(node: Node) -> np.ndarray:
    stored_bytes = node["data"].cpu().numpy().tobytes()
    return np.load(io.BytesIO(stored_bytes))


def _load_dtype(node: Node) -> torch.dtype:
    dtypes = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    return dtypes[node["text"]]


# The loader for each kind of node that contains no other node.
_LEAF_LOADERS: dict[str, Callable[[Node], Any]] = {
    "array": _load_array,
    "scalar": lambda node: _load_array(node)[()],
    "bytes": lambda node: bytes.fromhex(node["hex"]),
    "bytearray": lambda node: bytearray.fromhex(node["hex"]),
    "complex": lambda node: complex(*node["parts"]),
    "dtype": _load_dtype,
    "numpy dtype": lambda node: np.dtype(node["text"]),
    "path": lambda node: Path(node["text"]),
}


class Unpacker:
    def __init__(self, owner: type, given: Mapping[str, object], stateful: type, trained_on_cpu: bool) -> None:
        self._vocabulary = Vocabulary(owner, stateful)
        self._given = given
        self._device: torch.device | None = getattr(given["problem"], "device", None)  # None for a part of a learner
        self._trained_on_cpu = trained_on_cpu
        self._values: dict[int, Any] = {}  # the unpacked values, by the id of their nodes
        self._taken = {id(value): value for value in given.values()}  # the fresh objects that a node has claimed

    def attributes(self, target: object, nodes: Mapping[str, Any]) -> None:
        """Unpacks each node into the attribute of `target` that has the node's name."""
        for name, node in nodes.items():
            if name not in vars(target) and Packer.is_lost(node):
                continue
            fresh = vars(target).get(name)
            vars(target)[name] = self.unpack(node, fresh)

    def unpack(self, node: Any, fresh: Any = None) -> Any:
        if self._is_name_of_device(node, fresh):
            return fresh
        if not isinstance(node, dict):
            return node
        if id(node) not in self._values:
            self._values[id(node)] = self._build(node, fresh)
        return self._values[id(node)]

    def _build(self, node: Node, fresh: Any) -> Any:
        kind = node["kind"]
        if kind in _LEAF_LOADERS:
            return _LEAF_LOADERS[kind](node)
        if kind in SEQUENCES:
            return self._build_sequence(node, fresh)
        if kind in MAPPINGS:
            return self._build_mapping(node, fresh)
        match kind:
            case "lost":
                return fresh
            case "device":
                return self._build_device(node, fresh)
            case "given":
                return self._given[node["name"]]
            case "tensor" | "parameter":
                return self._build_tensor(node, fresh)
            case "object":
                return self._build_object(node, fresh)
            case "code":
                return self._build_code(node, fresh)
            case "objects":
                items = self.unpack(node["items"])
                return np.fromiter(items, dtype=object, count=len(items)).reshape(node["shape"])
            case "range":
                return range(*self.unpack(node["parts"]))
            case "slice":
                return slice(*self.unpack(node["parts"]))
            case "named tuple":
                tuple_class = self._find(node["class"])
                return tuple.__new__(tuple_class, self.unpack(node["items"], fresh))
            case "member":
                enum_class = self._find(node["class"])
                return enum_class.__members__[node["name"]]
            case "weak":
                fresh_target = fresh() if type(fresh) is weakref.ref else None
                return weakref.ref(self.unpack(node["target"], fresh_target))
            case "method":
                return self._build_method(node, fresh)
            case "partial":
                fresh_parts = [fresh.func, fresh.args, fresh.keywords] if type(fresh) is functools.partial else None
                function, arguments, keywords = self.unpack(node["parts"], fresh_parts)
                return functools.partial(function, *arguments, **keywords)
        return self._build_random_generator(node, fresh)

    def _build_device(self, node: Node, fresh: Any) -> torch.device:
        if node["text"] == "cpu" and not self._trained_on_cpu:
            return torch.device("cpu")
        if self._device:
            return self._device
        return fresh if isinstance(fresh, torch.device) else torch.device("cpu")

    def _is_name_of_device(self, node: Any, fresh: Any) -> bool:
        """Whether the learner keeps its device as text, as after `self.device = str(problem.device)`."""
        if not (self._device and isinstance(node, str) and isinstance(fresh, str)):
            return False
        named_old_device = node == "cpu" if self._trained_on_cpu else bool(re.fullmatch(r"cuda(:\d+)?", node))
        return named_old_device and fresh in (str(self._device), self._device.type)

    def _build_sequence(self, node: Node, fresh: Any) -> Any:
        kind = SEQUENCES[node["kind"]]
        fresh_items = fresh if isinstance(fresh, list | tuple | deque) else ()
        padded_fresh_items = chain(fresh_items, repeat(None))
        pairs = zip(node["items"], padded_fresh_items, strict=False)
        if kind not in (list, deque):
            items = [self.unpack(item, fresh_item) for item, fresh_item in pairs]
            return kind(items)
        sequence: list[Any] | deque[Any] = [] if kind is list else deque(maxlen=node["most"])
        self._values[id(node)] = sequence  # before its items are unpacked, because the sequence may contain itself
        for item, fresh_item in pairs:
            sequence.append(self.unpack(item, fresh_item))
        return sequence

    def _build_mapping(self, node: Node, fresh: Any) -> Any:
        mapping: Any = MAPPINGS[node["kind"]]()
        self._values[id(node)] = mapping
        if isinstance(mapping, defaultdict):
            mapping.default_factory = self.unpack(node["factory"], getattr(fresh, "default_factory", None))
        for packed_key, item in node["pairs"]:
            key = self.unpack(packed_key)
            fresh_item = fresh.get(key) if isinstance(fresh, dict) else None
            mapping[key] = self.unpack(item, fresh_item)
        return mapping

    def _build_tensor(self, node: Node, fresh: Any) -> torch.Tensor:
        if node["kind"] == "tensor":
            tensor = node["data"].detach()
        else:
            if self._claim(fresh, torch.nn.Parameter):
                tensor = fresh
            else:
                tensor = torch.nn.Parameter(node["data"], requires_grad=False)
            tensor.data = node["data"]
        gradient = self.unpack(node["gradient"])
        tensor.requires_grad_(node["trained"])
        tensor.grad = gradient
        return tensor

    def _build_object(self, node: Node, fresh: Any) -> Any:
        """Fills in the fresh object if it can be reused, and otherwise a new instance made without its `__init__`."""
        fresh_has_stored_class = self._vocabulary.is_named(type(fresh), node["class"])
        kind = type(fresh) if fresh_has_stored_class else self._find(node["class"])
        frozen = dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore[attr-defined]
        if not frozen and self._claim(fresh, kind):
            instance = fresh
        else:
            instance = types.SimpleNamespace() if kind is types.SimpleNamespace else object.__new__(kind)
            if frozen and type(fresh) is kind:
                vars(instance).update(vars(fresh))
            elif isinstance(instance, torch.nn.Module):
                torch.nn.Module.__init__(instance)
        self._values[id(node)] = instance
        self.attributes(instance, node["attributes"])
        return instance

    def _build_code(self, node: Node, fresh: Any) -> Any:
        """Reuses the fresh definition if it has the stored name, and restores its closure. Otherwise finds the name."""
        if not self._vocabulary.is_named(fresh, node["name"]):
            return self._find(node["name"])
        self._values[id(node)] = fresh
        closure = getattr(fresh, "__closure__", None) or ()
        for cell, contents in zip(closure, node["cells"], strict=False):
            cell.cell_contents = self.unpack(contents, cell.cell_contents)
        return fresh

    def _build_method(self, node: Node, fresh: Any) -> types.MethodType:
        owner = self.unpack(node["owner"], getattr(fresh, "__self__", None))
        method = getattr(owner, node["name"])
        if not isinstance(method, types.MethodType):
            raise ValueError(f"{node['name']} is not a method")
        return method

    def _build_random_generator(self, node: Node, fresh: Any) -> Any:
        state = self.unpack(node["state"])
        generator: Any
        match node["kind"]:
            case "torch generator":
                device = self.unpack(node["device"], getattr(fresh, "device", None))
                generator = torch.Generator(device)
                if device.type in node["device"]["text"]:
                    generator.set_state(state.cpu())
                else:  # The generators of a CPU and a GPU have different states, so the state only gives a seed.
                    seed = zlib.crc32(state.cpu().numpy().tobytes())
                    generator.manual_seed(seed)
            case "numpy generator" if state["bit_generator"] in _BIT_GENERATORS:
                bit_generator_class = getattr(np.random, state["bit_generator"])
                generator = np.random.Generator(bit_generator_class())
                generator.bit_generator.state = state
            case "numpy random state":
                generator = np.random.RandomState()
                generator.set_state(state)
            case "python generator":
                generator = random.Random()
                generator.setstate(state)
            case kind:
                raise ValueError(f"'{kind}' is no kind of state")
        return generator

    def _claim(self, fresh: object, kind: type) -> bool:
        """Claims a fresh object for one node. Returns False if the object has another type, or is already claimed.

        Two attributes may share one object in a new learner, and yet have held two objects when the state was stored.
        Only one of those two nodes can reuse the fresh object.
        """
        if type(fresh) is not kind or id(fresh) in self._taken:
            return False
        self._taken[id(fresh)] = fresh
        return True

    def _find(self, name: str) -> Any:
        found = self._vocabulary.find(name)
        if found is None:
            raise ValueError(f"the stored state refers to {name}, which the method's code does not")
        return found
