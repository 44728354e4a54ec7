"""The style, the layout and the colours that all figures share.

A function that draws a figure starts with `panels` and returns a `Picture`. Such functions run inside `styled()`, so
that the user's own Matplotlib settings do not change. `Picture.numbers` reads the drawn points back from the figure,
so a figure's CSV file needs no code of its own.

Every figure is as wide as one column of a paper, so its text is printed at the size at which it is drawn. More panels
and longer labels make a figure taller, and never wider.
"""

import io
import math
import re
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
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
from czsl.report.tables.numbers import without_rounding_error

COLUMN = 3.3  # the width of every figure, in inches
SMALL_TEXT = 7  # in points
CHARACTERS_AN_INCH = 16  # of small text, with room for wide letters
STYLE: Any = {
    "text.parse_math": False,  # a $ in a name does not start a formula
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": SMALL_TEXT,
    "ytick.labelsize": SMALL_TEXT,
    "legend.fontsize": SMALL_TEXT,
    "legend.columnspacing": 1.0,
    "lines.linewidth": 1.2,
    "lines.markersize": 5,
    "savefig.pad_inches": 0.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "czsl",
}
_BUNDLED_COLOURS = tuple(method.colour for method in METHODS.values())
_USER_COLOURS = ("#000000", "#c2007a", "#3b0f9e", "#5c4400")  # of users' own methods
_LINE_STYLES = ("-", "--", ":", "-.")
# The standard deviations of each line that has a band. `banded` stores them for `Picture.numbers`.
_DEVIATIONS: WeakKeyDictionary[Any, list[float]] = WeakKeyDictionary()


def styled() -> AbstractContextManager[None]:
    """Applies czsl's style while drawing and saving, and then restores the caller's style."""
    return mpl.rc_context(STYLE)


class Drawing(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure, even if the notebook has never imported pyplot."""
        file = io.BytesIO()
        with styled():
            self.savefig(file, format="png", dpi=150, bbox_inches="tight")
        return file.getvalue()


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure
    # The data and the protocol. They are drawn into the figure, because its file may be shared without the caption.
    subject: str = ""

    def __post_init__(self) -> None:
        if self.subject:
            subject = wrapped(self.subject, COLUMN)
            self.figure.suptitle(subject, fontsize=SMALL_TEXT, color="0.3")
            self.figure.set_figheight(self.figure.get_figheight() + 0.12 * len(subject.splitlines()))

    def content(self, suffix: str) -> bytes:
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # Matplotlib would warn of each glyph that the font lacks
            self.figure.savefig(file, format=suffix, bbox_inches="tight")
        return file.getvalue()

    def numbers(self) -> list[list[object]]:
        """Returns a header, and a row for every point that the figure shows."""
        rows: list[list[object]] = [["panel", "series", "x axis", "x", "y axis", "y", "sd"]]
        for axes in self.figure.axes:
            for artist, points in _drawn_series(axes):
                label = str(artist.get_label())
                series = "" if label.startswith("_") else label  # Matplotlib's own labels start with _
                deviations = chain(_DEVIATIONS.get(artist, ()), repeat(None))
                for (x, y), deviation in zip(points, deviations, strict=False):
                    x_cells = [_one_line(axes.xaxis.get_label_text()), _tick_label_or_value(axes.xaxis, x)]
                    y_cells = [_one_line(axes.yaxis.get_label_text()), _tick_label_or_value(axes.yaxis, y)]
                    rows.append([_one_line(axes.get_title()), series, *x_cells, *y_cells, deviation])
        return rows

    def save(self, folder: Path, formats: Sequence[str]) -> None:
        for suffix in formats:
            with replacing(folder / f"{self.name}.{suffix}") as temporary:
                temporary.write_bytes(self.content(suffix))


def wrapped(text: str, inches: float) -> str:
    """Breaks text into lines that fit into `inches`. The spaces stay, so that `_one_line` can undo the breaks."""
    return textwrap.fill(text, int(CHARACTERS_AN_INCH * inches), drop_whitespace=False)


def _one_line(text: str) -> str:
    return text.replace("\n", "")


def _drawn_series(axes: Any) -> Iterator[tuple[Any, Any]]:
    """Yields each line, each set of dots and each bar of a panel, together with its (x, y) points."""
    for line in axes.lines:
        if line.get_transform() == axes.transData:  # this leaves out reference lines that cross the whole panel
            yield line, line.get_xydata()
    for collection in axes.collections:
        if isinstance(collection, PathCollection):
            yield collection, collection.get_offsets()
    for bars in axes.containers:
        for bar in bars:  # all bars are horizontal
            yield bar, [(bar.get_width(), bar.get_center()[1])]


def _tick_label_or_value(axis: Any, value: float) -> object:
    """Returns the label of the tick at `value` if the axis has fixed or named ticks. Otherwise returns the value."""
    if isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
        labels = dict(zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False))
        position = round(value, 9)
        if position in labels:
            return _one_line(labels[position].get_text())
    return float(value)


def by_kind(pictures: Iterable[Picture]) -> dict[str, Figure]:
    """Draws the pictures, and returns their figures by kind. The kind is the start of the name, such as "progress"."""
    figures = {}
    with styled():
        for picture in pictures:
            kind = re.match("seen-unseen|[a-z]+", picture.name)
            assert kind
            figures[kind[0]] = picture.figure
    return figures


def panels(count: int, columns: int | None = None, **options: Any) -> tuple[Figure, list[Any]]:
    """Returns a new figure and its `count` panels, with `columns` in a row. `options` go to `subplots`.

    By default, up to three panels are stacked, and more panels stand in pairs.
    """
    columns = columns or (1 if count <= 3 else 2)
    rows = math.ceil(count / columns)
    height = 2.3 if count == 1 else 1.45 * rows
    figure = Drawing((COLUMN, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def _panel_width(axes: Any) -> float:
    """Estimates the width of a panel in inches, without its labels."""
    columns: int = axes.get_gridspec().ncols
    return (COLUMN - 0.5) / columns - 0.1


def name_panel(axes: Any, *, title: str = "", x: str = "", y: str = "") -> None:
    """Sets a panel's title and the labels of its axes, on as many lines as they need."""
    width = _panel_width(axes)
    height = axes.figure.get_figheight() / axes.get_gridspec().nrows
    axes.set(title=wrapped(title, width), xlabel=wrapped(x, max(width, 1.2)), ylabel=wrapped(y, height - 0.3))


def name_ticks(axes: Any, places: Sequence[float], labels: Sequence[str]) -> None:
    """Labels the x axis at `places`. The labels stand upright if they would touch each other."""
    needed = len(labels) * (1 + max(map(len, labels))) / CHARACTERS_AN_INCH
    axes.set_xticks(places, labels, rotation=90 if needed > _panel_width(axes) else 0)


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int = 3) -> None:
    """Adds a legend with at most `columns` columns, and with fewer columns if the labels are long."""
    handle_width = 0.4  # in inches
    entry_width = handle_width + max(map(len, labels), default=0) / CHARACTERS_AN_INCH
    columns = max(1, min(columns, int(COLUMN / entry_width)))
    lines = [wrapped(label, COLUMN - handle_width) for label in labels]
    figure.legend(handles, lines, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, borderaxespad=0)


