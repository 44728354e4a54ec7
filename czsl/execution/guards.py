"""Guards against a run that hangs, and against one that kills the interpreter."""

import faulthandler
import fcntl
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from czsl.labels import duration
from czsl.methods.loader.tracebacks import users_traceback
from czsl.training.failure import Failure

SILENT_DEATHS = 2  # one may be the user's own `kill -9`
_STARTED = "started\n"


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
    """A file that exists while a run goes on in this process. One that is left behind shows a crash."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def earlier_crash(self) -> Failure | None:
        """Returns the failure of a run that killed the interpreter, and forgets it."""
        try:
            with self.path.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # which fails while another process runs it
                text = file.read()
        except OSError:
            return None
        if not (dump := text.replace(_STARTED, "")) and text.count(_STARTED) < SILENT_DEATHS:
            return None
        self.path.unlink()
        how = (
            f"\n{dump.partition('Extension modules')[0].strip()}" if dump else " That happened twice: is memory short?"
        )
        return Failure(f"It killed the interpreter when it last ran.{how}", "configuration", "a crash")

    @contextmanager
    def set(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.write(file.fileno(), _STARTED.encode())
            was_enabled = faulthandler.is_enabled()
            faulthandler.enable(file, all_threads=False)
            try:
                yield
            finally:
                faulthandler.disable()
                if was_enabled and sys.__stderr__:
                    faulthandler.enable(sys.__stderr__)
                self.path.unlink(missing_ok=True)
