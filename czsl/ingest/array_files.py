"""Named arrays from the files of NumPy, HDF5, MATLAB, safetensors and PyTorch. Nothing is unpickled."""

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
    """An array that has not been read yet, since a small file can unpack to more than any memory."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]

    @property
    def axes(self) -> int:
        return sum(size > 1 for size in self.shape)


@dataclass(frozen=True)
class Arrays:
    path: Path
    stored: dict[str, Stored]

    def pick(self, usual: str, asked: str | None, fits: Callable[[Stored], bool]) -> np.ndarray | None:
        """Selects the array that was asked for, or has the usual name, or is the only one that fits."""
        named = [name for name in self.stored if canonical(name.strip("/")) == canonical((asked or usual).strip("/"))]
        found = named or ([] if asked else [name for name, each in self.stored.items() if fits(each)])
        if len(found) > 1 or (asked and not found):
            listing = few([f"{name} {each.shape}" for name, each in self.stored.items()], 12)
            raise InputError(
                f"Say which array of {self.path} holds the {usual}, with --{usual}-array NAME. It has: {listing}."
            )
        if not found:
            return None
        if math.prod(shape := self.stored[found[0]].shape) > MAX_FEATURE_VALUES:
            raise InputError(
                f"An array in {self.path} has shape {shape}: over the limit of {MAX_FEATURE_VALUES:,} values."
            )
        return self.stored[found[0]].load()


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
        small = {name: each for name, each in arrays.stored.items() if math.prod(each.shape) <= 20_000_000}
        found = Arrays(path, small).pick("attributes", asked, lambda each: len(each.shape) == each.axes == 2)
    if found is None or found.ndim != 2 or found.dtype.kind not in "biuf":
        raise InputError(f"{path} must hold a matrix of attributes, of up to 20 million numbers.")
    return found


def _numpy(path: Path, files: ExitStack) -> dict[str, Stored]:
    if path.suffix.lower() != ".npz":
        array = np.load(path, mmap_mode="r")
        return {path.stem: Stored(array.shape, lambda: array)}
    archive, stored = files.enter_context(zipfile.ZipFile(path)), {}
    for member in (name for name in archive.namelist() if name.endswith(".npy")):
        file = files.enter_context(archive.open(member))
        first_version = np.lib.format.read_magic(file) == (1, 0)
        shape, _, _ = (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(
            file
        )
        stored[member.removesuffix(".npy")] = Stored(shape, partial(np.load, files.enter_context(archive.open(member))))
    return stored


def _hdf5(path: Path, files: ExitStack) -> dict[str, Stored]:
    import h5py

    stored: dict[str, Stored] = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            stored[name] = Stored(item.shape, lambda: item[()])

    files.enter_context(h5py.File(path)).visititems(note)
    return stored


def _matlab(path: Path, files: ExitStack) -> dict[str, Stored]:
    def load(name: str) -> np.ndarray:
        return read_variables(path, [name])[name]

    return {name: Stored(shape, partial(load, name)) for name, shape in variable_shapes(path).items()}


def _safetensors(path: Path, files: ExitStack) -> dict[str, Stored]:
    from safetensors.torch import load_file

    return _tensors(load_file(path))


def _torch(path: Path, files: ExitStack) -> dict[str, Stored]:
    import torch

    with warnings.catch_warnings(action="ignore"):
        content = torch.load(path, "cpu", weights_only=True)
    if isinstance(content, list | tuple):
        content = dict(enumerate(content))
    return _tensors(content if isinstance(content, dict) else {path.stem: content})


def _tensors(content: dict[Any, Any]) -> dict[str, Stored]:
    import torch

    def load(value: Any) -> np.ndarray:
        if isinstance(value, list):
            return np.array(value)
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)

    kept = {str(name): value for name, value in content.items() if isinstance(value, torch.Tensor | list)}
    return {
        name: Stored(tuple(getattr(value, "shape", None) or [len(value)]), partial(load, value))
        for name, value in kept.items()
        if getattr(value, "ndim", 1)
    }


READERS = {"NumPy": _numpy, "HDF5": _hdf5, "MATLAB": _matlab, "safetensors": _safetensors, "PyTorch": _torch}
