"""Writes a table as plain text, HTML, CSV or Markdown. The text of a cell is never interpreted as markup."""

import io
import re
from collections.abc import Callable
from dataclasses import replace
from html import escape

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
    caption = table.caption.replace(RANKED, "* marks the best.")
    grid_lines = [line.rstrip() for line in drawn.getvalue().splitlines()]
    lines = [caption, *grid_lines, *table.notes]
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
    return f'<p>{caption}</p><div class="wide"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>{notes}'


def csv(table: Table) -> str:
    header = table.flat_header
    rows = [list(row) for row in table.rows]
    if "Interval" in table.header:  # an interval is written as two columns of numbers
        column = table.header.index("Interval")
        header[column : column + 1] = ["Low", "High"]
        for row in rows:
            low, _, high = row[column].partition(" to ")
            row[column : column + 1] = [low, high]
    if table.notes:
        rows.append([])
        rows += [[note] for note in table.notes]
    return "\ufeff" + to_csv([header, *rows])  # Excel needs this byte order mark to read ± correctly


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
