"""A traceback that starts where the user's code does."""

import traceback
from itertools import dropwhile
from pathlib import Path

from czsl.libraries import is_library


def users_traceback(error: BaseException) -> str:
    """If no frame is the user's, it is the whole traceback."""
    described = traceback.TracebackException.from_exception(error)
    frames = list(dropwhile(lambda frame: is_library(frame.filename), described.stack))
    if frames or isinstance(error, SyntaxError):
        described.stack = traceback.StackSummary.from_list(frames)
    return "".join(described.format()).rstrip()


def origin(error: BaseException) -> str:
    """Equal for errors of one type from one line, whatever values their messages hold."""
    frames = traceback.extract_tb(error.__traceback__)
    return " ".join([type(error).__name__, *(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[-1:])])
