"""Describes an error in a user's method."""

import traceback
from itertools import dropwhile
from pathlib import Path

from czsl.libraries import is_library


def users_traceback(error: BaseException) -> str:
    """Formats a traceback from the user's first frame on, or all frames if none is the user's."""
    described = traceback.TracebackException.from_exception(error)
    frames = list(dropwhile(lambda frame: is_library(frame.filename), described.stack))
    if frames or isinstance(error, SyntaxError):
        described.stack = traceback.StackSummary.from_list(frames)
    return "".join(described.format()).rstrip()


def origin(error: BaseException) -> str:
    """Returns a key that is equal for errors of one type from one line, whatever their messages."""
    frames = traceback.extract_tb(error.__traceback__)
    error_type = type(error).__name__
    if not frames:
        return error_type
    last = frames[-1]
    return f"{error_type} {Path(last.filename).name}:{last.lineno}"
