"""Formats values, counts and durations in the same way for messages, tables and figures."""

from collections.abc import Mapping
from typing import Any

MISSING = "–"


def shown(value: object) -> str:
    """Formats a hyperparameter's value as a user would type it. A float gets three significant digits."""
    if isinstance(value, list):
        items = ",".join(map(shown, value))
        return f"[{items}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        rounded = float(f"{value:.3g}")
        return f"{rounded:g}"  # formatting twice gives 1230 instead of 1.23e+03
    return str(value)


def assignments(params: Mapping[str, Any]) -> str:
    """Formats hyperparameters as in `lr=0.001 epochs=5`."""
    return " ".join(f"{name}={shown(value)}" for name, value in params.items())


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    """Formats a time in a fitting unit, as in `4.2 s` or `35 min`."""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            decimals = 1 if seconds < 10 * size else 0
            return f"{seconds / size:.{decimals}f} {unit}"
    decimals = 1 if seconds < 10 else 0
    return f"{seconds:.{decimals}f} s"
