"""Fields of frozen dataclasses that carry their help and limits, and are parsed from what people type."""

import dataclasses
import math
import os
import re
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NewType, TypeVar, Union, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

from czsl.errors import InputError, canonical, choose

T = TypeVar("T")
Seconds = NewType("Seconds", float)

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "null"}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_HINTS: WeakKeyDictionary[type, dict[str, Any]] = WeakKeyDictionary()


class OptunaObject:
    """In an option's type, it says that Python may give one of Optuna's objects in place of a name."""


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    above: float | None = None,
    high: float | None = None,
    metavar: str | None = None,
    mark: str | None = None,
) -> Any:
    """Declares a hyperparameter or an option, with its help and its limits.

    Args:
        default: the default value.
        help: one line that says what the value means.
        low: the smallest value that is allowed.
        above: a number that the value must exceed.
        high: the largest value that is allowed.
        metavar: the word that stands for the value in a flag's help.
        mark: for an option of a run, the label of results whose value is not the default. `{}` stands for the value.

    Returns:
        A field for a frozen dataclass.

    Example:
        >>> from dataclasses import dataclass
        >>> from czsl.methods import Config, option
        >>> @dataclass(frozen=True)
        ... class MyConfig(Config):
        ...     lr: float = option(0.001, "the learning rate", above=0)
        >>> MyConfig().lr
        0.001
    """
    metadata = {"help": help, "low": low, "above": above, "high": high, "metavar": metavar, "mark": mark}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def type_hints(cls: type, namespace: Mapping[str, Any] | None = None) -> dict[str, Any]:
    if cls not in _HINTS:
        _HINTS[cls] = get_type_hints(cls, localns=dict(namespace) if namespace else None)
    return _HINTS[cls]


def names(cls: type) -> list[str]:
    return list(_fields(cls))


def described(field: dataclasses.Field) -> str:
    """An option's help as a sentence, with its default unless the help gives that itself."""
    text = field.metadata["help"]
    default = field.default
    unsaid = "Default" not in text and default is not False and default not in (None, math.inf, dataclasses.MISSING)
    return f"{text}. Default: {default}." if unsaid else f"{text}."


def sequence_type(cls: type, name: str) -> type | None:
    """`list` or `tuple`, for a field that holds one. It is stored as a list."""
    return next((get_origin(kind) for kind in kinds(cls, name) if get_origin(kind) in (list, tuple)), None)


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    return cls(**parse_all(cls, values))


def parse_all(cls: type, values: Mapping[str, Any]) -> dict[str, Any]:
    parsed = {}
    for given, raw in values.items():
        if (name := field_name(cls, given)) in parsed:
            raise InputError(f"{name} is given twice. Keep one.")
        parsed[name] = parse(cls, name, raw)
    return parsed


def field_name(cls: type, given: str) -> str:
    return choose("hyperparameter" if "seen_offset" in names(cls) else "key", given, names(cls))


def kinds(cls: type, name: str) -> tuple[Any, ...]:
    """The alternatives in a field's type."""
    hint = type_hints(cls)[name]
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def parse(cls: type, name: str, raw: object) -> Any:
    """`raw` as the field's type, within the field's limits."""
    alternatives = kinds(cls, name)
    if OptunaObject in alternatives and not isinstance(raw, str):
        return raw
    if (len(alternatives) == 1 or OptunaObject in alternatives) and get_origin(alternatives[0]) is Literal:
        return choose(name, raw, get_args(alternatives[0]))
    if raw is None and type(None) in alternatives:
        return None
    if Seconds in alternatives:
        return seconds(raw)
    for kind in alternatives:
        try:
            value = _convert(kind, raw)
        except (ValueError, KeyError, OverflowError):
            continue
        if kind in (int, float):
            _check_limits(name, value, _fields(cls)[name].metadata)
        return value
    expected = " or ".join(map(_kind_name, alternatives))
    stray_comma = isinstance(raw, str) and "," in raw and not sequence_type(cls, name)
    hint = " Write numbers with a decimal point and no commas." if stray_comma else ""
    given = "empty" if raw in (None, "") else repr(raw)
    raise InputError(f"{name} must be {expected}, not {given}.{hint}")


def parse_keyword(cls: type, name: str, raw: object) -> Any:
    """Like `parse`, with the types that only an option can have: any object, a path, a list and a dict."""
    alternatives = kinds(cls, name)
    first = alternatives[0]
    if Any in alternatives:
        return raw
    if Path in alternatives:
        return as_path(raw, name)
    if first == list[str]:
        return [str(item) for item in as_list(raw)]
    if get_origin(first) is list:
        return as_list(raw)
    if get_origin(first) is dict:
        if not isinstance(raw, Mapping):
            raise InputError(f"{name} takes a dict, not {raw!r}.")
        return dict(raw)
    return parse(cls, name, raw)


def as_path(given: object, what: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, not {given!r}.")
    return Path(given).expanduser()


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def truth(name: str, raw: object) -> bool:
    if canonical(raw) not in _TRUTH:
        raise InputError(f"{name} must be true or false, not {raw!r}.")
    return _TRUTH[canonical(raw)]


def seconds(given: object) -> float:
    """A length of time: a number of seconds, or text such as 1h30m."""
    if isinstance(given, int | float) and given >= 0:
        return float(given)
    text = str(given).lower().replace(" ", "")
    part = r"(\d+(?:\.\d+)?)(min|[smhd])"
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        text = "{}h{}m{}s".format(*clock.groups())
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"({part})+", text):
        raise InputError(f"'{given}' is not a length of time. Write seconds, or 45m, 2h, 1h30m, 3d or 01:30:00.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))


def _fields(cls: Any) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(cls)}


def _kind_name(kind: Any) -> str:
    if get_origin(kind) in (list, tuple):
        return f"a list with commas, each item {_kind_name(get_args(kind)[0])}"
    return _KIND_NAMES.get(kind) or " or ".join(map(str, get_args(kind)))


def _convert(kind: Any, raw: Any) -> Any:
    if isinstance(raw, tuple | range):
        raw = list(raw)
    elif getattr(raw, "ndim", 0):
        raw = raw.tolist()
    if get_origin(kind) in (list, tuple) and raw is not None:
        return _convert_items(kind, raw)
    if raw is None or isinstance(raw, list | dict):
        raise ValueError
    if get_origin(kind) is Literal:
        return {canonical(choice): choice for choice in get_args(kind)}[canonical(raw)]
    if kind is bool:
        return _TRUTH[canonical(raw)]
    if kind is str:
        return str(raw)
    number = float(str(raw))
    if kind not in (int, float) or not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError
    return kind(number)


def _convert_items(kind: Any, raw: Any) -> list[Any]:
    """Converts a list, or text such as "[1, 2]" or "1,2"."""
    items = raw
    if not isinstance(raw, list):
        items = [item.strip(" '\"") for item in str(raw).strip("[]() ").split(",") if item]
    item_kinds = get_args(kind)
    if get_origin(kind) is list or ... in item_kinds:
        item_kinds = item_kinds[:1] * len(items)
    return [_convert(item_kind, item) for item_kind, item in zip(item_kinds, items, strict=True)]


def _check_limits(name: str, value: float, limits: Mapping[str, Any]) -> None:
    low = limits.get("low")
    above = limits.get("above")
    high = limits.get("high")
    if low is not None and value < low:
        raise InputError(f"{name} must be at least {low}, not {value}.")
    if above is not None and value <= above:
        raise InputError(f"{name} must be above {above}, not {value}.")
    if high is not None and value > high:
        raise InputError(f"{name} must be at most {high}, not {value}.")
