"""Locks on files, which end with their holder, however that ends."""

import errno
import fcntl
import os
import time
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 60


def file_lock(path: Path) -> BaseFileLock:
    """Lustre may lack flock. A plain marker could then be cleared only by its own host, so it is a lease instead."""
    return FileLock(path) if _has_flock(path.parent) else SoftFileLease(_lease(path), lease_duration=LEASE_SECONDS)


def take(lock: BaseFileLock) -> bool:
    """Acquires a lock unless a live process holds it. A dead one's lease is seen to run out."""
    try:
        lock.acquire(
            timeout=1.2 * LEASE_SECONDS if isinstance(lock, SoftFileLease) else 0.5
        )  # `is_held` takes an instant
    except Timeout:
        return False
    return True


def is_held(path: Path) -> bool:
    try:
        if _lease(path).exists():
            return time.time() - _lease(path).stat().st_mtime < LEASE_SECONDS
        if not (path.exists() and _has_flock(path.parent)):
            return False
        with FileLock(path, timeout=0):
            return False
    except OSError as error:  # which a Timeout is too; any other means a read-only folder
        return isinstance(error, Timeout)


def _lease(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")


def _has_flock(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.ENOSYS, errno.EOPNOTSUPP)
    finally:
        os.close(descriptor)
    return True
