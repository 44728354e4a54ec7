"""Writes a table as LaTeX for a paper. The LaTeX needs the package booktabs.

A table is never shrunk to fit. Its size is estimated from the number of characters in its cells. A table that is too
wide is split between columns, and every piece repeats the columns that identify the rows. A piece that is too long is
then split between rows. The pieces are stacked in one float for as long as they fit on a page. Further floats share the
first float's number. A table's notes are for the author, so they become comments.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from czsl.report.tables import latex_text
from czsl.report.tables.table import Place, Table

# Widths in points, for 9 pt type in the narrowest of the usual two-column styles.
COLUMN = 225
PAGE = 455
CHARACTER = 4.7
PADDING = 8

LONGEST_LINE = 28  # in characters; a column with longer text wraps
LINES_A_PAGE = 46
HEADER_LINES = 4  # the room for a piece's titles, its header, its rules and the space after it


def floats(table: Table) -> str:
    """Returns the table as one or more floats, with its caption and its label."""
    table = table.for_reading()
    available_lines = max(10, LINES_A_PAGE - len(table.caption) // 100)
    pieces = [piece for columns in _split_columns(table) for piece in _split_rows(table, columns, available_lines)]
    pages = _pages(pieces, available_lines)
    widest = max(_width(piece, range(len(piece.header))) for piece in pieces)
    environment = "table*" if widest > COLUMN else "table"
    lines = _opening_lines(table)
    for number, page in enumerate(pages, start=1):
        lines += [rf"\begin{{{environment}}}[tp]", r"\centering"]
        if number == 1:
            lines += [rf"\caption{_tex(table.caption)}", rf"\label{{tab:{table.name}}}"]
        else:
            lines += [r"\addtocounter{table}{-1}", rf"\caption[]{{Continued, part {number} of {len(pages)}.}}"]
        lines.append(r"\smallskip\small\setlength{\tabcolsep}{4pt}")
        tabulars = ["\n".join(_tabular(piece)) for piece in page]
        lines.append("\n\\par\\medskip\n".join(tabulars))
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"


def bare(table: Table) -> str:
    """Returns the whole table as one `tabular`, which users can put into their own float."""
    table = table.for_reading()
    return "\n".join([latex_text.comment(table.caption), *_opening_lines(table), *_tabular(table)]) + "%\n"


def _opening_lines(table: Table) -> list[str]:
    """Returns the comments for the author, and whatever the table's characters need."""
    comments = [latex_text.comment(note) for note in [*table.notes, *table.advice]]
    cells = [cell for row in table.rows for cell in row]
    return comments + latex_text.preparations(" ".join([table.caption, *table.flat_header, *cells]))


def document(tables: Sequence[Table]) -> str:
    preamble = [r"\documentclass{article}", r"\usepackage[margin=15mm]{geometry}", r"\usepackage{booktabs}"]
    inputs = [rf"\input{{{table.name}}}\clearpage" for table in tables]
    return "\n".join([*preamble, r"\begin{document}", *inputs, r"\end{document}"]) + "\n"


def _split_columns(table: Table) -> Iterator[list[int]]:
    """Yields lists of columns that fit across a page. Every list starts with the columns that identify the rows.

    The columns under one title, such as the columns of a dataset, stay together if they fit on a page.
    """
    all_columns = list(range(len(table.header)))
    if _width(table, all_columns) <= PAGE:
        yield all_columns
        return
    above = table.above
    identifying = table.identifying_columns()
    others = [column for column in all_columns if column not in identifying]
    taken = identifying
    for title, group in groupby(others, key=lambda column: above[column]):
        columns = list(group)
        stay_together = bool(title) and _width(table, identifying + columns) <= PAGE
        blocks = [columns] if stay_together else [[column] for column in columns]
        for block in blocks:
            if taken != identifying and _width(table, taken + block) > PAGE:
                yield taken
                taken = identifying
            taken = taken + block
    yield taken


def _split_rows(table: Table, columns: Sequence[int], available_lines: int) -> Iterator[Table]:
    """Yields the given columns as tables that are each short enough for a page."""
    first_row = 0
    used_lines = 0
    for row_number, row in enumerate(table.rows):
        height = max(_line_count(row[column]) for column in columns)
        if used_lines and used_lines + height > available_lines:
            yield table.part(range(first_row, row_number), columns)
            first_row = row_number
            used_lines = 0
        used_lines += height
    yield table.part(range(first_row, len(table.rows)), columns)


def _pages(pieces: Sequence[Table], available_lines: int) -> list[list[Table]]:
    """Groups the pieces into floats that each fit on a page."""
    pages: list[list[Table]] = []
    free_lines = 0
    for piece in pieces:
        height = HEADER_LINES + sum(max(map(_line_count, row)) for row in piece.rows)
        if height > free_lines:
            pages.append([])
            free_lines = HEADER_LINES + available_lines
        pages[-1].append(piece)
        free_lines -= height
    return pages


