"""A pretend device, which finds misplaced tensors without a GPU.

Its tensors compute on the CPU but, like a card's, refuse to mix with CPU tensors or to become NumPy arrays.
Importing this registers the device for good, so it runs in a process of its own:

    python -m tests.pretend METHOD...
"""

import sys
import tempfile
import traceback
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from czsl.data import demo
from czsl.methods.loader.method import Method
from czsl.training.model import TrainedModel
from tests.builders import new_run, through_a_file

_setup_privateuseone_for_python_backend("pretend")
DEVICE, CPU, aten = torch.device("pretend", 0), torch.device("cpu"), torch.ops.aten
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default)
SHORT = {"epochs": 1, "steps": 3, "classifier_steps": 3, "generated_per_class": 5, "hidden": 32}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = cls._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})

    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *unused):
        return OnDevice(inner["held"])

    def __reduce_ex__(self, protocol):
        return placed, (self.held,)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def tolist(self):
        return self.held.tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("can't convert a tensor on the pretend device to numpy")
        return self.held.numpy()


def placed(held):
    return OnDevice(held)


def compute(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    here, target = any(isinstance(tensor, OnDevice) for tensor in tensors), kwargs.get("device")
    if not here and (target is None or target.type != DEVICE.type):
        return operation(*args, **kwargs)
    # A card too takes CPU scalars and CPU indices, and copies both ways.
    checked = [args[0], *args[2:3]] if operation in INDEXING else tensors
    if here and operation != aten.copy_.default and any(not isinstance(x, OnDevice) and x.dim() for x in checked):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"Expected a generator of the device, in {operation}")
    plain_args, plain_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    answer = operation(*plain_args, **plain_kwargs | ({"device": CPU} if target else {}))
    if target == CPU:
        return answer
    given = {id(tensor.held if isinstance(tensor, OnDevice) else tensor): tensor for tensor in tensors}
    if operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags:
        return tree_map(lambda x: given.get(id(x), x), answer)
    return return_and_correct_aliasing(operation, args, kwargs, tree_map_only(torch.Tensor, OnDevice, answer))


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


class Literals(TorchFunctionMode):
    """These make their tensors below the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.new_tensor:
            function, args, kwargs = (
                torch.tensor,
                args[1:],
                {"dtype": args[0].dtype, "device": args[0].device, **kwargs},
            )
        if function in (torch.tensor, torch.as_tensor) and (device := kwargs.pop("device", None)):
            return function(*args, **kwargs).to(device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnDevice):
            args = (args[0], *(without_lists(x, args[0]) for x in args[1:]))
        return function(*args, **kwargs)


def without_lists(index, tensor):
    if isinstance(index, tuple):
        return tuple(without_lists(part, tensor) for part in index)
    return torch.tensor(index) if isinstance(index, list | np.ndarray) else index


def exercise(line):
    """Trains, checkpoints and restores after every task, and saves, opens and scores the model."""
    method, *assignments = line.split()
    names = {field.name for field in fields(Method.of(method).load().config_class)}
    chosen = {name: value for name, value in SHORT.items() if name in names} | dict(x.split("=") for x in assignments)
    run = new_run(data := demo.generate(), method, device=DEVICE, **chosen)
    while not run.finished:
        run.step()
        state, run = through_a_file(run.snapshot().state), new_run(data, method, device=DEVICE, **chosen)
        run.restore(state)
    stream, result = run.stream, run.result()
    with tempfile.TemporaryDirectory() as folder:
        TrainedModel.of(run).save(path := Path(folder) / "model.pt")
        model = TrainedModel.load(path)
    (scores,) = model.scores(stream.held_out.features, stream.class_names, stream.attributes)
    assert (result.device, model.learner.problem.device.type) == (DEVICE.type, DEVICE.type)
    hits = result.evaluation.hits(stream.schedule.tasks - 1, result.offset)
    assert np.array_equal(scores.argmax(axis=1) == stream.held_out.labels, hits)


if __name__ == "__main__":
    torch.serialization.add_safe_globals([placed])
    torch.autograd.set_multithreading_enabled(False)
    failed = False
    with Literals(), Factories():
        for line in sys.argv[1:]:
            try:
                exercise(line)
            except Exception:
                failed = True
                print(line, traceback.format_exc(limit=-7), file=sys.stderr)
            else:
                print(f"{line}: passed")
    sys.exit(failed)
