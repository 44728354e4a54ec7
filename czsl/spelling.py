"""How a message names an option, and how each interface spells that option.

A message is a plain string, because it may cross processes. It marks an option by putting the flag in backticks,
together with the value if there is one:

    message         Give `--seeds 5` or more, or leave out `--quick`.
    command line    Give --seeds 5 or more, or leave out --quick.
    Python          Give `seeds=5` or more, or leave out `quick=True`.

Only a span that starts with a flag is a mark, so a whole command such as `czsl train --config best.yaml` stays as it
is. Text that is stored, or that goes into a report, passes through `as_flags` first, and so never holds a mark.
"""

import re
from collections.abc import Container

MARK = re.compile(r"`(--([a-z][a-z0-9-]*)(?:[ =]([^`\n]+))?)`")
# The words that stand for a value of the user's choice, as in `--labels FILE`.
_PLACEHOLDERS = ("DIR", "FILE", "N", "NAME", "TITLE")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-?\d+)?")
# Every other keyword is its flag's name, with underscores.
_KEYWORDS = {"as": "name", "class": "classes", "prompt": "prompts"}


def as_flags(text: str) -> str:
    """Spells the marked options as the command line does."""
    return MARK.sub(r"\1", text)


def as_keywords(text: str, switches: Container[str]) -> str:
    """Spells the marked options as Python does. `switches` holds the keywords whose flags take no value."""

    def spell(mark: re.Match[str]) -> str:
        _, flag, value = mark.groups()
        keyword = _KEYWORDS.get(flag, flag.replace("-", "_"))
        if value is None:
            return f"`{keyword}=True`" if keyword in switches else f"`{keyword}`"
        return f"`{keyword}={_argument(keyword, value)}`"

    return MARK.sub(spell, text)


def _argument(keyword: str, value: str) -> str:
    """Writes a flag's value as Python code."""
    key, _, assigned = value.partition("=")
    if keyword == "set":
        return f"{{{key!r}: {_literal(assigned)}}}"
    if keyword == "vary":
        items = ", ".join(map(_literal, assigned.split(",")))
        return f"{{{key!r}: [{items}]}}"
    if keyword == "sbatch":
        return f"[{_literal(value)}]"
    return _literal(value)


def _literal(value: str) -> str:
    if value in _PLACEHOLDERS or _NUMBER.fullmatch(value):
        return value
    is_quoted = value.startswith("'") and value.endswith("'")
    return repr(value[1:-1] if is_quoted else value)
