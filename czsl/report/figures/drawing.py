"""What all figures share."""

import io
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from czsl.data.source import SYNTHETIC
from czsl.files import replacing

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


def styled() -> AbstractContextManager[None]:
    """Applies czsl's style while drawing and saving, and then restores the caller's."""
    return mpl.rc_context(STYLE)


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure

    def content(self, suffix: str) -> bytes:
        if SYNTHETIC in self.caption:  # the file travels without its caption
            self.figure.suptitle("Synthetic data", color="grey")
        with warnings.catch_warnings(action="ignore"):  # it would warn of each glyph that the font lacks
            self.figure.savefig(file := io.BytesIO(), format=suffix, bbox_inches="tight")
        return file.getvalue()

    def save(self, folder: Path, formats: Sequence[str]) -> None:
        for suffix in formats:
            with replacing(folder / f"{self.name}.{suffix}") as temporary:
                temporary.write_bytes(self.content(suffix))


def panels(count: int, columns: int = 3, **options: Any) -> tuple[Figure, list[Any]]:
    columns, rows = min(count, columns), -(-count // columns)
    figure = Figure((PANEL[0] * max(columns, 1.5), PANEL[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int = 1) -> None:
    figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)


def line_style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number % 4]}  # equal curves stay visible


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
