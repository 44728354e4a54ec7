"""Reads named arrays from NumPy, HDF5, MATLAB, safetensors and PyTorch files. Nothing is unpickled.

Each format has a reader in `READERS`. A reader lists the arrays of a file, each with its shape and a function that
loads it. `Arrays.pick` then chooses an array by its name or its shape, and checks the size before it loads the array.
"""

import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.data.matfile import read_variables, variable_shapes
from czsl.data.names import few
from czsl.errors import InputError, canonical
from czsl.ingest.kinds import kind_of


@dataclass(frozen=True)
class Stored:
    """An array that is loaded only on demand, because a small file can unpack to more than fits in memory."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]

    @property
    def axes(self) -> int:
        """The number of axes that are longer than 1."""
        return sum(size > 1 for size in self.shape)


@dataclass(frozen=True)
class Arrays:
    path: Path
    stored: dict[str, Stored]

    def pick(self, usual: str, asked: str | None, fits: Callable[[Stored], bool]) -> np.ndarray | None:
        """Loads the array that the user `asked` for.

        If the user named no array, this loads the array with the `usual` name, or else the only array that `fits`.
        It returns None if no array fits.
        """
        wanted = canonical((asked or usual).strip("/"))
        candidates = [name for name in self.stored if canonical(name.strip("/")) == wanted]
        if not candidates and not asked:
            candidates = [name for name, array in self.stored.items() if fits(array)]
        if len(candidates) > 1 or (asked and not candidates):
            listing = few([f"{name} {array.shape}" for name, array in self.stored.items()], most=12)
            raise InputError(
                f"Say which array of {self.path} holds the {usual}, with `--{usual}-array NAME`. It has: {listing}."
            )
        if not candidates:
            return None
        chosen = self.stored[candidates[0]]
        if math.prod(chosen.shape) > MAX_FEATURE_VALUES:
            raise InputError(
                f"An array in {self.path} has shape {chosen.shape}: over the limit of {MAX_FEATURE_VALUES:,} values."
            )
        return chosen.load()


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    kind = kind_of(path)
    try:
        with ExitStack() as files:
            yield Arrays(path, READERS[kind](path, files))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can raise nearly anything in these readers
        if "pickl" in f"{type(error).__name__} {error}".lower() or "Python objects" in str(error):
            fix = "Save plain tensors." if kind == "PyTorch" else "Save labels as np.array(names, dtype=str)."
            raise InputError(f"{path} holds Python objects, and czsl unpickles nothing. {fix}") from error
        raise InputError(f"Cannot read {path} as a {kind} file ({error}). Is it cut short?") from error


def read_matrix(path: Path, asked: str | None) -> np.ndarray:
    """Reads a matrix of attributes."""
    with open_arrays(path) as arrays:
        small = {name: array for name, array in arrays.stored.items() if math.prod(array.shape) <= 20_000_000}
        found = Arrays(path, small).pick("attributes", asked, fits=lambda array: len(array.shape) == array.axes == 2)
    if found is None or found.ndim != 2 or found.dtype.kind not in "biuf":
        raise InputError(f"{path} must hold a matrix of attributes, of up to 20 million numbers.")
    return found


def _list_numpy(path: Path, files: ExitStack) -> dict[str, Stored]:
    if path.suffix.lower() != ".npz":
        array = np.load(path, mmap_mode="r")
        return {path.stem: Stored(array.shape, lambda: array)}
    archive = files.enter_context(zipfile.ZipFile(path))
    members = [name for name in archive.namelist() if name.endswith(".npy")]
    stored = {}
    for member in members:
        header_file = files.enter_context(archive.open(member))
        if np.lib.format.read_magic(header_file) == (1, 0):
            shape, _, _ = np.lib.format.read_array_header_1_0(header_file)
        else:
            shape, _, _ = np.lib.format.read_array_header_2_0(header_file)
        array_file = files.enter_context(archive.open(member))
        stored[member.removesuffix(".npy")] = Stored(shape, partial(np.load, array_file))
    return stored


def _list_hdf5(path: Path, files: ExitStack) -> dict[str, Stored]:
    import h5py

    stored: dict[str, Stored] = {}

    def add_if_array(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            stored[name] = Stored(item.shape, lambda: item[()])

    file = files.enter_context(h5py.File(path))
    file.visititems(add_if_array)
    return stored


def _list_matlab(path: Path, files: ExitStack) -> dict[str, Stored]:
    def load(name: str) -> np.ndarray:
        return read_variables(path, [name])[name]

    return {name: Stored(shape, partial(load, name)) for name, shape in variable_shapes(path).items()}


def _list_safetensors(path: Path, files: ExitStack) -> dict[str, Stored]:
    from safetensors.torch import load_file

    return _list_tensors(load_file(path))


def _list_torch(path: Path, files: ExitStack) -> dict[str, Stored]:
    import torch

    with warnings.catch_warnings(action="ignore"):
        content = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(content, list | tuple):
        content = dict(enumerate(content))
    elif not isinstance(content, dict):
        content = {path.stem: content}
    return _list_tensors(content)


def _list_tensors(content: dict[Any, Any]) -> dict[str, Stored]:
    import torch

    def load(value: Any) -> np.ndarray:
        if isinstance(value, list):
            return np.array(value)
        if value.dtype == torch.bfloat16:  # NumPy has no such type
            value = value.float()
        return value.numpy(force=True)

    kept = {str(name): value for name, value in content.items() if isinstance(value, torch.Tensor | list)}
    stored = {}
    for name, value in kept.items():
        if isinstance(value, list):
            stored[name] = Stored((len(value),), partial(load, value))
        elif value.ndim > 0:
            stored[name] = Stored(tuple(value.shape), partial(load, value))
    return stored


READERS = {
    "NumPy": _list_numpy,
    "HDF5": _list_hdf5,
    "MATLAB": _list_matlab,
    "safetensors": _list_safetensors,
    "PyTorch": _list_torch,
}
