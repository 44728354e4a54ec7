"""A table's rows and its header. `docs/tables.md` states the rules."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from czsl.data.kinds import read_text
from czsl.data.names import few, key
from czsl.data.numbers import counts_up, is_number
from czsl.errors import InputError

MAX_CELL_CHARACTERS = 1_000_000
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 50
LABEL_TITLES = {"label", "labels", "class", "class name", "target", "category"}


@dataclass(frozen=True)
class Hints:
    """What the user has said about their files, where those leave a doubt."""

    encoding: str | None = None
    decimal: str | None = None
    label_column: str | None = None  # of a table of images
    name_column: str | None = None  # of a table of classes
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    classes_in: str | None = None  # rows or columns
    class_names: Path | None = None
    features_array: str | None = None
    labels_array: str | None = None
    found: set[str] = field(default_factory=set)  # those of `drop` and `keep` that a table has had

    def columns(self, typed: Sequence[str], table: "Table") -> list[int]:
        self.found.update(name for name in typed if table.find([name]))
        return table.find(typed)

    def label_place(self, header: Sequence[str]) -> int | None:
        titles = {key(self.label_column)} if self.label_column else LABEL_TITLES
        return next((place for place, title in enumerate(header) if key(title) in titles), None)

    def check_all_used(self) -> None:
        if unused := [name for name in (*self.drop, *self.keep) if name not in self.found]:
            raise InputError(f"No table has a column '{unused[0]}' to drop or keep.")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # of empty titles, if it has none
    sample: list[Row]  # the first rows below the header
    rest: Iterable[Row]

    def title(self, column: int) -> str:
        return self.header[column] or str(column + 1)

    def find(self, typed: Sequence[str]) -> list[int]:
        """The columns with those titles, or else those numbers, from 1. FILE:COLUMN is for that file alone."""
        typed = [name.removeprefix(f"{self.path.name}:") for name in typed]
        titles = {key(title): column for column, title in reversed([*enumerate(self.header)])}
        numbers = {str(column + 1): column for column, title in enumerate(self.header) if not title}
        return [column for name in typed if (column := titles.get(key(name), numbers.get(name))) is not None]

    def one(self, typed: str, flag: str) -> int:
        if not (found := self.find([typed])):
            raise InputError(
                f"{self.path} has no column '{typed}' for {flag}. "
                f"It has: {few([*map(self.title, range(len(self.header)))])}."
            )
        return found[0]


def read_rows(path: Path, encoding: str | None = None, spaces_separate: bool = True) -> Iterator[Row]:
    """Those that hold something, with their cells trimmed and no empty ones at the end."""
    text = read_text(path, encoding)
    csv.field_size_limit(MAX_CELL_CHARACTERS)

    def rows(separator: str) -> Iterator[Row]:
        lines = (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n|$)", text))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        numbered = (
            enumerate(map(_words, lines), start=1)
            if separator == " "
            else ((reader.line_num, cells) for cells in reader)
        )
        for line, cells in numbered:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].lower().startswith("sep="):
                yield Row(line, cells)

    def agreement(separator: str) -> int:
        """The most rows of one width, if the separator parts most rows at all."""
        widths = [len(row.cells) for row in islice(rows(separator), SAMPLE_ROWS)]
        parted = Counter(width for width in widths if width > 1)
        return max(parted.values()) if parted.total() > len(widths) / 2 else 0

    try:
        separator = max(SEPARATORS, key=agreement)
        for row in rows(" " if spaces_separate and not agreement(separator) else separator):
            while not row.cells[-1]:
                row.cells.pop()
            if separator == "\t" and len(pasted := row.cells[-1].split()) > 2 and all(map(is_number, pasted)):
                row.cells[-1:] = pasted  # as from `paste classes.txt matrix.txt`
            yield row
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Is a quotation mark left open?") from error


def as_table(path: Path, rows: Iterable[Row]) -> Table:
    """The header is the fullest row above the first row of numbers. What stands above it is a title."""
    rows = iter(rows)
    sample = [*islice(rows, SAMPLE_ROWS)]
    numeric = [number for number, row in enumerate(sample) if _holds_numbers(row.cells)]
    if not numeric:
        raise InputError(f"{path} has no row of numbers." if sample else f"{path} is empty.")
    width = Counter(len(sample[number].cells) for number in numeric).most_common(1)[0][0]
    first = next(number for number in numeric if 2 * len(sample[number].cells) > width)
    above = [number for number in range(first) if len(sample[number].cells) >= max(2, width - 1)]
    top = max(above, key=lambda number: sum(map(bool, sample[number].cells)), default=None)
    if top is None:
        return Table(path, [""] * width, sample[first:], rows)
    header = [sample[top].cells[0].removeprefix("# "), *sample[top].cells[1:]]  # as np.savetxt writes it
    corner = [""] if len(header) == width - 1 else []  # which R leaves out
    return Table(path, [*corner, *header], sample[top + 1 :], rows)


def padded(table: Table, rows: Iterable[Row] | None = None) -> Iterator[Row]:
    for line, cells in chain(table.sample, table.rest) if rows is None else rows:
        yield Row(line, cells + [""] * (len(table.header) - len(cells)))


def _words(line: str) -> list[str]:
    words = [quoted or word for quoted, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', line)]
    return words[1:] if words[:1] == ["#"] else words


def _holds_numbers(cells: Sequence[str]) -> bool:
    """The 0, 1, 2 that programs put above columns are titles."""
    numbers = [cell for cell in cells if is_number(cell)]
    measured = any(re.search(r"\d[.,]\d", cell) for cell in numbers)
    return len(cells) > 1 and (measured or 2 * len(numbers) >= sum(map(bool, cells))) and not counts_up(numbers)


def no_label_column(path: Path, hints: Hints) -> InputError:
    if hints.label_column:
        return InputError(f"{path} has no column headed '{hints.label_column}'.")
    return InputError(f"{path} has several columns. Head the one with the classes 'label', or give --label-column.")
