"""Results go to standard output, and progress to standard error. No text is ever read as markup."""

import ctypes
import errno
import json
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from czsl.api.calls import Notes
from czsl.spelling import as_flags


def say(text: object = "") -> None:
    print(text, flush=True)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)  # a progress bar, if one is showing, stays below it


def show_log() -> None:
    logger = logging.getLogger("czsl")
    logger.handlers = [Notes(as_flags)]
    logger.propagate = False
    logger.setLevel(logging.INFO)


class Forgiving:
    """A stream whose reader may leave, as `head` does, without ending the work."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._forgiving():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):  # the second is a terminal that has closed
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


@contextmanager
def answer(as_json: bool) -> Iterator[dict[str, Any]]:
    """Yields the JSON object to fill. With --json it is all that reaches standard output."""
    record: dict[str, Any] = {}
    if not as_json:
        yield record
        return
    standard_output = os.dup(1)
    os.dup2(2, 1)  # for what C code and child processes print
    try:
        with redirect_stdout(sys.stderr):
            yield record
    finally:
        ctypes.CDLL(None).fflush(None)
        sys.stdout.flush()
        os.dup2(standard_output, 1)
        os.close(standard_output)
    say(json.dumps(record, indent=2))


def command_line(*words: object) -> str:
    """A command as the user can type it: `czsl` is on the PATH only where its environment is active."""
    program = Path(sys.executable).with_name("czsl")
    if program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    return shlex.join(["czsl" if shutil.which("czsl") else str(program), *map(str, words)])


def where(out: Path | None) -> list[object]:
    """The words that point a suggested command at the same results."""
    return ["--out", out] if out else []