def _line_count(cell: str) -> int:
    """Estimates how many lines a cell takes once it is wrapped."""
    length = latex_text.printed_length(cell)
    if length <= LONGEST_LINE:
        return 1
    return math.ceil(1.2 * length / LONGEST_LINE)


def _longest_text(table: Table, column: int) -> int:
    """Returns the number of characters in a column's longest cell, counting its header."""
    return max(latex_text.printed_length(row[column]) for row in [table.header, *table.rows])


def _width(table: Table, columns: Sequence[int]) -> float:
    """Estimates the width of the given columns, in points. A long title widens the columns under it."""
    above = table.above
    total = 0.0
    for title, group in groupby(columns, key=lambda column: above[column]):
        columns_width = sum(_cell_width(_longest_text(table, column)) for column in group)
        total += max(columns_width, _cell_width(len(title)))
    return total


def _cell_width(characters: int) -> float:
    return min(characters, LONGEST_LINE) * CHARACTER + PADDING


def _tabular(table: Table) -> list[str]:
    specifiers = []
    columns = []
    for column in range(len(table.header)):
        if parts := table.numbers(column):
            specifier, cells = _number_column(table, column, parts)
        else:
            specifier, cells = _text_column(table, column)
        specifiers.append(specifier)
        columns.append(cells)
    lines = []
    for line_number in range(1 + len(table.rows)):  # the header comes first
        lines.append(" & ".join(cells[line_number] for cells in columns) + r" \\")
    return [
        rf"\begin{{tabular}}{{@{{}}{''.join(specifiers)}@{{}}}}",
        r"\toprule",
        *_titles(table, specifiers),
        lines[0],
        r"\midrule",
        *lines[1:],
        r"\bottomrule",
        r"\end{tabular}",
    ]


def _text_column(table: Table, column: int) -> tuple[str, list[str]]:
    """Returns a column's LaTeX specifier, such as "l", and its cells with the header first."""
    wraps = _longest_text(table, column) > LONGEST_LINE
    cells = [_tex(table.header[column])]
    for row_number, row in enumerate(table.rows):
        prefix = r"\raggedright\let\\\tabularnewline" if wraps else _emphasis(table, (row_number, column))
        cells.append(prefix + _tex(row[column]))
    specifier = f"p{{{LONGEST_LINE * CHARACTER:.0f}pt}}" if wraps else "l"
    return specifier, cells


def _number_column(table: Table, column: int, parts: Sequence[tuple[str, str]]) -> tuple[str, list[str]]:
    """Returns a column's LaTeX specifier, and its cells with the header first. `parts` is from `Table.numbers`.

    If text such as "± 0.4" follows a number, the column becomes two LaTeX columns. The means then line up, whatever
    follows them.
    """
    is_split = any(rest for _, rest in parts)
    across_both = r"\multicolumn{2}{c}"
    header = _tex(table.header[column])
    cells = [across_both + header if is_split else header]
    for row_number, (number, rest) in enumerate(parts):
        with_minus_sign = _tex(number).replace("{-", "{$-$", 1)
        mean = _emphasis(table, (row_number, column)) + with_minus_sign
        if not is_split:
            cells.append(mean)
        elif not number:
            cells.append(across_both + _tex(rest))
        else:
            space = "~" if rest.startswith(" ") else ""
            cells.append(f"{mean} & {space}{_tex(rest)}")
    specifier = "r@{}l" if is_split else "r"
    return specifier, cells


def _emphasis(table: Table, place: Place) -> str:
    if place in table.bold:
        return r"\textbf"
    if place in table.underlined:
        return r"\underline"
    return ""


def _titles(table: Table, specifiers: Sequence[str]) -> list[str]:
    """Returns the line of titles above the header, or no line for a table without groups of columns."""
    if not table.groups:
        return []
    titles = []
    rules = ""
    first_column = 0
    first_latex_column = 1  # LaTeX counts from 1, and counts a split column of numbers as two
    for title, span in table.groups:
        end = first_column + span
        latex_span = sum(2 if "@" in specifier else 1 for specifier in specifiers[first_column:end])
        text = _tex(title)
        if len(title) > LONGEST_LINE:
            width = _width(table, range(first_column, end)) - PADDING
            text = rf"{{\parbox[b]{{{width:.0f}pt}}{{\centering{text}}}}}"
        titles.append(rf"\multicolumn{{{latex_span}}}{{c}}{text}")
        if title:
            rules += rf"\cmidrule(lr){{{first_latex_column}-{first_latex_column + latex_span - 1}}}"
        first_column = end
        first_latex_column += latex_span
    return [rf"{' & '.join(titles)} \\ {rules}"]


def _tex(cell: str) -> str:
    """Escapes a cell, and puts it in braces.

    Without the braces, LaTeX would read a leading [ as an option of the line break before the cell.
    """
    return "{" + latex_text.escaped(cell) + "}"
