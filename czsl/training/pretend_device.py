"""A pretend device, which finds misplaced tensors without a GPU.

Its tensors compute on the CPU but, like a GPU's, refuse to mix with CPU tensors or to become NumPy arrays.
Importing this module registers the device until the process ends, and uses private parts of torch. So czsl imports the
module only in a child process.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE = torch.device("pretend", 0)
CPU = torch.device("cpu")
aten = torch.ops.aten
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default)


class OnDevice(torch.Tensor):
    held: torch.Tensor
    __torch_function__: Any = torch._C._disabled_torch_function_impl

    def __new__(cls, held: torch.Tensor) -> Any:
        layout: Any = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = cls._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return compute(operation, args, kwargs or {})

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner: Any, *unused: Any) -> "OnDevice":
        return OnDevice(inner["held"])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return placed, (self.held,)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def tolist(self) -> Any:
        return self.held.tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        if not force:
            raise TypeError("can't convert a tensor on the pretend device to numpy")
        return self.held.numpy()


def placed(held: torch.Tensor) -> OnDevice:
    return OnDevice(held)


def is_cpu_array(tensor: Any) -> bool:
    return not isinstance(tensor, OnDevice) and tensor.dim() > 0


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Applies `function` to each tensor in an operator's arguments or answer. torch's `tree_map` is much slower."""
    if isinstance(value, list | tuple):
        return type(value)([map_tensors(function, item) for item in value])
    if isinstance(value, dict):
        return {name: map_tensors(function, item) for name, item in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def compute(operation: Any, args: Any, kwargs: Any) -> Any:
    tensors: list[torch.Tensor] = []

    def note_and_unwrap(tensor: torch.Tensor) -> torch.Tensor:
        tensors.append(tensor)
        return tensor.held if isinstance(tensor, OnDevice) else tensor

    plain_args = map_tensors(note_and_unwrap, args)
    plain_kwargs = map_tensors(note_and_unwrap, kwargs)
    on_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
    target = kwargs.get("device")
    if not on_device and (target is None or target.type != DEVICE.type):
        return operation(*args, **kwargs)
    # A GPU too takes CPU scalars and CPU indices, and copies both ways.
    checked = [args[0], *args[2:3]] if operation in INDEXING else tensors
    if on_device and operation != aten.copy_.default and any(map(is_cpu_array, checked)):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"Expected a generator of the device, in {operation}")
    if target:
        plain_kwargs = {**plain_kwargs, "device": CPU}
    answer = operation(*plain_args, **plain_kwargs)
    if target == CPU:
        return answer
    given = {id(tensor.held if isinstance(tensor, OnDevice) else tensor): tensor for tensor in tensors}
    if operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags:
        return map_tensors(lambda tensor: given.get(id(tensor), tensor), answer)
    return return_and_correct_aliasing(operation, args, kwargs, map_tensors(OnDevice, answer))


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return compute(operation, args, kwargs or {})


class Literals(TorchFunctionMode):
    """Handles `torch.tensor` and indexing with lists. Both make tensors where `Factories` cannot see them."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.new_tensor:
            like = args[0]
            function = torch.tensor
            args = args[1:]
            kwargs = {"dtype": like.dtype, "device": like.device, **kwargs}
        if function in (torch.tensor, torch.as_tensor):
            device = kwargs.pop("device", None)
            if device:
                return function(*args, **kwargs).to(device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnDevice):
            args = (args[0], *(without_lists(x, args[0]) for x in args[1:]))
        return function(*args, **kwargs)


def without_lists(index: Any, tensor: torch.Tensor) -> Any:
    if isinstance(index, tuple):
        return tuple(without_lists(part, tensor) for part in index)
    return torch.tensor(index) if isinstance(index, list | np.ndarray) else index


@contextmanager
def pretending() -> Iterator[torch.device]:
    torch.serialization.add_safe_globals([placed])
    torch.autograd.set_multithreading_enabled(False)
    with Literals(), Factories():
        yield DEVICE
