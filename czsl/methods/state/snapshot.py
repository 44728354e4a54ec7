"""A learner's state, in and out, as tensors and plain values that `torch.load(weights_only=True)` reads."""

import copy
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from logging import Logger
from types import ModuleType
from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn

from czsl.methods.state.packing import Packer
from czsl.methods.state.unpacking import Unpacker

PACKED = "__packed__"
T = TypeVar("T")


class Stateful:
    transient: ClassVar[tuple[str, ...]] = ()  # attributes that no score depends on, such as an open log file

    def state_dict(self) -> dict[str, Any]:
        """Tensors, numbers and modules under their own names, and every attribute under one more key."""
        return {**plain_state(self), PACKED: _packer(self).attributes(self)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        packed = copy.deepcopy(state.get(PACKED, {}))  # or two learners would train the same tensors
        _unpacker(self).attributes(self, packed)
        for name, value in state.items():
            if name == PACKED or (name in packed and not Packer.is_lost(packed[name])):
                continue
            if isinstance(part := getattr(self, name, None), nn.Module | Stateful):
                part.load_state_dict(value)
            else:
                setattr(self, name, value)


def plain_state(owner: Stateful) -> dict[str, Any]:
    """Returns the state that a bundled method needs. It names no class, so it survives changes to czsl's classes."""
    state: dict[str, Any] = {}
    for name, part in vars(owner).items():
        if isinstance(part, nn.Module):
            state[name] = part.state_dict()
        elif isinstance(part, Stateful):
            state[name] = part.state_dict() if _has_own_state(part) else plain_state(part)
        elif isinstance(part, Tensor) or type(part) in (bool, int, float):
            state[name] = part
    return state


@dataclass(frozen=True)
class Snapshot:
    state: dict[str, Any]
    lost: list[str]  # what it could not keep, in words


def snapshot(learner: Stateful) -> Snapshot:
    """Packs every attribute, and also the learner's own `state_dict`, if it has one."""
    if type(learner).__module__.startswith("czsl.methods."):
        return Snapshot({"plain": plain_state(learner)}, [])
    packer = _packer(learner)
    state, lost = {"attributes": packer.attributes(learner)}, packer.problems()
    if _has_own_state(learner):
        own = {name: value for name, value in learner.state_dict().items() if name != PACKED}
        before = packer.problems()
        state["own"] = packer.pack(own, "state_dict()")
        stored_by_hand = [name for name in vars(learner) if any(name.strip("_") in str(key) for key in own)]
        lost = {path: why for path, why in lost.items() if path.partition(".")[0] not in stored_by_hand}
        lost |= {path: why for path, why in packer.problems().items() if path not in before}
    return Snapshot(state, [f"{path} ({why})" for path, why in lost.items()])


def restore(learner: Stateful, state: Mapping[str, Any]) -> None:
    """Loads a snapshot into a newly made learner."""
    if "plain" in state:
        learner.load_state_dict(state["plain"])
        return
    unpacker = _unpacker(learner)
    for name in [*vars(learner)]:
        if name not in state["attributes"] and name not in learner.transient:
            delattr(learner, name)
    unpacker.attributes(learner, state["attributes"])
    if "own" in state:
        learner.load_state_dict(unpacker.unpack(state["own"]))


def held(owner: object, kind: type[T], skipped: Sequence[object] = ()) -> list[T]:
    """Returns each object of that kind among the owner's attributes, however nested. `skipped` are not looked into."""
    found = []
    pending = list(vars(owner).values())
    visited = {id(each) for each in (*_given(owner).values(), *skipped)}
    while pending:
        if isinstance(value := pending.pop(), int | float | str | type | ModuleType) or id(value) in visited:
            continue
        visited.add(id(value))
        if isinstance(value, kind):
            found.append(value)
        elif isinstance(value, list | tuple | set | deque):
            pending += value
        elif not isinstance(value, Logger):
            pending += (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return found


def _has_own_state(owner: Stateful) -> bool:
    return type(owner).state_dict is not Stateful.state_dict


def _given(owner: object) -> dict[str, object]:
    """Returns the objects that belong to the run, and are not stored with the learner."""
    problem = getattr(owner, "problem", None)
    return {"self": owner, "problem": problem, **{name: getattr(problem, name, None) for name in ("shared", "log")}}


def _packer(owner: Stateful) -> Packer:
    return Packer(type(owner), _given(owner), Stateful)


def _unpacker(owner: Stateful) -> Unpacker:
    return Unpacker(type(owner), _given(owner), Stateful)
