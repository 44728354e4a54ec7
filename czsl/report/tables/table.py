"""A table, as rows of text."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from czsl.labels import MISSING

Place = tuple[int, int]  # row and column
_NUMBER = re.compile(r"([-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)((?: ± [\d.e+-]+| s| min| h| days)?[†‡]?(?: \[.*\])?)")
_NO_NUMBER = re.compile(rf"|{MISSING}|(failed|not run|not declared)( \[.*\])?|\[.*\]")


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    groups: list[tuple[str, int]] | None = None  # titles above the header, and the columns that each spans
    bold: Collection[Place] = ()
    notes: Sequence[str] = ()  # which stand below it
    title: str | None = None
    underlined: Collection[Place] = ()
    signs: Mapping[Place, str] = field(default_factory=dict)  # of significance, which follow a number
    foldable: Collection[str] = ()  # the columns that go into the caption if every row has the same

    @property
    def above(self) -> list[str]:
        """The title above each column."""
        return [title for title, span in self.groups or [("", len(self.header))] for _ in range(span)]

    @property
    def flat_header(self) -> list[str]:
        return [f"{title}: {name}" if title else name for title, name in zip(self.above, self.header, strict=True)]

    def for_reading(self) -> "Table":
        """Returns it with its signs written in, and with what all rows share moved into the caption."""
        rows = [[*row] for row in self.rows]
        for (number, column), sign in self.signs.items():
            own, bracket, published = rows[number][column].partition(" [")
            rows[number][column] = own + sign + bracket + published
        caption, kept = self.caption, [*range(len(self.header))]
        for column in (number for number, name in enumerate(self.header) if name in self.foldable and rows):
            cells = [row[column].split(", ") if self.header[column] == "Marks" else [row[column]] for row in rows]
            filled = [parts for parts in cells if parts not in ([""], [MISSING])]
            common = [part for part in next(iter(filled), ()) if all(part in parts for parts in filled)]
            for row, parts in zip(rows, cells, strict=True):
                row[column] = ", ".join(part for part in parts if part not in common)
            if common:
                caption += f" {self.header[column]}, in every row: {', '.join(common)}."
            if all(row[column] in ("", MISSING) for row in rows):
                kept.remove(column)
        return replace(self, caption=caption, rows=rows, signs={}, foldable=()).part(range(len(rows)), kept)

    def part(self, rows: Sequence[int], columns: Sequence[int]) -> "Table":
        down, across = ({old: new for new, old in enumerate(each)} for each in (rows, columns))
        bold, underlined = (
            {(down[row], across[column]) for row, column in places if row in down and column in across}
            for places in (self.bold, self.underlined)
        )
        groups, above = list[tuple[str, int]](), self.above
        for title in (above[column] for column in columns):
            groups.append((title, groups.pop()[1] + 1 if groups and groups[-1][0] == title else 1))
        return replace(
            self,
            header=[self.header[column] for column in columns],
            rows=[[self.rows[row][column] for column in columns] for row in rows],
            groups=groups if any(title for title, _ in groups) else None,
            bold=bold,
            underlined=underlined,
        )

    def numbers(self, column: int) -> list[tuple[str, str]] | None:
        """Each cell's number and what follows it, by which to align them. None for a column of text."""
        cells = [row[column] for row in self.rows]
        found = [_NUMBER.fullmatch(cell) for cell in cells]
        if (
            not column
            or not any(found)
            or not all(x or _NO_NUMBER.fullmatch(y) for x, y in zip(found, cells, strict=True))
        ):
            return None
        return [
            (x[1], x[2]) if x else ("", cell) if len(cell) > 1 else (cell, "")
            for x, cell in zip(found, cells, strict=True)
        ]
