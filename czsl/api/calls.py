"""What surrounds every public call: its progress shows, its errors are czsl's, and it leaves the process as it was."""

import errno
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from czsl.errors import CzslError, InputError, lacks_memory
from czsl.lazy import environment_kept

_WRONG_PATH = (errno.EACCES, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EROFS, errno.ENAMETOOLONG)
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)  # a progress bar, if one shows, stays below


class _Speaking:
    """czsl's logger speaks during a call, unless the caller has set logging up. Calls may overlap, in threads."""

    def __init__(self) -> None:
        self._lock, self._calls, self._notes = threading.Lock(), 0, Notes()

    def __enter__(self) -> None:
        logger = logging.getLogger("czsl")
        with self._lock:
            self._calls += 1
            if self._calls == 1:
                self._level = logger.level
                if not logger.hasHandlers():
                    logger.addHandler(self._notes)
                    logger.setLevel(logger.level or logging.INFO)

    def __exit__(self, *exception: object) -> None:
        logger = logging.getLogger("czsl")
        with self._lock:
            self._calls -= 1
            if not self._calls and self._notes in logger.handlers:
                logger.removeHandler(self._notes)
                logger.setLevel(self._level)


_SPEAKING = _Speaking()


@contextmanager
def public_call() -> Iterator[None]:
    """Also a decorator."""
    try:
        with _SPEAKING, environment_kept():
            yield
    except OSError as error:
        cause = f"{error.strerror or error}: {error.filename}." if error.filename else f"{error.strerror or error}."
        if error.errno in _FULL_DISK:
            cause += " The disk is full. What had finished is saved: make room, and run the same command."
        raise (InputError if error.errno in _WRONG_PATH else CzslError)(cause) from error
    except (MemoryError, RuntimeError) as error:
        if not lacks_memory(error):
            raise
        raise CzslError(
            "Out of memory. What had finished is saved. Use fewer classes, or a machine with more."
        ) from error
