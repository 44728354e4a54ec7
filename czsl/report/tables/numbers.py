"""Cells that hold numbers. People read a cell's text, and a CSV file gets the unrounded numbers behind the text."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from czsl.labels import MISSING, duration
from czsl.protocol.gain import Statistic
from czsl.protocol.metrics import METRICS
from czsl.storage.experiment import Cell, Contrast

# Floating-point arithmetic leaves errors such as 1.7e-14 where the exact result is 0. A number counts as such an error
# if it is smaller than this share of the values that it was computed from.
ROUNDING_ERROR = 1e-12


class Numbers(str):
    """A cell's text, such as "61.2 ± 0.4", together with its values, such as `{"": 61.23, "sd": 0.41}`.

    In a CSV file each value gets a column. The value's key is added to the name of the table's column.
    """

    values: Mapping[str, object]


def numbers(text: str, values: Mapping[str, object]) -> Numbers:
    cell = Numbers(text)
    cell.values = values
    return cell


def without_rounding_error(value: float, scale: float = 1.0) -> float:
    """Returns 0 for a `value` that is only a rounding error of numbers as large as `scale`."""
    return 0.0 if abs(value) < ROUNDING_ERROR * max(abs(scale), 1.0) else value


def exact(score: Statistic) -> Statistic:
    """Returns the score without rounding errors, so that equal runs have a deviation of exactly 0."""
    std = score.std and without_rounding_error(score.std, score.mean)
    return replace(score, mean=without_rounding_error(score.mean), std=std)


def exact_differences(cell: Cell) -> Cell:
    """Returns the cell without rounding errors in its differences, so that equal rows differ by exactly 0."""

    def cleaned(contrast: Contrast, scale: float) -> Contrast:
        low = contrast.low and without_rounding_error(contrast.low, scale)
        high = contrast.high and without_rounding_error(contrast.high, scale)
        return replace(contrast, mean=without_rounding_error(contrast.mean, scale), low=low, high=high)

    own_contrasts = {}
    for metric, contrast in cell.own_contrasts.items():
        score = cell.metrics.get(metric)
        own_contrasts[metric] = cleaned(contrast, score.mean if score else 1.0)
    return replace(cell, contrast=cell.contrast and cleaned(cell.contrast, scale=100), own_contrasts=own_contrasts)


def cell_text(metric: str, score: Statistic | None) -> Numbers:
    """Formats a metric's mean and deviation in the way that suits the metric's unit."""
    if not score:
        return no_score("not declared" if metric == "memory" else MISSING)
    score = exact(score)
    if metric == "seconds":
        text = duration(score.mean)
    elif metric in ("memory", "parameters"):
        text = f"{score.mean:,.0f}"
    elif metric in METRICS:
        text = str(score)
    else:
        text = _in_any_unit(score)
    return numbers(text, {"": score.mean, "sd": score.std})


def no_score(text: str) -> Numbers:
    return numbers(text, {"": None, "sd": None})


def _in_any_unit(score: Statistic) -> str:
    """Gives the mean three significant digits, or more if the deviation's first digit lies further to the right."""
    if not score.std:
        return f"{score.mean:.{_decimals(score.mean, digits=3)}f}"
    size = max(abs(score.mean), score.std)
    decimals = max(_decimals(size, digits=3), _decimals(score.std, digits=1))
    decimals = min(decimals, _decimals(size, digits=6))  # single-precision arithmetic has no more digits
    if not round(score.std, decimals):
        return _in_any_unit(replace(score, std=None))
    return f"{score.mean:z.{decimals}f} ± {score.std:.{decimals}f}"


def _decimals(value: float, digits: int) -> int:
    """Returns how many decimal places show `digits` significant digits of `value`."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    return max(0, digits - 1 - magnitude)


def published_values(printed: str | None) -> dict[str, float | None]:
    """Reads a published score, such as "27.80" or "27.80 ± 0.53". Other text gives no number."""
    mean, _, deviation = (printed or "").partition("±")
    values: dict[str, float | None] = {"published": None, "published sd": None}
    with suppress(ValueError):
        values["published"] = float(mean)
        values["published sd"] = float(deviation)
    return values


def interval_cell(low: float | None, high: float | None, digits: str = ".1f") -> Numbers:
    text = MISSING if low is None else f"{low:+{digits}} to {high:+{digits}}"
    return numbers(text, {"low": low, "high": high})


def duration_cell(seconds: float) -> Numbers:
    return numbers(duration(seconds), {"(seconds)": seconds})
