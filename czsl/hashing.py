"""Digests and seeds that are the same in every process and every release."""

import hashlib
import json

import numpy as np


def digest(value: object) -> str:
    """Hashes anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_arrays(*arrays: np.ndarray) -> str:
    """Hashes the shapes and the bytes of the arrays."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(repr(array.shape).encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]


def derive_seed(seed: int, *purpose: str | int) -> int:
    """Returns a separate seed for each purpose, so that one use of randomness never shifts another."""
    return int(digest([seed, *purpose]), 16) % 2**31
