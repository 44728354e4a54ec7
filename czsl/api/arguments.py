"""Presents options as Python's keywords: in a function's signature, in its docstring, and in messages."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from czsl import fields, options, spelling
from czsl.lazy import FROM_CLI
from czsl.request import Request

F = TypeVar("F", bound=Callable[..., Any])

# The keywords whose flags take no value.
_SWITCHES = {
    field.name
    for group in filter(dataclasses.is_dataclass, vars(options).values())
    for field in dataclasses.fields(group)
    if field.default is False
}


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
    """Spells the options that a text marks as Python's keywords."""
    return spelling.as_keywords(text, _SWITCHES)


def for_caller(text: str) -> str:
    """Spells the options that a text marks as flags in a command, and as keywords in a call from Python."""
    return spelling.as_flags(text) if FROM_CLI.get() else as_keywords(text)
