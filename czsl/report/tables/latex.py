"""A table for a paper. It needs booktabs, and is never shrunk: one that is too wide or too long is broken up."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from czsl.report.tables.table import Table

# In points, for 9 pt type in the narrowest of the usual two-column styles.
COLUMN, PAGE, CHARACTER, PADDING = 225, 455, 4.7, 8
LONGEST_LINE = 28  # characters, above which a column of text wraps
LINES_A_PAGE = 46
# The text font's daggers are bitmaps in many installations, which publishers refuse.
_SYMBOLS = {"|": r"\textbar{}", r"{\textdaggerdbl}": r"$^\ddagger$", r"{\textdagger}": r"$^\dagger$"}


def floats(table: Table) -> str:
    """The table with its caption, its label and its notes."""
    table = table.for_reading()
    pieces = [piece for columns in _side_by_side(table) for piece in _pages(table, columns)]
    kind = "table*" if len(pieces) > 1 or _width(table, range(len(table.header))) > COLUMN else "table"
    lines = []
    for number, piece in enumerate(pieces, start=1):
        caption = [rf"\caption{_tex(table.caption)}", rf"\label{{tab:{table.name}}}"]
        continued = [r"\addtocounter{table}{-1}", rf"\caption[]{{Continued, part {number} of {len(pieces)}.}}"]
        lines += [rf"\begin{{{kind}}}[tp]", r"\centering", *(continued if number > 1 else caption)]
        lines += [r"\smallskip\small\setlength{\tabcolsep}{4pt}", *_tabular(piece)]
        if table.notes and number == len(pieces):
            lines += [r"\par\smallskip\footnotesize\raggedright", *map(_tex, table.notes), r"\par"]
        lines.append(rf"\end{{{kind}}}")
    return "\n".join(lines) + "\n"


def bare(table: Table) -> str:
    """The whole table as one tabular, for a float of the user's own."""
    table = table.for_reading()
    return "\n".join([f"% {' '.join(table.caption.split())}", *_tabular(table)]) + "\n"


def document(tables: Sequence[Table]) -> str:
    preamble = [r"\documentclass{article}", r"\usepackage[margin=15mm]{geometry}", r"\usepackage{booktabs}"]
    inputs = [rf"\input{{{table.name}}}\clearpage" for table in tables]
    return "\n".join([*preamble, r"\begin{document}", *inputs, r"\end{document}"]) + "\n"


def _side_by_side(table: Table) -> Iterator[list[int]]:
    """Yields the columns that fit across a page, each time after the first. A dataset's stay together if they can."""
    above, taken = table.above, [0]
    for title, group in groupby(range(1, len(table.header)), above.__getitem__):
        columns = [*group]
        for unit in [columns] if title and _width(table, [0, *columns]) <= PAGE else [[each] for each in columns]:
            if len(taken) > 1 and _width(table, [*taken, *unit]) > PAGE:
                yield taken
                taken = [0]
            taken = [*taken, *unit]
    yield taken


def _pages(table: Table, columns: Sequence[int]) -> Iterator[Table]:
    prose = (len(table.caption) + sum(map(len, table.notes))) // 100
    start, lines, room = 0, 0, max(10, LINES_A_PAGE - prose)
    for number, row in enumerate(table.rows):
        height = max(math.ceil(1.2 * len(row[c]) / LONGEST_LINE) if len(row[c]) > LONGEST_LINE else 1 for c in columns)
        if lines and lines + height > room:
            yield table.part(range(start, number), columns)
            start, lines = number, 0
        lines += height
    yield table.part(range(start, len(table.rows)), columns)


def _characters(table: Table, column: int) -> int:
    return max(len(text) for text in (table.header[column], *(row[column] for row in table.rows)))


def _width(table: Table, columns: Sequence[int]) -> float:
    above, total = table.above, 0.0
    for title, group in groupby(columns, above.__getitem__):
        own = sum(min(_characters(table, column), LONGEST_LINE) * CHARACTER + PADDING for column in group)
        total += max(own, min(len(title), LONGEST_LINE) * CHARACTER + PADDING)
    return total


def _tabular(table: Table) -> list[str]:
    """A column of numbers is two of LaTeX's, so that the means line up whatever follows them."""
    kinds, header, rows = [], [], [list[str]() for _ in table.rows]
    for column, name in enumerate(table.header):
        parts, wraps = table.numbers(column), _characters(table, column) > LONGEST_LINE
        followed = any(rest for _, rest in parts or ())
        kinds.append(
            "r@{}l" if followed else "r" if parts else f"p{{{LONGEST_LINE * CHARACTER:.0f}pt}}" if wraps else "l"
        )
        header.append(rf"\multicolumn{{2}}{{c}}{_tex(name)}" if followed else _tex(name))
        for number, row in enumerate(rows):
            first, rest = parts[number] if parts else (table.rows[number][column], "")
            place = number, column
            style = r"\textbf" if place in table.bold else r"\underline" if place in table.underlined else ""
            if not parts:
                row.append(rf"\raggedright\let\\\tabularnewline{_tex(first)}" if wraps else style + _tex(first))
            elif not followed:
                row.append(style + _tex(first).replace("{-", "{$-$", 1))
            elif not first:
                row.append(rf"\multicolumn{{2}}{{c}}{_tex(rest)}")
            else:
                mean = style + _tex(first).replace("{-", "{$-$", 1)
                row.append(f"{mean} & {'~' * rest.startswith(' ')}{_tex(rest)}")
    lines = [" & ".join(cells) + r" \\" for cells in (header, *rows)]
    start = [rf"\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}", r"\toprule", *_titles(table, kinds)]
    return [*start, lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}"]


def _titles(table: Table, kinds: Sequence[str]) -> list[str]:
    titles, rules, column, first = [], "", 0, 1
    for title, span in table.groups or ():
        count, text = sum(1 + ("@" in kind) for kind in kinds[column : column + span]), _tex(title)
        if len(title) > LONGEST_LINE:
            text = (
                rf"{{\parbox[b]{{{_width(table, range(column, column + span)) - PADDING:.0f}pt}}{{\centering{text}}}}}"
            )
        titles.append(rf"\multicolumn{{{count}}}{{c}}{text}")
        rules += rf"\cmidrule(lr){{{first}-{first + count - 1}}}" if title else ""
        column, first = column + span, first + count
    return [rf"{' & '.join(titles)} \\ {rules}"] if titles else []


def _tex(cell: str) -> str:
    """Escapes a cell, in braces: a leading [ would otherwise be read as an option of the line break before it."""
    from pylatexenc.latexencode import unicode_to_latex

    escaped = unicode_to_latex(" ".join(cell.split()), unknown_char_policy="unihex", unknown_char_warning=False)
    for text_symbol, own in _SYMBOLS.items():
        escaped = escaped.replace(text_symbol, own)
    return "{" + escaped + "}"
