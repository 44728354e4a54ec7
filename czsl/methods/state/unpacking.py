"""From nodes back to live objects.

Each node is unpacked beside `fresh`: what a learner that has just been made holds in the same place. Its objects and
parameters are filled in where they stand, so that whatever else refers to them still does.
"""

import dataclasses
import functools
import io
import random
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

from czsl.methods.state.packing import Node
from czsl.methods.state.vocabulary import MAPPINGS, SEQUENCES, Vocabulary

_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_SIMPLE: dict[str, Callable[[Node], Any]] = {
    "array": lambda node: np.load(io.BytesIO(node["data"].cpu().numpy().tobytes())),
    "scalar": lambda node: _SIMPLE["array"](node)[()],
    "bytes": lambda node: bytes.fromhex(node["hex"]),
    "bytearray": lambda node: bytearray.fromhex(node["hex"]),
    "complex": lambda node: complex(*node["parts"]),
    "device": lambda node: torch.device(
        "cpu" if "cuda" in node["text"] and not torch.cuda.is_available() else node["text"]
    ),
    "dtype": lambda node: {str(x): x for x in vars(torch).values() if isinstance(x, torch.dtype)}[node["text"]],
    "numpy dtype": lambda node: np.dtype(node["text"]),
    "path": lambda node: Path(node["text"]),
}


