"""Wraps every public call: shows its progress, words its errors, and restores the process's environment."""

import errno
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from czsl.api.arguments import as_keywords, for_caller
from czsl.errors import CzslError, InputError, lacks_memory
from czsl.lazy import environment_kept
from czsl.options import Verbosity

_WRONG_PATH = (errno.EACCES, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EROFS, errno.ENAMETOOLONG)
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_ENDINGS: ContextVar[ExitStack | None] = ContextVar("endings", default=None)


class Notes(logging.Handler):
    def __init__(self, spell: Callable[[str], str]) -> None:
        super().__init__()
        self._spell = spell

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + self._spell(record.getMessage()), file=sys.stderr, flush=True)  # above any progress bar


class _LogPrinter:
    """Prints czsl's log during a call, unless the caller has set logging up. Calls may overlap, in threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._notes = Notes(as_keywords)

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


_LOG_PRINTER = _LogPrinter()


def endings() -> ExitStack:
    """What is undone or awaited as the outermost call ends. A command has printed its result by then."""
    stack = _ENDINGS.get()
    assert stack is not None
    return stack


def set_verbosity(verbosity: Verbosity) -> None:
    if verbosity.quiet:
        logger = logging.getLogger("czsl")
        endings().callback(logger.setLevel, logger.level)
        logger.setLevel(max(logger.level, logging.WARNING))


@contextmanager
def _outermost() -> Iterator[None]:
    with ExitStack() as stack:
        if _ENDINGS.get() is None:
            stack.callback(_ENDINGS.reset, _ENDINGS.set(stack))
        yield


@contextmanager
def public_call() -> Iterator[None]:
    """Shows progress, and turns failures of the system into czsl's errors. It is also a decorator."""
    try:
        with _LOG_PRINTER, environment_kept(), _outermost():
            yield
    except CzslError as error:
        error.args = (for_caller(error.marked),)
        raise
    except OSError as error:
        cause = f"{error.strerror or error}: {error.filename}." if error.filename else f"{error.strerror or error}."
        if error.errno in _FULL_DISK:
            cause += " The disk is full. What had finished is saved: make room, and run the same command."
        raise (InputError if error.errno in _WRONG_PATH else CzslError)(cause) from error
    except (MemoryError, RuntimeError) as error:
        if not lacks_memory(error):
            raise
        raise CzslError(
            "Out of memory. The finished runs are saved. Use fewer classes, or a machine with more memory."
        ) from error
