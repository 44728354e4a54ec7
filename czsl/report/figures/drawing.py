"""What all figures share."""

import io
import re
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, cycle, repeat
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib as mpl
import numpy as np
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from czsl.files import replacing
from czsl.methods.registry import METHODS

STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "czsl",
}
PANEL = 3.3, 2.7  # inches
_BUNDLED = (  # in the order of METHODS
    *("#d62728", "#ff9896", "#e377c2", "#2ca02c", "#9467bd", "#8c564b", "#c5b0d5", "#c49c94", "#bcbd22"),
    *("#17becf", "#1f77b4", "#ff7f0e", "#7f7f7f", "#e6ab02", "#006d5b", "#98df8a", "#aec7e8"),
)
_OWN = "#000000", "#c2007a", "#3b0f9e", "#5c4400"
_DEVIATIONS = WeakKeyDictionary[Any, list[float]]()  # of each line that has a band


def styled() -> AbstractContextManager[None]:
    """Applies czsl's style while drawing and saving, and then restores the caller's."""
    return mpl.rc_context(STYLE)


class Drawing(Figure):
    def _repr_png_(self) -> bytes:
        """Shows it in a notebook that has never imported pyplot."""
        with styled():
            self.savefig(file := io.BytesIO(), format="png", dpi=110, bbox_inches="tight")
        return file.getvalue()


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure
    subject: str = ""  # its data and protocol, which are drawn into it, since the file travels without its caption

    def __post_init__(self) -> None:
        if self.subject:
            lines = textwrap.wrap(self.subject, int(17 * self.figure.get_figwidth()))
            self.figure.suptitle("\n".join(lines), fontsize=7.5, color="0.3")
            self.figure.set_figheight(self.figure.get_figheight() + 0.13 * len(lines))

    def content(self, suffix: str) -> bytes:
        with warnings.catch_warnings(action="ignore"):  # it would warn of each glyph that the font lacks
            self.figure.savefig(file := io.BytesIO(), format=suffix, bbox_inches="tight")
        return file.getvalue()

    def numbers(self) -> list[list[object]]:
        """Every point that it draws, as a table."""
        rows: list[list[object]] = [["panel", "series", "x axis", "x", "y axis", "y", "sd"]]
        for axes in self.figure.axes:
            lines = [line for line in axes.lines if line.get_transform() == axes.transData]
            dots = [each for each in axes.collections if isinstance(each, PathCollection)]
            series: list[tuple[Any, Any]] = [(each, each.get_xydata()) for each in lines]
            series += [(each, each.get_offsets()) for each in dots]
            series += [(bar, [(bar.get_width(), bar.get_center()[1])]) for bars in axes.containers for bar in bars]
            for artist, points in series:
                name = "" if (label := str(artist.get_label())).startswith("_") else label
                for (x, y), deviation in zip(points, chain(_DEVIATIONS.get(artist, ()), repeat(None)), strict=False):
                    across, up = (
                        [axis.get_label_text(), _named(axis, at)] for axis, at in ((axes.xaxis, x), (axes.yaxis, y))
                    )
                    rows.append([axes.get_title(), name, *across, *up, deviation])
        return rows

    def save(self, folder: Path, formats: Sequence[str]) -> None:
        for suffix in formats:
            with replacing(folder / f"{self.name}.{suffix}") as temporary:
                temporary.write_bytes(self.content(suffix))


def by_kind(pictures: Iterable[Picture]) -> dict[str, Figure]:
    """Draws the pictures. A kind is what a picture's name starts with."""
    with styled():
        return {re.match("seen-unseen|[a-z]+", each.name)[0]: each.figure for each in pictures}  # type: ignore[index]


def panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Any]]:
    columns, rows = min(count, columns), -(-count // columns)
    figure = Drawing((PANEL[0] * max(columns, 1.5), PANEL[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int = 1) -> None:
    figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)


def line_styles(methods: Sequence[str]) -> list[dict[str, Any]]:
    """A method has its own colour in every figure. Its further rows take colours that no method here has."""
    colours: dict[int, str] = {}
    for number, method in sorted(enumerate(methods), key=lambda pair: pair[1] not in METHODS):
        own = _BUNDLED[[*METHODS].index(method)] if method in METHODS else _OWN[zlib.crc32(method.encode()) % len(_OWN)]
        if own not in colours.values():
            colours[number] = own
    spare = cycle([colour for colour in (*_BUNDLED, *_OWN) if colour not in colours.values()] or _OWN)
    return [  # dashes keep equal curves visible, and tell rows apart in grey print
        {"color": colours.get(number) or next(spare), "linestyle": ("-", "--", ":", "-.")[number % 4]}
        for number in range(len(methods))
    ]


def banded(axes: Any, places: Any, means: np.ndarray, deviations: np.ndarray, label: str, style: dict[str, Any]) -> Any:
    (line,) = axes.plot(places, means, marker=".", label=label, **style)
    axes.fill_between(places, means - deviations, means + deviations, color=line.get_color(), alpha=0.15, lw=0)
    _DEVIATIONS[line] = deviations.tolist()
    return line


def mean_curve(axes: Any, curves: Any, label: str, style: dict[str, Any]) -> Any:
    """Draws the mean of several curves over steps 1, 2, …, in a band of one standard deviation."""
    values = np.array(curves)
    deviations = values.std(axis=0, ddof=1) if len(values) > 1 else np.zeros(values.shape[1])
    whole_numbers(axes)
    return banded(axes, np.arange(values.shape[1]) + 1, values.mean(axis=0), deviations, label, style)


def _named(axis: Any, value: float) -> object:
    """A value, or its name on an axis that has named places."""
    fixed = isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator)
    names = dict(zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)) if fixed else {}
    return names[round(value, 9)].get_text() if round(value, 9) in names else float(value)


def whole_numbers(axes: Any) -> None:
    axes.xaxis.get_major_locator().set_params(integer=True)


def plain_log_scale(axes: Any, ratio: float) -> None:
    """Makes an axis logarithmic, with plain labels. `ratio` is that of the axis's ends."""
    axes.set_xscale("log")
    axes.xaxis.get_major_locator().set_params(subs=(1, 3) if ratio < 500 else (1,))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter(lambda value, _: "")


def labelled_below(axes: Any, columns: int) -> None:
    handles, labels = axes.get_legend_handles_labels()
    legend_below(axes.figure, handles, labels, columns)
