"""The failures that czsl explains in one message, with no traceback."""

import difflib
from collections.abc import Iterable

from czsl.spelling import as_flags


class CzslError(Exception):
    """The base class of czsl's errors. A call raises this error when it fails for a reason that czsl can explain.

    Example:
        >>> try:
        ...     czsl.load("no-such-folder")
        ... except czsl.CzslError as error:
        ...     print(error)
        There is no results folder or model at no-such-folder.
    """

    exit_code = 1

    @property
    def marked(self) -> str:
        """The message, with each option that it names in backticks. czsl uses this text inside other messages."""
        return super().__str__()

    def __str__(self) -> str:
        return as_flags(self.marked)


class InputError(CzslError):
    """The error that a call raises when an argument or a file is wrong. The message names the cause and the fix.

    Example:
        >>> czsl.train("demo", "eszsl", seed=-1)
        Traceback (most recent call last):
        czsl.errors.InputError: seed must be at least 0, not -1.
    """

    exit_code = 2


class NoSuchDataError(InputError):
    """A dataset, or one of its files, is not on this machine."""


class DamagedError(InputError):
    """A file that czsl stored no longer holds what was written."""


class MethodError(CzslError):
    """A method does not do what every method must."""


class DivergedError(CzslError):
    """Training produced values that are not finite."""


def lacks_memory(error: BaseException) -> bool:
    """Whether an error means that memory ran out. torch reports that as a plain RuntimeError."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))


def canonical(name: object) -> str:
    """A name without the differences that people type: letter case, stray spaces, and - for _."""
    return str(name).strip().casefold().replace("-", "_").replace(" ", "_")


def choose(kind: str, name: object, valid: Iterable[str]) -> str:
    """The valid name that `name` spells, or an error that offers the nearest."""
    spellings = {canonical(option): option for option in valid}
    if canonical(name) in spellings:
        return spellings[canonical(name)]
    nearest = difflib.get_close_matches(canonical(name), spellings, n=1, cutoff=0.5)
    hint = f" Did you mean '{spellings[nearest[0]]}'?" if nearest else ""
    raise InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(spellings.values())}.")
