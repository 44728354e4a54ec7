"""Keeping what a method prints, while it still reaches the terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

KEPT = 32_000  # characters at the start of a task's output, and as many at its end


class Recorder:
    def __init__(self) -> None:
        self._head, self._tail, self._dropped = "", "", 0
        self._thread: int | None = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._thread = threading.get_ident()
        try:
            with redirect_stdout(_Tee(sys.stdout, self)), redirect_stderr(_Tee(sys.stderr, self)):
                yield
        finally:
            self._thread = None

    def note(self, text: str) -> None:
        if threading.get_ident() != self._thread:
            return
        room = KEPT - len(self._head)
        self._head, self._tail = self._head + text[:room], self._tail + text[room:]
        if len(self._tail) > 2 * KEPT:
            self._dropped, self._tail = self._dropped + len(self._tail) - KEPT, self._tail[-KEPT:]

    def take(self) -> str:
        gap = f"\n[{self._dropped:,} characters left out]\n" if self._dropped else ""
        text, self._head, self._tail, self._dropped = self._head + gap + self._tail, "", "", 0
        return text


class _Tee:
    def __init__(self, stream: Any, recorder: Recorder) -> None:
        self._stream, self._recorder = stream, recorder

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._recorder.note(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)  # a debugger asks for the terminal behind it
