"""Guards against a run that hangs, and against one that kills the interpreter."""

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
    """It is no Exception, so that a method's own handlers let it through."""


def timed_out(seconds: float, error: TimedOut | None = None) -> Failure:
    where = f"\n{users_traceback(error)}" if error else ""
    return Failure(f"It ran for longer than --trial-timeout, {duration(seconds)}.{where}", "configuration", "a timeout")


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Raises TimedOut in the block from that time on. It must run in the main thread."""
    if deadline == math.inf:
        yield
        return

    def interrupt(*_: object) -> None:
        raise TimedOut

    handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(0.001, deadline - time.monotonic()), 1)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


class CrashMarker:
    """A file that exists while a run goes on. If the run crashes the interpreter, Python writes a traceback into it.

    A kill from outside, by the user or for lack of memory, leaves the file empty. That is not the run's fault.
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
        return Failure(f"It killed the interpreter when it last ran.\n{where}", "configuration", "a crash")

    @contextmanager
    def set(self) -> Iterator[None]:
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
