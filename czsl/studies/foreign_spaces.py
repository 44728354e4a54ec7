"""A line of a search space in the syntax of W&B, Hydra or Ray, put into czsl's own."""

import math
import re
from collections.abc import Mapping
from typing import Any

_CALL = re.compile(r"(?:\w+\.)*(q?(?:log)?(?:uniform|randint)|choice|grid_search|interval|range|tag|int)\((.*)\)", re.S)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def czsl_form(entry: Any) -> str | None:
    """None if it is in none of those."""
    if isinstance(entry, Mapping):
        return _of_mapping({str(key).lower(): value for key, value in entry.items()})
    if not isinstance(entry, str):
        return None
    if re.fullmatch(rf"{_NUMBER}(\s*,\s*{_NUMBER}){{2,}}", entry.strip()):
        return _choices(entry.split(","))
    if not (call := _CALL.fullmatch(entry.strip())):
        return None
    name, inner = call.groups()
    if name in ("choice", "grid_search"):
        return _choices(inner.strip(" []").split(","))
    if len(numbers := re.findall(rf"(?<![\w.]){_NUMBER}", inner)) < 2:
        return None
    if name == "range" or "randint" in name:  # which leave their top out
        step = float(numbers[2]) if numbers[2:] else 1
        numbers[1] = f"{float(numbers[1]) - (0 if name.startswith('q') else step):g}"
    return _range(numbers[0], numbers[1], "log" in entry, numbers[2] if numbers[2:] else None)


def _of_mapping(keys: Mapping[str, Any]) -> str | None:
    if listed := next((keys[name] for name in ("values", "grid_search", "options") if name in keys), None):
        return _choices(listed if isinstance(listed, list) else [listed])
    if "value" in keys:
        return str(keys["value"])
    if not keys.keys() & {"min", "max", "lower", "upper", "distribution", "type"}:
        return None
    if isinstance(keys.get("choices"), list):
        return _choices(keys["choices"])
    low: Any
    high: Any
    low, high = (
        next((keys[name] for name in names if name in keys), "…")
        for names in (("min", "lower", "low"), ("max", "upper", "high"))
    )
    kind = str(keys.get("distribution") or keys.get("type") or "")
    if kind in ("log_uniform", "q_log_uniform") and {type(low), type(high)} <= {int, float} and high < 100:
        low, high = (f"{math.exp(exponent):.3g}" for exponent in (low, high))  # W&B takes these as exponents
    return _range(low, high, "log" in kind or keys.get("log") is True, keys.get("q") or keys.get("step"))


def _choices(values: list[Any]) -> str:
    return f"{{choices: [{', '.join(str(value).strip() for value in values)}]}}"


def _range(low: object, high: object, log: bool, step: object) -> str:
    more = ", log: true" if log else f", step: {step}" if step else ""
    return f"{{low: {low}, high: {high}{more}}}"
