"""How results are worded, wherever they show."""

from collections.abc import Mapping
from typing import Any


def marks(summary: Mapping[str, Any], confirmed: bool | None = None) -> list[str]:
    """What a reader must know before comparing a run's score with another."""
    config = summary["config"]
    flags = {
        "transductive": summary["transductive"],
        "inductive": not summary["transductive"],
        "calibrated": config["params"]["seen_offset"] != 0,
        "quick": config["quick"],
        "synthetic": config["data"]["synthetic"],
        "confirmed": confirmed,
        "unconfirmed": confirmed is False,
    }
    return [flag for flag, raised in flags.items() if raised]


def shown(value: object) -> str:
    """A hyperparameter, as it would be typed, to three digits."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)


def assignments(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in params.items())


def spread(statistic: Mapping[str, Any] | None) -> str:
    """Mean ± sample standard deviation."""
    if statistic is None:
        return "–"
    return f"{statistic['mean']:.1f}" + ("" if statistic["std"] is None else f" ± {statistic['std']:.1f}")


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"
