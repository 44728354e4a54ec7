"""Makes a command's flags from its option classes."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from czsl import fields
from czsl.errors import InputError, canonical
from czsl.fields import Seconds, seconds
from czsl.request import Request
from czsl.spelling import as_flags

Decorator = Callable[[Any], Any]


class UserPath(click.Path):
    def __init__(self, **options: Any) -> None:
        super().__init__(path_type=Path, **options)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(Path(value).expanduser(), param, ctx)  # no shell expands the ~ of --out=~/runs


class Duration(click.ParamType):
    """A length of time, converted to seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return seconds(value)
        except InputError as error:
            self.fail(str(error))


class Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.")


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Spells the options that the help marks as flags."""
        super().__init__(*args, **kwargs)
        self.help = self.help and as_flags(self.help)
        for param in self.params:
            if isinstance(param, click.Option) and param.help:
                param.help = as_flags(param.help)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses a flag that is given twice. click would keep the last value and silently drop the first."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        repeatable = [
            click.Option([*each.opts, str(each.name)], multiple=True, is_flag=each.is_flag) for each in options
        ]
        shadow = click.Command(None, params=[*repeatable, click.Argument(["rest_"], nargs=-1)], add_help_option=False)
        values = shadow.make_context(None, list(args), resilient_parsing=True, ignore_unknown_options=True).params
        for option in options:
            given = dict.fromkeys(values.get(str(option.name)) or ())
            if not option.multiple and len(given) > 1:
                raise click.UsageError(
                    f"{option.opts[0]} is given as both {' and '.join(map(str, given))}. Keep one.", ctx
                )
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def one_of(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were typed. Their names are the keywords of the Python interface."""
    return {name: value for name, value in flags.items() if value is not False and value not in (None, (), {})}


def _assignments(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in given if "=" not in text]:
        raise click.BadParameter(f"'{wrong[0]}' must be KEY=VALUE, with no spaces, as in epochs=5.")
    chosen: dict[str, tuple[str, str]] = {}
    for key, _, value in (text.partition("=") for text in given):
        _, first = chosen.setdefault(canonical(key), (key.strip(), value.strip()))
        if first != value.strip():
            raise click.BadParameter(f"{key.strip()} is given as both {first} and {value.strip()}. Keep one.")
    return dict(chosen.values())


def _is_path(text: str) -> bool:
    return os.path.exists(text) or os.path.isfile(os.path.expanduser(text.rpartition(":")[0]))  # noqa: PTH110, PTH111, PTH113


def _lists(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    groups = ([text] if "=" in text or _is_path(text) else text.split(",") for text in given)
    return tuple(name.strip() for group in groups for name in group if name.strip())


def _values(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    vary: dict[str, list[str]] = {}
    for key, equals, values in (text.partition("=") for text in given):
        if not equals or not values.strip():
            raise click.BadParameter(f"'{key}' must be KEY=A,B,C, with no spaces, as in lambda_i=0,1,10.")
        if canonical(key) in map(canonical, vary):
            raise click.BadParameter(f"{key.strip()} is varied twice. List its values once.")
        vary[key.strip()] = [value.strip() for value in values.strip(" []").split(",") if value.strip()]
    return vary


# How the repeatable flags that are not plain lists are typed.
_REPEATED: dict[str, dict[str, Any]] = {
    "set": {"callback": _assignments},
    "tag": {"callback": _assignments},
    "vary": {"callback": _values},
    "dataset": {"callback": _lists},
    "method": {"callback": _lists},
    "header": {"is_flag": False, "flag_value": "yes"},
}
_SPELLINGS = {
    "metrics": ["--metrics", "--metric"],
    "classes": ["--class"],
    "prompts": ["--prompt"],
    "tolerations": ["--toleration"],
}


def flag(cls: type, name: str) -> Decorator:
    """The flag of one option. It has no default here, so that `given` can tell which were typed."""
    field = cls.__dataclass_fields__[name]  # type: ignore[attr-defined]
    kind = fields.kinds(cls, name)[0]
    spellings = [f"--{name.replace('_', '-')}"]
    text = fields.described(field)
    settings: dict[str, Any] = {"is_flag": True} if kind is bool else {"type": _type(kind, field.metadata)}
    if fields.sequence_type(cls, name) is tuple:  # one value, or several with commas
        settings = {}
    if get_origin(kind) in (list, dict):
        spellings = _SPELLINGS.get(name, spellings)
        text += " Repeatable."
        settings = {"multiple": True, **_REPEATED.get(name, {})}
    return click.option(*spellings, name, help=text, metavar=field.metadata["metavar"], **settings)


def flags(*classes: type) -> Decorator:
    """The flags of these requests and groups of options."""
    groups: list[type] = []
    for cls in classes:
        groups += cls.groups() if issubclass(cls, Request) else [cls]
    return together(*(flag(group, name) for group in groups for name in fields.names(group)))


def _type(kind: Any, limits: Mapping[str, Any]) -> click.ParamType:
    if get_origin(kind) is Literal:
        return one_of(*get_args(kind))
    if kind in (int, float):
        range_type = click.IntRange if kind is int else Amount
        if limits["above"] is not None:
            return range_type(limits["above"], limits["high"], min_open=True)
        return range_type(limits["low"], limits["high"])
    return {Path: UserPath(), Seconds: Duration()}.get(kind, click.STRING)


as_json = click.option(
    "--json", is_flag=True, help="Print the result as one JSON object. All other text goes to standard error."
)
