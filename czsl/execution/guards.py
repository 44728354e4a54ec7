"""Guards against a run that hangs, and against a run that crashes the interpreter.

A timer signal raises `TimedOut` inside a run that has passed its deadline. A crash, such as a segmentation fault,
cannot be caught. So Python's `faulthandler` writes the traceback into a marker file, and the executor reads that file
before it tries the run again.
"""

import faulthandler
import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from czsl.labels import duration
from czsl.methods.loader.tracebacks import users_traceback
from czsl.training.failure import Failure


class TimedOut(BaseException):
    """A run has passed its deadline. This is a BaseException, so a method's `except Exception` does not catch it."""


def timed_out(seconds: float, error: TimedOut | None = None) -> Failure:
    where = f"\n{users_traceback(error)}" if error else ""
    message = f"The run took longer than `--trial-timeout`, {duration(seconds)}.{where}"
    return Failure(message, "configuration", "a timeout")


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Raises TimedOut in the block once `time.monotonic()` passes the deadline. Works only in the main thread."""
    if deadline == math.inf:
        yield
        return

    def interrupt(*_: object) -> None:
        raise TimedOut

    previous_handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        delay = max(0.001, deadline - time.monotonic())  # a delay of 0 would turn the timer off
        signal.setitimer(signal.ITIMER_REAL, delay, 1)  # it repeats each second, in case a method catches TimedOut
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


class CrashMarker:
    """A file that exists while a run goes on. If the run crashes the interpreter, Python writes a traceback into it.

    A kill from outside, by the user or for lack of memory, leaves the file empty, and is not the run's fault.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def earlier_crash(self) -> Failure | None:
        """Returns the failure of a run that crashed the interpreter."""
        try:
            dump = self.path.read_text(errors="replace")
        except OSError:
            return None
        if "Fatal Python error" not in dump:
            return None
        where = dump.partition("Extension modules")[0].strip()
        return Failure(f"The last attempt at this run killed the interpreter.\n{where}", "configuration", "a crash")

    @contextmanager
    def set(self) -> Iterator[None]:
        """Creates the file for the time of the block, and sends the traceback of any crash into the file."""
        if not self.path.parent.is_dir():  # this node does not share the results folder
            yield
            return
        with self.path.open("w") as file:
            was_enabled = faulthandler.is_enabled()
            faulthandler.enable(file, all_threads=False)
            try:
                yield
            finally:
                faulthandler.disable()
                if was_enabled and sys.__stderr__:
                    faulthandler.enable(sys.__stderr__)
                self.clear()

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
