"""A traceback that starts where the user's code does."""

import traceback
from itertools import dropwhile
from pathlib import Path

from czsl.libraries import is_library


def users_traceback(error: BaseException) -> str:
    """Formats a traceback from the user's first frame on, or whole if no frame is the user's."""
    described = traceback.TracebackException.from_exception(error)
    frames = list(dropwhile(lambda frame: is_library(frame.filename), described.stack))
    if frames or isinstance(error, SyntaxError):
        described.stack = traceback.StackSummary.from_list(frames)
    return "".join(described.format()).rstrip()


def origin(error: BaseException) -> str:
    """Returns a key that is equal for errors of one type from one line, whatever their messages."""
    frames = traceback.extract_tb(error.__traceback__)
    return " ".join([type(error).__name__, *(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[-1:])])
