"""Writes docs/api.md from the docstrings of the public names: `python -m scripts.api_reference`."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import czsl
from czsl import fields
from czsl.api.arguments import as_keywords

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """# API reference

`python -m scripts.api_reference` makes this page from the docstrings. [From Python](python.md) has an example.
`**options` stands for the keywords in the [groups of options](#options) that are listed under a function.
For example, `czsl.train` lists the group Protocol, so you can pass that group's keyword `tasks` to `czsl.train`.
The [glossary](glossary.md) defines terms such as task, seen class, seen offset, calibration, trial, study and mHA.

Every example assumes `import czsl`, and most examples use the small synthetic dataset `demo`. The tests run the
examples, except for lines that are marked `+SKIP`, which need a download, photographs, a server or a cluster.
"""
# A dataclass field, with the comment that describes the field. `record` is czsl's own.
FIELD = re.compile(r"(?m)^    (?!record)([a-z]\w*): [^#\n]+(?:# (.*))?$")


def page() -> str:
    public = [getattr(czsl, name) for name in czsl.__all__]
    functions = list(filter(inspect.isfunction, public))
    classes = list(filter(inspect.isclass, public))
    calls = functions + [member for cls in classes for member in vars(cls).values()]
    groups = dict.fromkeys(group for call in calls for group in getattr(call, "option_classes", ()))

    parts = [HEAD, "## Functions\n"]
    parts += [f"### czsl.{function.__name__}\n\n{_call(function)}\n" for function in functions]
    parts.append("## Classes\n")
    parts += [_class(cls) for cls in classes]
    parts.append("## Options\n")
    parts += [f"### {group.__name__}\n\n{_options(group)}\n" for group in groups]
    return "\n".join(parts)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def _call(function: Any) -> str:
    links = [f"[{group.__name__}](#{group.__name__.lower()})" for group in getattr(function, "option_classes", ())]
    options = f"Options: {', '.join(links)}." if links else ""
    return _paragraphs(f"`{_signature(function)}`", _prose(function), options, _example(function))


def _signature(function: Any) -> str:
    written = inspect.signature(inspect.unwrap(function))
    named = [
        each.replace(annotation=each.empty) for name, each in written.parameters.items() if name not in ("self", "cls")
    ]
    returned = re.sub(r"(\w+\.)+|'", "", inspect.formatannotation(written.return_annotation))
    return f"{function.__name__}{inspect.Signature(named)} -> {returned}"


def _docstring(thing: Any) -> str:
    """Returns a docstring without the options that `takes` appends, or the form feed that ends click's help."""
    text = inspect.cleandoc(thing.__doc__ or "").replace("\f\n", "")
    return text.partition("\n\nOptions:")[0]


def _prose(thing: Any) -> str:
    """Returns a docstring as Markdown, up to its example."""
    text = _docstring(thing).partition("\n\nExample:\n")[0]
    return _paragraphs(*map(_section, text.split("\n\n")))


def _section(paragraph: str) -> str:
    """Turns a section such as `Args:` into a list, and `Returns:` into a sentence. Other text is unchanged."""
    title, _, body = paragraph.partition("\n")
    if not re.fullmatch(r"\w+:", title):
        return paragraph
    if title == "Returns:":
        return f"{title} {' '.join(body.split())}"
    entries = textwrap.dedent(body).replace("\n    ", " ")
    return f"{title}\n\n" + re.sub(r"(?m)^(\S+):", r"- `\1`:", entries)


def _example(thing: Any) -> str:
    """Returns a docstring's example as a code block, or an empty string if there is no example."""
    example = _docstring(thing).partition("\n\nExample:\n")[2]
    return f"```pycon\n{textwrap.dedent(example)}\n```" if example else ""


def _class(cls: type) -> str:
    attributes = "\n".join(_attributes(cls))
    return _paragraphs(f"### czsl.{cls.__name__}", _prose(cls), attributes, _example(cls), *_methods(cls)) + "\n"


def _documented_members(cls: type) -> dict[str, Any]:
    members = {name: getattr(member, "__func__", member) for name, member in vars(cls).items()}
    return {name: member for name, member in members.items() if member.__doc__ and not name.startswith("_")}


def _attributes(cls: type) -> Iterator[str]:
    """Yields a list item for each field and each property."""
    if dataclasses.is_dataclass(cls) and all(field.metadata for field in dataclasses.fields(cls)):
        yield _options(cls)
    elif dataclasses.is_dataclass(cls):
        for name, comment in FIELD.findall(inspect.getsource(cls)):
            yield f"- `{name}`: {comment}." if comment else f"- `{name}`"
    for name, member in _documented_members(cls).items():
        if isinstance(member, property | cached_property):
            yield f"- `{name}`: {' '.join(_prose(member).split())}"


def _methods(cls: type) -> Iterator[str]:
    for name, member in _documented_members(cls).items():
        if inspect.isfunction(member):
            yield f"#### {cls.__name__}.{name}\n\n{_call(member)}"


def _options(cls: Any) -> str:
    return "\n".join(f"- `{each.name}`: {as_keywords(fields.described(each))}" for each in dataclasses.fields(cls))


if __name__ == "__main__":
    PAGE.write_text(page())
