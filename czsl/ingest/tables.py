"""A table's rows and its header. `docs/tables.md` states the rules."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from czsl.data.names import few, key
from czsl.errors import InputError
from czsl.fields import truth
from czsl.ingest.kinds import read_text
from czsl.ingest.numbers import counts_up, is_number
from czsl.options import TableOptions

MAX_CELL_CHARACTERS = 1_000_000
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 50
LABEL_TITLES = {"label", "labels", "class", "class name", "target", "category"}


@dataclass(frozen=True)
class Hints(TableOptions):
    """The table options, and which of them have been used, so that none is silently ignored."""

    found: set[str] = field(default_factory=set)

    def columns(self, given: Sequence[str], table: "InputTable") -> list[int]:
        self.found.update(name for name in given if table.find([name]))
        return table.find(given)

    def label_place(self, path: Path, header: Sequence[str]) -> int | None:
        """The column that was named, or else the only one that is titled as the labels."""
        titles = {key(self.label_column)} if self.label_column else LABEL_TITLES
        places = [place for place, title in enumerate(header) if key(title) in titles]
        if len(places) > 1:
            raise InputError(
                f"{path}: '{header[places[0]]}' and '{header[places[1]]}' could each hold the labels. "
                "Say which does, with --label-column."
            )
        if places and self.label_column:
            self.found.add(self.label_column)
        return next(iter(places), None)

    def has_header(self, path: Path, in_doubt: bool) -> bool | None:
        """What --header says of that file, whose first row is numbers. A bare answer is for the files in doubt."""
        for given in self.header:
            file, _, answer = given.rpartition(":")
            if Path(file).name == path.name or (in_doubt and not file):
                self.found.add(f"--header {given}")
                return truth("--header", answer)
        return None

    def check_all_used(self) -> None:
        if unused := [name for name in (*self.drop, *self.keep) if name not in self.found]:
            raise InputError(f"No table has a column '{unused[0]}' to drop or keep.")
        if self.label_column and self.label_column not in self.found:
            raise InputError(f"No table of images has a column '{self.label_column}' for --label-column.")
        if self.split_column and self.split_column not in self.found:
            raise InputError(f"No table of images has a column '{self.split_column}' for --split-column.")
        if unused := [given for given in self.header if f"--header {given}" not in self.found]:
            raise InputError(f"--header {unused[0]} settles no doubt. Name a table that starts with numbers: FILE:yes.")


class InputRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class InputTable:
    path: Path
    header: list[str]  # of empty titles, if it has none
    sample: list[InputRow]  # the first rows below the header
    rest: Iterable[InputRow]

    def title(self, column: int) -> str:
        return self.header[column] or str(column + 1)

    def find(self, given: Sequence[str]) -> list[int]:
        """The columns with those titles, or else those numbers, from 1. FILE:COLUMN is for that file alone."""
        given = [name.removeprefix(f"{self.path.name}:") for name in given]
        titles = {key(title): column for column, title in reversed([*enumerate(self.header)])}
        numbers = {str(column + 1): column for column in range(len(self.header))}
        return [column for name in given if (column := titles.get(key(name), numbers.get(name))) is not None]

    def one(self, given: str, flag: str) -> int:
        if not (found := self.find([given])):
            raise InputError(
                f"{self.path} has no column '{given}' for {flag}. "
                f"It has: {few([*map(self.title, range(len(self.header)))])}."
            )
        return found[0]


def read_rows(path: Path, encoding: str | None = None, spaces_separate: bool = True) -> Iterator[InputRow]:
    """Reads the non-empty rows, with their cells trimmed and no empty cells at the end."""
    text = read_text(path, encoding)
    csv.field_size_limit(MAX_CELL_CHARACTERS)

    def rows(separator: str) -> Iterator[InputRow]:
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
                yield InputRow(line, cells)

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


def as_table(path: Path, rows: Iterable[InputRow], hints: Hints | None = None) -> InputTable:
    """Splits rows into a header and a body.

    The header is the fullest row above the first row of numbers. What stands above it is a title.
    """
    rows = iter(rows)
    sample = [*islice(rows, SAMPLE_ROWS)]
    numeric = [number for number, row in enumerate(sample) if _holds_numbers(row.cells)]
    if not numeric:
        raise InputError(f"{path} has no row of numbers." if sample else f"{path} is empty.")
    width = Counter(len(sample[number].cells) for number in numeric).most_common(1)[0][0]
    first = next(number for number in numeric if 2 * len(sample[number].cells) > width)
    above = [number for number in range(first) if len(sample[number].cells) >= max(2, width - 1)]
    top = max(above, key=lambda number: sum(map(bool, sample[number].cells)), default=None)
    if top is None and hints and _numbers_are_titles(path, [row.cells for row in sample[first:]], hints):
        top = first
    if top is None:
        return InputTable(path, [""] * width, sample[first:], rows)
    header = [sample[top].cells[0].removeprefix("# "), *sample[top].cells[1:]]  # as np.savetxt writes it
    corner = [""] if len(header) == width - 1 else []  # which R leaves out
    return InputTable(path, [*corner, *header], sample[top + 1 :], rows)


def padded(table: InputTable, rows: Iterable[InputRow] | None = None) -> Iterator[InputRow]:
    for line, cells in chain(table.sample, table.rest) if rows is None else rows:
        yield InputRow(line, cells + [""] * (len(table.header) - len(cells)))


def _numbers_are_titles(path: Path, rows: Sequence[Sequence[str]], hints: Hints) -> bool:
    """Whether the first row is a header such as wavelengths, which run in order as the rows below it do not."""
    titled = any(key(cell) in (*LABEL_TITLES, "name") for cell in rows[0])
    in_doubt = _in_order(rows[0]) and 2 * sum(map(_in_order, rows[1:])) < len(rows[1:])
    if (answer := hints.has_header(path, titled or in_doubt)) is not None:
        return answer
    if in_doubt and not titled:
        raise InputError(
            f"{path}: its first row ({few(rows[0], 5)}) may be data, or the columns' titles, as wavelengths are. "
            "Give --header yes or --header no."
        )
    return titled


def _in_order(cells: Sequence[str]) -> bool:
    """Whether numbers rise: so many that it is hardly chance, or a few in even steps."""
    numbers = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", cell)]
    steps = [round(after - before, 6) for before, after in pairwise(numbers)]
    enough = len(steps) >= 7 or (len(steps) >= 3 and len({*steps}) == 1)
    return enough and (min(steps) > 0 or max(steps) < 0)


def _words(line: str) -> list[str]:
    words = [quoted or word for quoted, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', line)]
    return words[1:] if words[:1] == ["#"] else words


def _holds_numbers(cells: Sequence[str]) -> bool:
    """Whether a row is data. The 0, 1, 2 that programs put above columns are titles."""
    numbers = [cell for cell in cells if is_number(cell)]
    measured = any(re.search(r"\d[.,]\d", cell) for cell in numbers)
    return len(cells) > 1 and (measured or 2 * len(numbers) >= sum(map(bool, cells))) and not counts_up(numbers)


def no_label_column(path: Path, hints: Hints) -> InputError:
    if hints.label_column:
        return InputError(f"{path} has no column headed '{hints.label_column}'.")
    return InputError(f"{path} has several columns. Head the one with the classes 'label', or give --label-column.")
