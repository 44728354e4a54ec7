"""A table, as rows of text.

Every cell is a string, such as "61.2 ± 0.4". Emphasis and signs of significance are stored beside the cells, so that
each output format can show them in its own way. The formats that people read call `Table.for_reading` first. A CSV
file gets the numbers behind the cells, which `numbers.py` attaches to them.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from czsl.labels import MISSING

Place = tuple[int, int]  # row and column
# The first group is a number. The second group is what may follow: a deviation or a unit, a sign of significance, and
# a published score in brackets.
_NUMBER = re.compile(r"([-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)((?: ± [\d.e+-]+| s| min| h| days)?[†‡]?(?: \[.*\])?)")
# What a column of numbers may hold in place of a number.
_NO_NUMBER = re.compile(rf"|{MISSING}|(failed|not run|not declared)( \[.*\])?|\[.*\]")


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    groups: list[tuple[str, int]] | None = None  # each title above the header, and how many columns it spans
    bold: Collection[Place] = ()
    notes: Sequence[str] = ()  # shown below the table, and kept as comments in LaTeX
    title: str | None = None
    underlined: Collection[Place] = ()
    signs: Mapping[Place, str] = field(default_factory=dict)  # signs of significance, shown after the numbers
    foldable: Collection[str] = ()  # the columns whose text moves into the caption if all rows share that text
    advice: Sequence[str] = ()  # for the author of a paper, and only in the comments of LaTeX
    csv_header: Sequence[str] | None = None  # the columns' names for programs, if they differ from those for readers

    @property
    def above(self) -> list[str]:
        """The title above each column."""
        groups = self.groups or [("", len(self.header))]
        return [title for title, span in groups for _ in range(span)]

    @property
    def flat_header(self) -> list[str]:
        return [f"{title}: {name}" if title else name for title, name in zip(self.above, self.header, strict=True)]

    def for_reading(self) -> "Table":
        """Returns a copy with the signs written into the cells, and with text that all rows share in the caption.

        A foldable column is dropped if nothing is left in it.
        """
        rows = [list(row) for row in self.rows]
        for (row_number, column), sign in self.signs.items():
            score, bracket, published = rows[row_number][column].partition(" [")
            rows[row_number][column] = score + sign + bracket + published

        caption = self.caption
        kept_columns = list(range(len(self.header)))
        for column, name in enumerate(self.header):
            if name not in self.foldable or not rows:
                continue
            shared = _remove_shared_text(rows, column, cells_are_lists=name == "Marks")
            if shared:
                caption += f" {name}, in every row: {', '.join(shared)}."
            if all(row[column] in ("", MISSING) for row in rows):
                kept_columns.remove(column)
        folded = replace(self, caption=caption, rows=rows, signs={}, foldable=())
        return folded.part(range(len(rows)), kept_columns)

    def part(self, rows: Sequence[int], columns: Sequence[int]) -> "Table":
        """Returns a table of only the given rows and columns, with their emphasis and the titles above them."""
        new_row = {old: new for new, old in enumerate(rows)}
        new_column = {old: new for new, old in enumerate(columns)}

        def renumbered(places: Collection[Place]) -> set[Place]:
            return {
                (new_row[row], new_column[column]) for row, column in places if row in new_row and column in new_column
            }

        above = self.above
        titles = [above[column] for column in columns]
        groups = [(title, len(list(neighbours))) for title, neighbours in groupby(titles)]
        return replace(
            self,
            header=[self.header[column] for column in columns],
            rows=[[self.rows[row][column] for column in columns] for row in rows],
            groups=groups if any(titles) else None,
            bold=renumbered(self.bold),
            underlined=renumbered(self.underlined),
        )

    def identifying_columns(self) -> list[int]:
        """Returns the first column, and those further columns that are needed to tell the rows apart."""

        def distinct_rows(columns: list[int]) -> int:
            return len({tuple(row[column] for column in columns) for row in self.rows})

        columns = [0]
        for column, title in enumerate(self.above):
            is_score = bool(title)
            if not is_score and distinct_rows([*columns, column]) > distinct_rows(columns):
                columns.append(column)
        return columns

    def numbers(self, column: int) -> list[tuple[str, str]] | None:
        """Splits each cell of a column into its number and the text after it, so that the numbers can be aligned.

        For example, "61.2 ± 0.4" becomes ("61.2", " ± 0.4"). Returns None for a column of text. The first column
        always counts as text.
        """
        if column == 0:
            return None
        parts = []
        has_number = False
        for row in self.rows:
            cell = row[column]
            if match := _NUMBER.fullmatch(cell):
                parts.append((match[1], match[2]))
                has_number = True
            elif not _NO_NUMBER.fullmatch(cell):
                return None
            elif len(cell) > 1:
                parts.append(("", cell))
            else:  # a dash or an empty cell is aligned like a number
                parts.append((cell, ""))
        return parts if has_number else None


def _remove_shared_text(rows: list[list[str]], column: int, *, cells_are_lists: bool) -> list[str]:
    """Removes from `rows` the text that all filled cells of a column share, and returns that text.

    With `cells_are_lists`, a cell is a list with commas, and the cells are compared item by item.
    """
    cells = [row[column].split(", ") if cells_are_lists else [row[column]] for row in rows]
    filled = [items for items in cells if items not in ([""], [MISSING])]
    if not filled:
        return []
    shared = [item for item in filled[0] if all(item in items for items in filled)]
    for row, items in zip(rows, cells, strict=True):
        row[column] = ", ".join(item for item in items if item not in shared)
    return shared
