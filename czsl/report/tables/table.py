"""A table, as rows of text."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    groups: list[tuple[str, int]] | None = None  # titles above the header, and the columns that each spans
    bold: Collection[tuple[int, int]] = ()  # row and column
    notes: Sequence[str] = ()  # which stand below it
    title: str | None = None

    @property
    def flat_header(self) -> list[str]:
        above = [title for title, span in self.groups or [("", len(self.header))] for _ in range(span)]
        return [f"{title}: {name}" if title else name for title, name in zip(above, self.header, strict=True)]
