"""Writes docs/api.md from the docstrings of the public names: `python -m scripts.api_reference`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import czsl
from czsl import fields
from czsl.api.arguments import as_keywords

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """# API reference

`python -m scripts.api_reference` makes this page from the docstrings. [From Python](python.md) has examples.
`**options` are the keywords in the [groups](#options) that a call names.
"""


def page() -> str:
    public = [getattr(czsl, name) for name in czsl.__all__]
    functions, classes = [x for x in public if inspect.isfunction(x)], [x for x in public if inspect.isclass(x)]
    calls = [*functions, *(member for cls in classes for member in vars(cls).values())]
    groups = dict.fromkeys(group for call in calls for group in getattr(call, "option_classes", ()))
    parts = [HEAD, "## Functions\n", *(f"### czsl.{each.__name__}\n\n{_call(each)}\n" for each in functions)]
    parts += ["## Classes\n", *map(_class, classes), "## Options\n"]
    return "\n".join([*parts, *(f"### {group.__name__}\n\n{_options(group)}\n" for group in groups)])


def _call(function: Any) -> str:
    links = [f"[{group.__name__}](#{group.__name__.lower()})" for group in getattr(function, "option_classes", ())]
    paragraphs = [f"`{_signature(function)}`", _prose(function), f"Options: {', '.join(links)}." if links else ""]
    return "\n\n".join(filter(None, paragraphs))


def _signature(function: Any) -> str:
    written = inspect.signature(inspect.unwrap(function))
    named = [
        each.replace(annotation=each.empty) for name, each in written.parameters.items() if name not in ("self", "cls")
    ]
    returned = re.sub(r"(\w+\.)+|'", "", inspect.formatannotation(written.return_annotation))
    return f"{function.__name__}{inspect.Signature(named)} -> {returned}"


def _prose(thing: Any) -> str:
    """A docstring in Markdown, whose sections become lists."""
    text = inspect.cleandoc(thing.__doc__ or "").partition("\n\nOptions:")[0].replace("\n" + " " * 8, " ")
    return re.sub(r"(?m)^    (?=\S)", "- ", re.sub(r"(?m)^(\w+):$", r"\1:\n", text))


def _class(cls: type) -> str:
    return "\n\n".join(filter(None, [f"### czsl.{cls.__name__}", _prose(cls), "\n".join(_members(cls))])) + "\n"


def _members(cls: type) -> Iterator[str]:
    if dataclasses.is_dataclass(cls) and all(field.metadata for field in dataclasses.fields(cls)):
        yield _options(cls)
    elif dataclasses.is_dataclass(cls):  # whose fields have their help in comments
        for name, comment in re.findall(r"(?m)^    (?!record)([a-z]\w*): [^#\n]+(?:# (.*))?$", inspect.getsource(cls)):
            yield f"- `{name}`{f': {comment}.' if comment else ''}"
    for name, member in vars(cls).items():
        member = getattr(member, "__func__", member)
        if name.startswith("_") or not member.__doc__:
            continue
        if isinstance(member, property | cached_property):
            yield f"- `{name}`: {' '.join(_prose(member).split())}"
        elif inspect.isfunction(member):
            yield "- " + re.sub(r"\n(?=.)", "\n  ", _call(member).replace("\n\n", ": ", 1))


def _options(cls: Any) -> str:
    return "\n".join(f"- `{each.name}`: {as_keywords(fields.described(each))}" for each in dataclasses.fields(cls))


if __name__ == "__main__":
    PAGE.write_text(page())
