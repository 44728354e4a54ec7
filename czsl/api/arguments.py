"""Checks a call's keywords against its option classes, and documents them in its docstring and signature."""

import dataclasses
import inspect
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from czsl import fields, options
from czsl.errors import InputError, choose
from czsl.protocol.settings import Protocol

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_QUOTED_OR_FLAG = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|(?<![\w/=-])--([a-z]+(?:-[a-z]+)*)(?![\w=-])( [\w.=]*\w)?")


class Arguments:
    """The parsed keywords of one call. None stands for a keyword that was not given."""

    def __init__(self, classes: Sequence[type], keywords: Mapping[str, Any]) -> None:
        owners = {name: cls for cls in classes for name in fields.names(cls)}
        for name in keywords.keys() - owners.keys():
            raise InputError(f"Write the keyword '{name}' as {choose('keyword', name, owners)}.")
        self.values = {name: _parse(owners[name], name, raw) for name, raw in keywords.items() if raw is not None}

    def given(self, cls: type) -> dict[str, Any]:
        """Returns only the options that were given, since some defaults come from a dataset or a file."""
        return {name: self.values[name] for name in fields.names(cls) if name in self.values}

    def build(self, cls: type[T]) -> T:
        return cls(**self.given(cls))


def takes(classes: Sequence[type]) -> Callable[[F], F]:
    """Lists these classes' options in a function's docstring and signature, for `help()` and for completion."""

    def document(function: Any) -> Any:
        signature, listed = inspect.signature(function), [each for cls in classes for each in dataclasses.fields(cls)]
        lines = [as_keywords(f"{each.name}: {fields.described(each)}") for each in listed]
        wrapped = (textwrap.fill(line, 112, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Options:", *wrapped])
        named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        further = [each.name for each in listed if each.name not in signature.parameters]
        keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in further]
        function.__signature__, function.option_classes = signature.replace(parameters=[*named, *keywords]), classes
        return function

    return document


def as_keywords(text: str) -> str:
    """Rewrites the flags in a message as Python's keywords. Quoted text, commands and tracebacks stay as they are."""
    message, traceback, rest = text.partition("Traceback (most recent call last)")
    return _QUOTED_OR_FLAG.sub(_keyword, message) + traceback + rest


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {given!r}.")
    return Path(given).expanduser()


def as_list(given: Any) -> list[Any]:
    return [*given] if isinstance(given, list | tuple) else [given]


def _parse(cls: type, name: str, raw: object) -> Any:
    """`fields.parse`, and the types that only an option can have: any object, a path, a list of either, a dict."""
    kinds = fields.kinds(cls, name)
    if Any in kinds:
        return raw
    if Path in kinds:
        return as_path(raw, name)
    if get_origin(kinds[0]) is list:
        return [*map(str, as_list(raw))] if get_args(kinds[0]) == (str,) else as_list(raw)
    if get_origin(kinds[0]) is dict:
        if not isinstance(raw, Mapping):
            raise InputError(f"{name} takes a dict, not {raw!r}.")
        return dict(raw)
    return fields.parse(cls, name, raw)


def _keyword(match: re.Match[str]) -> str:
    name, following = (match[1] or "").replace("-", "_"), match[2] or ""
    classes = [Protocol, *filter(dataclasses.is_dataclass, vars(options).values())]
    kinds = [kind for cls in classes if name in fields.names(cls) for kind in fields.kinds(cls, name)]  # type: ignore[arg-type]
    choices, word = [x for kind in kinds if get_origin(kind) is Literal for x in get_args(kind)], following.strip()
    if not kinds:
        return match[0]
    if bool in kinds:
        return f"`{name}=True`{following}"
    if name == "set" and "=" in word:
        key, _, value = word.partition("=")
        return f"`set={{{key!r}: {value if re.fullmatch(r'[-0-9.e]+', value) else repr(value)}}}`"
    if word.isupper() or re.fullmatch(r"[\d.]+", word):
        return f"`{name}={word}`"
    if word in choices or re.search(r"[\d_]", word):  # no word of a sentence looks so
        return f"`{name}={word!r}`"
    return f"`{name}`{following}"
