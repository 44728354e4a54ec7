"""A table in each of its forms. Every cell stays text."""

import io
import re
from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any

from czsl.files import to_csv
from czsl.lazy import import_rich
from czsl.report.tables.table import Table

FIGURE_SPACE = "\u2007"  # as wide as a digit
RANKED = "The best is bold, and the second underlined."


def text(table: Table) -> str:
    import_rich()
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    table = _aligned(table.for_reading(), " ")
    header = [name.replace(": ", "\n", 1) if table.groups else name for name in table.flat_header]
    grid, drawn = Grid(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), io.StringIO()
    for row in _cells(table, str, "{} *", "{}"):
        grid.add_row(*row)
    plain: dict[str, Any] = dict.fromkeys(["markup", "emoji", "highlight", "force_jupyter", "force_terminal"], False)
    Console(file=drawn, width=10_000, **plain).print(grid)  # a cut number would mislead
    lines = map(str.rstrip, drawn.getvalue().splitlines())
    return "\n".join(filter(None, [table.caption.replace(RANKED, "* marks the best."), *lines, *table.notes]))


def html(table: Table) -> str:
    table = _aligned(table.for_reading(), FIGURE_SPACE)
    spans = "".join(f'<th colspan="{span}">{escape(title)}</th>' for title, span in table.groups or ())
    head = "".join(f"<tr>{row}</tr>" for row in (spans, "".join(f"<th>{escape(x)}</th>" for x in table.header)) if row)
    kinds = ["long" if any(len(row[n]) >= 20 for row in table.rows) else "short" for n in range(len(table.header))]
    starts = [f'<td data-label="{escape(x)}" class="{kind}">' for x, kind in zip(table.flat_header, kinds, strict=True)]
    body = "".join(
        "<tr>" + "".join(f"{start}{cell}</td>" for start, cell in zip(starts, row, strict=True)) + "</tr>"
        for row in _cells(table, escape, "<b>{}</b>", "<u>{}</u>")
    )
    body = re.sub(f"<u>({FIGURE_SPACE}+)", r"\1<u>", body)
    caption = escape(table.caption).replace("\n", "<br>")
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in table.notes)
    return f'<p>{caption}</p><div class="wide"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>{notes}'


def csv(table: Table) -> str:
    notes = [[], *([note] for note in table.notes)] if table.notes else []
    rows = [table.flat_header, *table.rows]
    if "Interval" in table.header:  # as two numbers
        at = table.header.index("Interval")
        ends = [["Low", "High"], *(row[at].partition(" to ")[::2] for row in table.rows)]
        rows = [[*row[:at], *pair, *row[at + 1 :]] for row, pair in zip(rows, ends, strict=True)]
    return "\ufeff" + to_csv([*rows, *notes])  # with the mark, Excel reads ± rightly


def markdown(table: Table) -> str:
    def plain(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(cell.split()))

    table = table.for_reading()
    rule = ["---:" if table.numbers(column) else "---" for column in range(len(table.header))]
    rows = [[*map(plain, table.flat_header)], rule, *_cells(table, plain, "**{}**", "<ins>{}</ins>")]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([plain(table.caption), grid, *map(plain, table.notes)]) + "\n"


def _cells(table: Table, escaped: Callable[[str], str], bold: str, underlined: str) -> list[list[str]]:
    marked = {**dict.fromkeys(table.underlined, underlined), **dict.fromkeys(table.bold, bold)}
    return [
        [marked.get((number, column), "{}").format(escaped(cell)) for column, cell in enumerate(row)]
        for number, row in enumerate(table.rows)
    ]


def _aligned(table: Table, gap: str) -> Table:
    """Pads the numbers, so that their last digits stand below each other."""
    rows = [[*row] for row in table.rows]
    for column in range(len(table.header)):
        if parts := table.numbers(column):
            widest = max(len(number) for number, _ in parts)
            for row, (number, rest) in zip(rows, parts, strict=True):
                row[column] = gap * (widest - len(number)) + number + rest if number else rest
    return replace(table, rows=rows)
