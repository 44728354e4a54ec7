"""How results are worded, wherever they show."""

from collections.abc import Mapping
from typing import Any

MISSING = "–"


def shown(value: object) -> str:
    """A hyperparameter, as it would be typed, to three digits."""
    if isinstance(value, list):
        return f"[{','.join(map(shown, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)


def assignments(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in params.items())


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"