def line_styles(methods: Sequence[str]) -> list[dict[str, Any]]:
    """Returns a colour and a line style for each row, given the name of each row's method.

    A method has the same colour in every figure. If an earlier row has already taken that colour, the row gets a spare
    colour, which no method in this figure has. Bundled methods take their colours before users' methods.
    """
    colours: dict[int, str] = {}
    bundled_first = sorted(range(len(methods)), key=lambda row: methods[row] not in METHODS)
    for row in bundled_first:
        colour = _usual_colour(methods[row])
        if colour not in colours.values():
            colours[row] = colour
    unused = [colour for colour in _BUNDLED_COLOURS + _USER_COLOURS if colour not in colours.values()]
    spare_colours = cycle(unused or _USER_COLOURS)

    styles = []
    for row in range(len(methods)):
        colour = colours[row] if row in colours else next(spare_colours)
        # Dashes keep equal curves visible, and tell rows apart in a print without colour.
        line_style = _LINE_STYLES[row % len(_LINE_STYLES)]
        styles.append({"color": colour, "linestyle": line_style})
    return styles


def _usual_colour(method: str) -> str:
    if method in METHODS:
        return METHODS[method].colour
    checksum = zlib.crc32(method.encode())
    return _USER_COLOURS[checksum % len(_USER_COLOURS)]


def banded(axes: Any, places: Any, means: np.ndarray, deviations: np.ndarray, label: str, style: dict[str, Any]) -> Any:
    """Draws `means` at the x values `places`, in a band of ± `deviations`, and returns the line."""
    (line,) = axes.plot(places, means, marker=".", label=label, **style)
    axes.fill_between(places, means - deviations, means + deviations, color=line.get_color(), alpha=0.15, lw=0)
    _DEVIATIONS[line] = list(map(without_rounding_error, deviations.tolist(), means.tolist()))
    return line


def mean_curve(axes: Any, curves: Any, label: str, style: dict[str, Any]) -> Any:
    """Draws the mean of several curves over steps 1, 2, …, in a band of one standard deviation."""
    values = np.array(curves)
    deviations = values.std(axis=0, ddof=1) if len(values) > 1 else np.zeros(values.shape[1])
    whole_numbers(axes)
    steps = np.arange(values.shape[1]) + 1
    return banded(axes, steps, values.mean(axis=0), deviations, label, style)


def whole_numbers(axes: Any) -> None:
    axes.xaxis.get_major_locator().set_params(integer=True)


def plain_log_scale(axes: Any, ratio: float) -> None:
    """Makes the x axis logarithmic, with labels such as 0.01. `ratio` is its largest value divided by its smallest."""
    axes.set_xscale("log")
    room = max(3, int(2.5 * _panel_width(axes)))  # the number of labels that fit
    has_room_for_threes = 2 * math.log10(ratio) < room
    axes.xaxis.get_major_locator().set_params(subs=(1, 3) if has_room_for_threes else (1,), numticks=room + 1)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter(lambda value, _: "")


def labelled_below(axes: Any, columns: int) -> None:
    handles, labels = axes.get_legend_handles_labels()
    legend_below(axes.figure, handles, labels, columns)
