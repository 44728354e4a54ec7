"""A table in each of its forms. Every cell stays text."""

import io
import re
from collections.abc import Sequence
from html import escape
from typing import Any

from czsl.report.table import Table


def text(table: Table) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    grid, drawn = Grid(*table.flat_header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), io.StringIO()
    for row in table.rows:
        grid.add_row(*row)
    plain: dict[str, Any] = dict.fromkeys(["markup", "emoji", "highlight", "force_jupyter", "force_terminal"], False)
    Console(file=drawn, width=10_000, **plain).print(grid)  # a cut number would mislead
    return "\n".join(filter(None, [table.caption, *map(str.rstrip, drawn.getvalue().splitlines())]))


def html(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    caption, body = escape(table.caption).replace("\n", "<br>"), "".join(line("td", row) for row in table.rows)
    return f"<p>{caption}</p><table><thead>{line('th', table.flat_header)}</thead><tbody>{body}</tbody></table>"


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return (
            "| "
            + " | ".join(re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(cell.split())) for cell in cells)
            + " |\n"
        )

    return (
        f"{table.caption}\n\n{line(table.flat_header)}|{'---|' * len(table.header)}\n{''.join(map(line, table.rows))}"
    )


def latex(table: Table) -> str:
    """It needs booktabs and graphicx, and shrinks to the line if it is wider."""
    above = []
    if table.groups:
        rules, column = "", 1
        for title, span in table.groups:
            if title:
                rules += rf"\cmidrule(lr){{{column}-{column + span - 1}}}"
            column += span
        above = [
            " & ".join(rf"\multicolumn{{{span}}}{{c}}{_text(title)}" for title, span in table.groups) + rf" \\ {rules}"
        ]
    header, *rows = (" & ".join(map(_text, cells)) + r" \\" for cells in (table.header, *table.rows))
    lines = [
        *(r"\begin{table}[ht]", r"\centering", rf"\caption{_text(table.caption)}"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *(rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", *above, header, r"\midrule", *rows),
        *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def latex_document(tables: Sequence[Table]) -> str:
    preamble = [r"\documentclass{article}", r"\usepackage[margin=15mm]{geometry}", r"\usepackage{booktabs,graphicx}"]
    inputs = [rf"\input{{{table.name}}}\clearpage" for table in tables]
    return "\n".join([*preamble, r"\begin{document}", *inputs, r"\end{document}"]) + "\n"


def _text(cell: str) -> str:
    """In braces, or a leading [ would be read as an option of the line break before it."""
    from pylatexenc.latexencode import unicode_to_latex

    escaped = unicode_to_latex(" ".join(cell.split()), unknown_char_policy="unihex", unknown_char_warning=False)
    return "{" + escaped.replace("|", r"\textbar{}") + "}"
