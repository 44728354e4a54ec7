"""A table in each of its forms. Every cell stays text."""

import io
import re
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from czsl.files import to_csv
from czsl.lazy import import_rich
from czsl.report.tables.table import Table


def text(table: Table) -> str:
    import_rich()
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    header = [name.replace(": ", "\n", 1) if table.groups else name for name in table.flat_header]
    grid, drawn = Grid(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), io.StringIO()
    for row in _cells(table, str, "{} *"):
        grid.add_row(*row)
    plain: dict[str, Any] = dict.fromkeys(["markup", "emoji", "highlight", "force_jupyter", "force_terminal"], False)
    Console(file=drawn, width=10_000, **plain).print(grid)  # a cut number would mislead
    lines = map(str.rstrip, drawn.getvalue().splitlines())
    return "\n".join(filter(None, [table.caption.replace("Bold marks", "* marks"), *lines, *table.notes]))


def html(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

    caption, header = escape(table.caption).replace("\n", "<br>"), line("th", [*map(escape, table.flat_header)])
    body = "".join(line("td", row) for row in _cells(table, escape, "<b>{}</b>"))
    notes = "".join(f"<p>{escape(note)}</p>" for note in table.notes)
    return f"<p>{caption}</p><table><thead>{header}</thead><tbody>{body}</tbody></table>{notes}"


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

    rows = [[*map(plain, table.flat_header)], ["---"] * len(table.header), *_cells(table, plain, "**{}**")]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([plain(table.caption), grid, *map(plain, table.notes)]) + "\n"


def latex(table: Table) -> str:
    """Formats a table as LaTeX. It needs booktabs and graphicx, and shrinks to the line if it is wider."""
    above = []
    if table.groups:
        rules, column = "", 1
        for title, span in table.groups:
            if title:
                rules += rf"\cmidrule(lr){{{column}-{column + span - 1}}}"
            column += span
        titles = " & ".join(rf"\multicolumn{{{span}}}{{c}}{_tex(title)}" for title, span in table.groups)
        above = [rf"{titles} \\ {rules}"]
    header, *rows = (" & ".join(row) + r" \\" for row in (map(_tex, table.header), *_cells(table, _tex, r"\textbf{}")))
    notes = [r"\par\smallskip\footnotesize\raggedright", *map(_tex, table.notes), r"\par"] if table.notes else []
    lines = [
        *(r"\begin{table}[ht]", r"\centering", rf"\caption{_tex(table.caption)}"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *(rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", *above, header, r"\midrule", *rows),
        *(r"\bottomrule", r"\end{tabular}}", *notes, r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def latex_document(tables: Sequence[Table]) -> str:
    preamble = [r"\documentclass{article}", r"\usepackage[margin=15mm]{geometry}", r"\usepackage{booktabs,graphicx}"]
    inputs = [rf"\input{{{table.name}}}\clearpage" for table in tables]
    return "\n".join([*preamble, r"\begin{document}", *inputs, r"\end{document}"]) + "\n"


def _cells(table: Table, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [(bold if (number, column) in table.bold else "{}").format(escaped(cell)) for column, cell in enumerate(row)]
        for number, row in enumerate(table.rows)
    ]


def _tex(cell: str) -> str:
    """Escapes a cell, in braces: a leading [ would otherwise be read as an option of the line break before it."""
    from pylatexenc.latexencode import unicode_to_latex

    escaped = unicode_to_latex(" ".join(cell.split()), unknown_char_policy="unihex", unknown_char_warning=False)
    return "{" + escaped.replace("|", r"\textbar{}") + "}"
