"""Reads MATLAB files of every version as NumPy arrays.

A file of version 7.3 is an HDF5 file, which h5py reads. SciPy reads the older, "classic" versions.
"""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # SciPy loads scipy.io on first use, so the many processes that read no MATLAB file never load it

from czsl.data.dataset import MAX_FEATURE_VALUES
from czsl.errors import InputError

# The first bytes of files that are often found in place of a MATLAB file, and what to tell the user about each.
_NOT_MATLAB = {
    b"<": "a web page, which a failed download leaves behind. Download it again",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the data",
}


def read_variables(path: Path, required: Collection[str], optional: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Reads variables as arrays, with their axes in MATLAB's order. A cell array of names becomes a string vector."""
    import h5py

    try:
        with path.open("rb") as file:
            start = file.read(128).lstrip()
        for signature, explanation in _NOT_MATLAB.items():
            if start.startswith(signature):
                raise InputError(f"{path} is not a MATLAB file but {explanation}.")
        read = _read_hdf5 if h5py.is_hdf5(path) else _read_classic
        variables = read(path, set(required) | set(optional))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can raise nearly anything in these readers
        raise InputError(f"Cannot read {path} as a MATLAB file ({error}). Is it cut short or damaged?") from error
    missing = [name for name in required if name not in variables]
    if missing:
        raise InputError(f"{path} has no variable '{missing[0]}'. It needs: {', '.join(required)}.")
    return variables


def variable_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    import h5py

    if not h5py.is_hdf5(path):
        return {name: shape for name, shape, _ in scipy.io.whosmat(path)}
    with h5py.File(path) as file:
        return {name: item.shape[::-1] for name, item in file.items() if isinstance(item, h5py.Dataset)}


def _read_classic(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    for name, shape, _ in scipy.io.whosmat(path):
        _check_size(path, name, shape)
    variables = scipy.io.loadmat(path, variable_names=wanted)
    return {name: _unwrap(value) for name, value in variables.items() if name in wanted}


def _unwrap(value: Any) -> np.ndarray:
    if scipy.sparse.issparse(value):
        return value.toarray()
    if value.dtype == object:
        return np.array(["".join(map(str, np.ravel(cell))) for cell in value.ravel()])
    return value


def _read_hdf5(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    import h5py

    variables = {}
    with h5py.File(path) as file:
        for name in wanted & set(file):
            _check_size(path, name, file[name].shape)
            if h5py.check_ref_dtype(file[name].dtype):
                cells = file[name][()].ravel()
                encoded = [file[cell][()].astype("<u2").tobytes() for cell in cells]
                variables[name] = np.array([text.decode("utf-16") for text in encoded])
            else:
                variables[name] = file[name][()].T
    return variables


def _check_size(path: Path, name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_FEATURE_VALUES:
        raise InputError(f"'{name}' in {path} has shape {shape}: over the limit of {MAX_FEATURE_VALUES:,} values.")
