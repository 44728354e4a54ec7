"""Saves and restores a learner's state, as tensors and plain values that `torch.load(weights_only=True)` reads.

One rule holds for bundled and users' methods: every attribute of the learner is stored, or is reported as lost.

In general the attributes are packed into nodes (see `packing.py`). A shorter form, the plain state, has only tensors,
plain values and the `state_dict` of modules. The plain state names no class, so it survives changes to czsl's classes.
It is used when it leaves nothing out (see `_plain_state_is_whole`). Either form is restored into a newly made learner.
"""

import copy
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from logging import Logger
from types import ModuleType, NoneType
from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn

from czsl.methods.state.packing import Packer
from czsl.methods.state.unpacking import Unpacker

PACKED = "__packed__"
T = TypeVar("T")
_PLAIN_TYPES = (bool, int, float, str, NoneType)
_GIVEN_TO_INIT = ("config", "problem")  # a newly made learner already has these attributes


class Stateful:
    transient: ClassVar[tuple[str, ...]] = ()  # attributes that no score depends on, such as an open log file

    def state_dict(self) -> dict[str, Any]:
        """Returns the plain state, and under the key `PACKED` the nodes of all attributes."""
        return {**plain_state(self), PACKED: _packer(self).attributes(self)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        packed = copy.deepcopy(state.get(PACKED, {}))  # without a copy, two learners would train the same tensors
        _unpacker(self).attributes(self, packed)
        for name, value in state.items():
            if name == PACKED:
                continue
            already_restored = name in packed and not Packer.is_lost(packed[name])
            if already_restored:
                continue
            part = getattr(self, name, None)
            if isinstance(part, nn.Module | Stateful):
                part.load_state_dict(value)
            else:
                setattr(self, name, value)


def plain_state(owner: Stateful) -> dict[str, Any]:
    """Returns the owner's tensors, plain values and modules. Any other attribute, such as a list, is left out."""
    state: dict[str, Any] = {}
    for name, part in vars(owner).items():
        if name in owner.transient:
            continue
        if isinstance(part, nn.Module):
            state[name] = part.state_dict()
        elif isinstance(part, Stateful):
            state[name] = part.state_dict() if _has_own_state(part) else plain_state(part)
        elif isinstance(part, Tensor) or type(part) in _PLAIN_TYPES:
            state[name] = part
    return state


def _plain_state_is_whole(owner: Stateful) -> bool:
    """Whether `plain_state` holds everything that the owner has learnt.

    A module's `state_dict` is enough only if `__init__` builds that module in its final shape. The contract tests show
    this for czsl's own classes. A user's class may grow a layer as it learns, so its state is always packed.
    """
    if not type(owner).__module__.startswith("czsl.methods."):
        return False
    for name, part in vars(owner).items():
        if name in _GIVEN_TO_INIT or name in owner.transient:
            continue
        if isinstance(part, Stateful):
            is_plain = _plain_state_is_whole(part)
        else:
            is_plain = isinstance(part, nn.Module | Tensor) or type(part) in _PLAIN_TYPES
        if not is_plain:
            return False
    return True


def is_packed(state: Mapping[str, Any]) -> bool:
    """Whether a snapshot's state is packed into nodes. Otherwise it is a plain state."""
    return "plain" not in state


@dataclass(frozen=True)
class Snapshot:
    state: dict[str, Any]
    lost: list[str]  # a description of each attribute that could not be kept


def snapshot(learner: Stateful) -> Snapshot:
    """Returns the learner's whole state, and a description of each attribute that could not be stored.

    If the learner overrides `state_dict`, the result of that method is packed too.
    """
    if _plain_state_is_whole(learner):
        return Snapshot(state={"plain": plain_state(learner)}, lost=[])
    packer = _packer(learner)
    state = {"attributes": packer.attributes(learner)}
    lost = packer.problems()
    if _has_own_state(learner):
        own_state = {name: value for name, value in learner.state_dict().items() if name != PACKED}
        earlier_problems = packer.problems()
        state["own"] = packer.pack(own_state, "state_dict()")
        # An attribute does not count as lost if its name appears in a key of the learner's own state.
        for name in vars(learner):
            if any(name.strip("_") in str(key) for key in own_state):
                lost = {path: reason for path, reason in lost.items() if path.partition(".")[0] != name}
        for path, reason in packer.problems().items():
            if path not in earlier_problems:
                lost[path] = reason
    return Snapshot(state, lost=[f"{path} ({reason})" for path, reason in lost.items()])


def restore(learner: Stateful, state: Mapping[str, Any], trained_on_cpu: bool = False) -> None:
    """Loads a snapshot into a newly made learner, which may be on another device than the stored learner was.

    The snapshot's tensors must be on the right devices already. With `trained_on_cpu`, a stored device "cpu" means the
    learner's device. Otherwise it means the CPU.
    """
    if not is_packed(state):
        learner.load_state_dict(state["plain"])
        return
    unpacker = _unpacker(learner, trained_on_cpu)
    for name in list(vars(learner)):
        if name not in state["attributes"] and name not in learner.transient:
            delattr(learner, name)
    unpacker.attributes(learner, state["attributes"])
    if "own" in state:
        learner.load_state_dict(unpacker.unpack(state["own"]))


def held(owner: object, kind: type[T], skipped: Sequence[object] = ()) -> list[T]:
    """Returns every instance of `kind` among the owner's attributes, at any depth.

    The search does not enter the objects in `skipped`, or the objects that belong to the run.
    """
    found = []
    pending = list(vars(owner).values())
    visited = {id(run_object) for run_object in _run_objects(owner).values()}
    visited.update(id(skipped_object) for skipped_object in skipped)
    while pending:
        value = pending.pop()
        if isinstance(value, int | float | str | type | ModuleType) or id(value) in visited:
            continue
        visited.add(id(value))
        if isinstance(value, kind):
            found.append(value)
        elif isinstance(value, list | tuple | set | deque):
            pending.extend(value)
        elif not isinstance(value, Logger):
            contents = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            pending.extend(contents.values())
    return found


def _has_own_state(owner: Stateful) -> bool:
    return type(owner).state_dict is not Stateful.state_dict


def _run_objects(owner: object) -> dict[str, object]:
    """Returns the objects that belong to the run, and are not stored with the learner."""
    problem = getattr(owner, "problem", None)
    return {
        "self": owner,
        "problem": problem,
        "shared": getattr(problem, "shared", None),
        "log": getattr(problem, "log", None),
    }


def _packer(owner: Stateful) -> Packer:
    return Packer(type(owner), _run_objects(owner), Stateful)


def _unpacker(owner: Stateful, trained_on_cpu: bool = False) -> Unpacker:
    return Unpacker(type(owner), _run_objects(owner), Stateful, trained_on_cpu)
