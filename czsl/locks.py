"""Locks on files. A lock is released when its holder ends, even if the holder is killed.

A lock normally uses the system's `flock`. Some file systems, such as Lustre, may lack `flock`. There a lock is a lease:
a file that its holder keeps refreshing, and that anyone may take over after LEASE_SECONDS without a refresh. A plain
marker file would not do, because only the holder's own machine could tell that the holder had died.
"""

import errno
import fcntl
import os
import time
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 60


def file_lock(path: Path) -> BaseFileLock:
    """Returns a lock on the path, which is not yet acquired."""
    if _has_flock(path.parent):
        return FileLock(path)
    return SoftFileLease(_lease(path), lease_duration=LEASE_SECONDS)


def take(lock: BaseFileLock) -> bool:
    """Acquires a lock unless a live process holds it, and returns whether the lock was acquired."""
    # Wait until a dead holder's lease has run out. Any other lock needs a short wait, as `is_held` briefly takes it.
    timeout = 1.2 * LEASE_SECONDS if isinstance(lock, SoftFileLease) else 0.5
    try:
        lock.acquire(timeout=timeout)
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
    except Timeout:
        return True
    except OSError:  # the folder is read-only
        return False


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
