"""The failures that czsl explains in one message, with no traceback."""

import difflib
from collections.abc import Iterable


class CzslError(Exception):
    """czsl could not do what was asked. The message says why."""

    exit_code = 1


class InputError(CzslError):
    """The user's input is wrong. The message names the cause and the fix."""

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
