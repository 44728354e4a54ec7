"""Writes a table as plain text, HTML, CSV or Markdown. The text of a cell is never interpreted as markup."""

import io
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from html import escape

from czsl.files import to_csv
from czsl.labels import MISSING
from czsl.lazy import import_rich
from czsl.report.tables.numbers import Numbers
from czsl.report.tables.table import Table

FIGURE_SPACE = "\u2007"  # as wide as a digit
FITS_A_PHONE = 42  # the characters in a row of a table that a phone shows without turning rows into cards


def text(table: Table) -> str:
    import_rich()
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    table = _aligned(table.for_reading(), " ")
    header = [name.replace(": ", "\n", 1) if table.groups else name for name in table.flat_header]
    grid = Grid(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in _cells(table, escaped=str, bold="{} *", underlined="{}"):
        grid.add_row(*row)
    drawn = io.StringIO()
    console = Console(
        file=drawn,
        width=10_000,  # so that no number is cut short, which would mislead
        markup=False,
        emoji=False,
        highlight=False,
        force_jupyter=False,
        force_terminal=False,
    )
    console.print(grid)
    grid_lines = [line.rstrip() for line in drawn.getvalue().splitlines()]
    lines = [table.caption, *grid_lines, *table.notes]
    return "\n".join(line for line in lines if line)


def html(table: Table) -> str:
    table = _aligned(table.for_reading(), FIGURE_SPACE)
    titles = "".join(f'<th colspan="{span}">{escape(title)}</th>' for title, span in table.groups or ())
    names = "".join(f"<th>{escape(name)}</th>" for name in table.header)
    head = "".join(f"<tr>{row}</tr>" for row in (titles, names) if row)

    opening_tags = []
    for column, name in enumerate(table.flat_header):
        is_long = any(len(row[column]) >= 20 for row in table.rows)
        css_class = "long" if is_long else "short"
        opening_tags.append(f'<td data-label="{escape(name)}" class="{css_class}">')
    body = ""
    for row in _cells(table, escaped=escape, bold="<b>{}</b>", underlined="<u>{}</u>"):
        cells = "".join(f"{tag}{cell}</td>" for tag, cell in zip(opening_tags, row, strict=True))
        body += f"<tr>{cells}</tr>"
    body = re.sub(f"<u>({FIGURE_SPACE}+)", r"\1<u>", body)  # the padding before a number is not underlined

    caption = escape(table.caption).replace("\n", "<br>")
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in table.notes)
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    size = "narrow" if sum(widths) <= FITS_A_PHONE else "broad"
    grid = f'<table class="{size}"><thead>{head}</thead><tbody>{body}</tbody></table>'
    return f'<p>{caption}</p><div class="wide">{grid}</div>{notes}'


def csv(table: Table) -> str:
    """Returns the header and the rows, with a column for each unrounded number. A missing number is an empty cell."""
    header = []
    rows: list[list[object]] = [[] for _ in table.rows]
    for column, name in enumerate(table.csv_header or table.flat_header):
        cells = [_values(row[column]) for row in table.rows]
        keys = dict.fromkeys(key for values in cells for key in values) or {"": None}
        header += [f"{name} {key}".strip() for key in keys]
        for row, values in zip(rows, cells, strict=True):
            row += [values.get(key) for key in keys]
    return "\ufeff" + to_csv([header, *rows])  # Excel needs this byte order mark to read labels that are not ASCII


def _values(cell: str) -> Mapping[str, object]:
    if isinstance(cell, Numbers):
        return cell.values
    return {} if cell in ("", MISSING) else {"": cell}


def markdown(table: Table) -> str:
    table = table.for_reading()
    header = [_escape_markdown(name) for name in table.flat_header]
    rule = ["---:" if table.numbers(column) else "---" for column in range(len(table.header))]
    body = _cells(table, escaped=_escape_markdown, bold="**{}**", underlined="<ins>{}</ins>")
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
    notes = [_escape_markdown(note) for note in table.notes]
    return "\n\n".join([_escape_markdown(table.caption), grid, *notes]) + "\n"


def _escape_markdown(cell: str) -> str:
    one_line = " ".join(cell.split())
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", one_line)


def _cells(table: Table, escaped: Callable[[str], str], bold: str, underlined: str) -> list[list[str]]:
    """Returns the rows, escaped and with their emphasis. `bold` and `underlined` are templates such as "<b>{}</b>"."""
    templates = dict.fromkeys(table.underlined, underlined) | dict.fromkeys(table.bold, bold)
    rows = []
    for row_number, row in enumerate(table.rows):
        cells = []
        for column, cell in enumerate(row):
            template = templates.get((row_number, column), "{}")
            cells.append(template.format(escaped(cell)))
        rows.append(cells)
    return rows


def _aligned(table: Table, space: str) -> Table:
    """Pads the numbers on the left with `space`, so that their last digits line up."""
    rows = [list(row) for row in table.rows]
    for column in range(len(table.header)):
        parts = table.numbers(column)
        if not parts:
            continue
        widest = max(len(number) for number, _ in parts)
        for row, (number, rest) in zip(rows, parts, strict=True):
            padded = number.rjust(widest, space) if number else ""
            row[column] = padded + rest
    return replace(table, rows=rows)
