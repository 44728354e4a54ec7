"""Presents options as Python's keywords: in a function's signature, in its docstring, and in messages."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

from czsl import fields, options
from czsl.protocol.settings import Protocol
from czsl.request import Request

F = TypeVar("F", bound=Callable[..., Any])

# Text in quotes, which must stay as it is; or a flag, and the word that follows the flag.
_QUOTED_OR_FLAG = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|(?<![\w/=-])--([a-z]+(?:-[a-z]+)*)(?![\w=-])( [\w.=]*\w)?")


def takes(request: type[Request]) -> Callable[[F], F]:
    """Lists a request's options in a function's docstring and signature, for `help()` and for completion."""
    listed = [field for group in request.groups() for field in dataclasses.fields(group)]

    def document(function: Any) -> Any:
        lines = [inspect.cleandoc(function.__doc__), "", "Options:"]
        for field in listed:
            line = as_keywords(f"{field.name}: {fields.described(field)}")
            lines.append(textwrap.fill(line, 112, initial_indent=" " * 4, subsequent_indent=" " * 8))
        function.__doc__ = "\n".join(lines)

        signature = inspect.signature(function)
        parameters = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        for field in listed:
            if field.name not in signature.parameters:
                parameters.append(inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None))
        function.__signature__ = signature.replace(parameters=parameters)
        function.option_classes = request.groups()
        return function

    return document


def as_keywords(text: str) -> str:
    """Rewrites the flags in a message as Python's keywords. Quoted text, commands and tracebacks stay as they are."""
    message, traceback, rest = text.partition("Traceback (most recent call last)")
    return _QUOTED_OR_FLAG.sub(_keyword, message) + traceback + rest


def _keyword(match: re.Match[str]) -> str:
    name = (match[1] or "").replace("-", "_")
    kinds = _kinds_of_option(name)
    if not kinds:
        return match[0]
    following = match[2] or ""
    if bool in kinds:
        return f"`{name}=True`{following}"
    word = following.strip()
    if name == "set" and "=" in word:
        key, _, value = word.partition("=")
        literal = value if re.fullmatch(r"[-0-9.e]+", value) else repr(value)
        return f"`set={{{key!r}: {literal}}}`"
    if word.isupper() or re.fullmatch(r"[\d.]+", word):
        return f"`{name}={word}`"
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    if word in choices or re.search(r"[\d_]", word):  # an ordinary word of the sentence has no digit or underscore
        return f"`{name}={word!r}`"
    return f"`{name}`{following}"


def _kinds_of_option(name: str) -> list[Any]:
    groups: list[Any] = [Protocol, *filter(dataclasses.is_dataclass, vars(options).values())]
    return [kind for group in groups if name in fields.names(group) for kind in fields.kinds(group, name)]