class Unpacker:
    def __init__(self, owner: type, given: Mapping[str, object], stateful: type) -> None:
        self._vocabulary, self._given = Vocabulary(owner, stateful), given
        self._values: dict[int, Any] = {}  # by the id of their nodes
        self._taken = {id(value): value for value in given.values()}  # fresh objects that stand for a node already

    def attributes(self, target: object, nodes: Mapping[str, Any]) -> None:
        for name, node in nodes.items():
            if name in vars(target) or not (isinstance(node, dict) and node["kind"] == "lost"):
                vars(target)[name] = self.unpack(node, vars(target).get(name))

    def unpack(self, node: Any, fresh: Any = None) -> Any:
        if not isinstance(node, dict):
            return node
        if id(node) not in self._values:
            self._values[id(node)] = self._build(node, fresh)
        return self._values[id(node)]

    def _build(self, node: Node, fresh: Any) -> Any:
        kind = node["kind"]
        if kind in _SIMPLE:
            return _SIMPLE[kind](node)
        if kind in SEQUENCES:
            return self._sequence(node, fresh)
        if kind in MAPPINGS:
            return self._mapping(node, fresh)
        match kind:
            case "lost":
                return fresh
            case "given":
                return self._given[node["name"]]
            case "tensor" | "parameter":
                return self._tensor(node, fresh)
            case "object":
                return self._object(node, fresh)
            case "code":
                return self._code(node, fresh)
            case "objects":
                items = self.unpack(node["items"])
                return np.fromiter(items, object, len(items)).reshape(node["shape"])
            case "range" | "slice":
                return (range if kind == "range" else slice)(*self.unpack(node["parts"]))
            case "named tuple":
                return tuple.__new__(self._find(node["class"]), self.unpack(node["items"], fresh))
            case "member":
                return self._find(node["class"]).__members__[node["name"]]
            case "weak":
                return weakref.ref(self.unpack(node["target"], fresh() if type(fresh) is weakref.ref else None))
            case "method":
                return self._method(node, fresh)
            case "partial":
                made = [fresh.func, fresh.args, fresh.keywords] if type(fresh) is functools.partial else None
                function, arguments, keywords = self.unpack(node["parts"], made)
                return functools.partial(function, *arguments, **keywords)
        return self._generator(node)

    def _sequence(self, node: Node, fresh: Any) -> Any:
        kind, beside = SEQUENCES[node["kind"]], fresh if isinstance(fresh, list | tuple | deque) else ()
        items = (
            self.unpack(item, made) for item, made in zip(node["items"], chain(beside, repeat(None)), strict=False)
        )
        if kind not in (list, deque):
            return kind(list(items))
        self._values[id(node)] = sequence = (
            [] if kind is list else deque[Any](maxlen=node["most"])
        )  # it may hold itself
        sequence.extend(items)
        return sequence

    def _mapping(self, node: Node, fresh: Any) -> Any:
        mapping: Any = MAPPINGS[node["kind"]]()
        self._values[id(node)] = mapping
        if isinstance(mapping, defaultdict):
            mapping.default_factory = self.unpack(node["factory"], getattr(fresh, "default_factory", None))
        for packed_key, item in node["pairs"]:
            key = self.unpack(packed_key)
            mapping[key] = self.unpack(item, fresh.get(key) if isinstance(fresh, dict) else None)
        return mapping

    def _tensor(self, node: Node, fresh: Any) -> torch.Tensor:
        if node["kind"] == "tensor":
            tensor = node["data"].detach()
        else:
            tensor = fresh if self._take(fresh, torch.nn.Parameter) else torch.nn.Parameter(node["data"], False)
            tensor.data = node["data"]
        tensor.requires_grad_(node["trained"]).grad = self.unpack(node["gradient"])
        return tensor

    def _object(self, node: Node, fresh: Any) -> Any:
        kind = type(fresh) if self._vocabulary.is_named(type(fresh), node["class"]) else self._find(node["class"])
        frozen = dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore[attr-defined]
        if frozen or not self._take(fresh, kind):
            made, fresh = fresh, types.SimpleNamespace() if kind is types.SimpleNamespace else object.__new__(kind)
            if frozen and type(made) is kind:
                vars(fresh).update(vars(made))
            elif isinstance(fresh, torch.nn.Module):
                torch.nn.Module.__init__(fresh)
        self._values[id(node)] = fresh
        self.attributes(fresh, node["attributes"])
        return fresh

    def _code(self, node: Node, fresh: Any) -> Any:
        if not self._vocabulary.is_named(fresh, node["name"]):
            return self._find(node["name"])
        self._values[id(node)] = fresh
        for cell, contents in zip(getattr(fresh, "__closure__", None) or (), node["cells"], strict=False):
            cell.cell_contents = self.unpack(contents, cell.cell_contents)
        return fresh

    def _method(self, node: Node, fresh: Any) -> types.MethodType:
        method = getattr(self.unpack(node["owner"], getattr(fresh, "__self__", None)), node["name"])
        if not isinstance(method, types.MethodType):
            raise ValueError(f"{node['name']} is not a method")
        return method

    def _generator(self, node: Node) -> Any:
        state = self.unpack(node["state"])
        generator: Any
        match node["kind"]:
            case "torch generator":
                generator = torch.Generator(device := self.unpack(node["device"]))
                if device.type in node["device"]["text"]:
                    generator.set_state(state.cpu())
                else:  # a GPU's state fits no CPU's generator, so it only seeds one
                    generator.manual_seed(zlib.crc32(state.cpu().numpy().tobytes()))
            case "numpy generator" if state["bit_generator"] in _BIT_GENERATORS:
                generator = np.random.Generator(getattr(np.random, state["bit_generator"])())
                generator.bit_generator.state = state
            case "numpy random state":
                (generator := np.random.RandomState()).set_state(state)
            case "python generator":
                (generator := random.Random()).setstate(state)
            case kind:
                raise ValueError(f"'{kind}' is no kind of state")
        return generator

    def _take(self, fresh: object, kind: type) -> bool:
        """Claims an existing object for one node.

        Two places that hold one object at first may each have had their own by the time it was stored.
        """
        if type(fresh) is not kind or id(fresh) in self._taken:
            return False
        self._taken[id(fresh)] = fresh
        return True

    def _find(self, name: str) -> Any:
        if (found := self._vocabulary.find(name)) is None:
            raise ValueError(f"the stored state refers to {name}, which the method's code does not")
        return found
