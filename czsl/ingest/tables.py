"""Reads a text table into a header and rows of cells. `docs/tables.md` states the rules.

`read_rows` tries each separator on the first rows, and takes the separator that gives the most rows of one width.
`as_table` then finds the first row of numbers, and looks above that row for the header. Both steps look only at a
sample of the first rows. The remaining rows are parsed when the caller iterates over them.
"""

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
NAME_TITLES = {*LABEL_TITLES, "name"}


@dataclass(frozen=True)
class Hints(TableOptions):
    """The user's table options, and a record of which options were used, so that no option is silently ignored."""

    found: set[str] = field(default_factory=set)

    def columns(self, given: Sequence[str], table: "InputTable") -> list[int]:
        """Returns the table's columns with the `given` titles or numbers, and records which of those were found."""
        self.found.update(name for name in given if table.find([name]))
        return table.find(given)

    def label_place(self, path: Path, header: Sequence[str]) -> int | None:
        """Returns the column that --label-column names. Without that option, returns the column titled like labels."""
        titles = {key(self.label_column)} if self.label_column else LABEL_TITLES
        places = [place for place, title in enumerate(header) if key(title) in titles]
        if len(places) > 1:
            raise InputError(
                f"{path}: '{header[places[0]]}' and '{header[places[1]]}' could each hold the labels. "
                "Say which column does, with `--label-column`."
            )
        if places and self.label_column:
            self.found.add(self.label_column)
        return places[0] if places else None

    def has_header(self, path: Path, in_doubt: bool) -> bool | None:
        """Returns what --header says about a file whose first row holds numbers, or None if the option says nothing.

        `--header FILE:yes` applies to the named file. A plain `--header yes` applies only to files that are `in_doubt`.
        """
        for given in self.header:
            file, _, answer = given.rpartition(":")
            if Path(file).name == path.name or (in_doubt and not file):
                self.found.add(f"`--header {given}`")
                return truth("`--header`", answer)
        return None

    def check_all_used(self) -> None:
        unused = [name for name in (*self.drop, *self.keep) if name not in self.found]
        if unused:
            raise InputError(f"No table has a column '{unused[0]}' to drop or keep.")
        if self.label_column and self.label_column not in self.found:
            raise InputError(f"No table of images has a column '{self.label_column}' for `--label-column`.")
        if self.split_column and self.split_column not in self.found:
            raise InputError(f"No table of images has a column '{self.split_column}' for `--split-column`.")
        unused = [given for given in self.header if f"`--header {given}`" not in self.found]
        if unused:
            raise InputError(
                f"`--header {unused[0]}` settles no doubt, since no first row is unclear. "
                "To say that the numbers in a file's first row are titles, give `--header FILE:yes`."
            )


class InputRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class InputTable:
    path: Path
    header: list[str]  # every title is empty if the table has no header
    sample: list[InputRow]  # the first rows below the header
    rest: Iterable[InputRow]

    def title(self, column: int) -> str:
        return self.header[column] or str(column + 1)

    def find(self, given: Sequence[str]) -> list[int]:
        """Returns the columns that the user names by title, or else by a number that counts from 1.

        A name of the form FILE:COLUMN applies only to the table in that file. A name that matches nothing is skipped.
        """
        by_title: dict[str, int] = {}
        for column, title in enumerate(self.header):
            by_title.setdefault(key(title), column)
        by_number = {str(column + 1): column for column in range(len(self.header))}
        columns = []
        for name in given:
            name = name.removeprefix(f"{self.path.name}:")
            if key(name) in by_title:
                columns.append(by_title[key(name)])
            elif name in by_number:
                columns.append(by_number[name])
        return columns

    def one(self, given: str, flag: str) -> int:
        """Returns the column that the option `flag` names, and raises an error if there is no such column."""
        found = self.find([given])
        if not found:
            titles = [self.title(column) for column in range(len(self.header))]
            raise InputError(f"{self.path} has no column '{given}' for {flag}. It has: {few(titles)}.")
        return found[0]


def read_rows(path: Path, encoding: str | None = None, spaces_separate: bool = True) -> Iterator[InputRow]:
    """Reads the non-empty rows, with their cells trimmed and no empty cells at the end."""
    text = read_text(path, encoding)
    csv.field_size_limit(MAX_CELL_CHARACTERS)

    def rows(separator: str) -> Iterator[InputRow]:
        lines = (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n|$)", text))
        numbered: Iterable[tuple[int, list[str]]]
        if separator == " ":
            numbered = enumerate(map(_words, lines), start=1)
        else:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            numbered = ((reader.line_num, cells) for cells in reader)
        for line, cells in numbered:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].lower().startswith("sep="):
                yield InputRow(line, cells)

    def agreement(separator: str) -> int:
        """Counts the sampled rows of the most common width. The count is 0 unless the separator splits most rows."""
        widths = [len(row.cells) for row in islice(rows(separator), SAMPLE_ROWS)]
        split_row_counts = Counter(width for width in widths if width > 1)
        return max(split_row_counts.values()) if split_row_counts.total() > len(widths) / 2 else 0

    try:
        separator = max(SEPARATORS, key=agreement)
        use_spaces = spaces_separate and not agreement(separator)
        for row in rows(" " if use_spaces else separator):
            while not row.cells[-1]:
                row.cells.pop()
            if separator == "\t":
                # `paste classes.txt matrix.txt` writes a tab after the name, but spaces between the numbers.
                words = row.cells[-1].split()
                if len(words) > 2 and all(map(is_number, words)):
                    row.cells[-1:] = words
            yield row
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Is a quotation mark left open?") from error


def as_table(path: Path, rows: Iterable[InputRow], hints: Hints | None = None) -> InputTable:
    """Splits rows into a header and a body.

    Among the rows above the first row of numbers, the header is the row with the most non-empty cells. Rows above the
    header are taken as the table's title, and are skipped.
    """
    rows = iter(rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    numeric_rows = [number for number, row in enumerate(sample) if _holds_numbers(row.cells)]
    if not numeric_rows:
        raise InputError(f"{path} has no row of numbers." if sample else f"{path} is empty.")
    widths = Counter(len(sample[number].cells) for number in numeric_rows)
    width, _ = widths.most_common(1)[0]
    first_numeric = next(number for number in numeric_rows if 2 * len(sample[number].cells) > width)

    candidates = [number for number in range(first_numeric) if len(sample[number].cells) >= max(2, width - 1)]
    if candidates:
        header_row = max(candidates, key=lambda number: sum(map(bool, sample[number].cells)))
    elif hints and _numbers_are_titles(path, [row.cells for row in sample[first_numeric:]], hints):
        header_row = first_numeric
    else:
        return InputTable(path, header=[""] * width, sample=sample[first_numeric:], rest=rows)

    header = list(sample[header_row].cells)
    header[0] = header[0].removeprefix("# ")  # np.savetxt starts its header in this way
    if len(header) == width - 1:  # R writes no title above the column of row names
        header.insert(0, "")
    return InputTable(path, header=header, sample=sample[header_row + 1 :], rest=rows)


def padded(table: InputTable, rows: Iterable[InputRow] | None = None) -> Iterator[InputRow]:
    """Yields `rows`, or by default all rows of the table, with empty cells added up to the width of the header."""
    if rows is None:
        rows = chain(table.sample, table.rest)
    for line, cells in rows:
        yield InputRow(line, cells + [""] * (len(table.header) - len(cells)))


def _numbers_are_titles(path: Path, rows: Sequence[Sequence[str]], hints: Hints) -> bool:
    """Whether a first row of numbers is a header.

    The row is a header if it has a title such as `label`. It may also be a header of wavelengths, for example, if its
    numbers are in order and most other rows are not. In that case the user must decide with --header.
    """
    titled = any(key(cell) in NAME_TITLES for cell in rows[0])
    in_doubt = _in_order(rows[0]) and 2 * sum(map(_in_order, rows[1:])) < len(rows[1:])
    answer = hints.has_header(path, in_doubt=titled or in_doubt)
    if answer is not None:
        return answer
    if in_doubt and not titled:
        raise InputError(
            f"{path}: its first row ({few(rows[0], 5)}) may be data, or the columns' titles, as wavelengths are. "
            "Give `--header yes` or `--header no`."
        )
    return titled


def _in_order(cells: Sequence[str]) -> bool:
    """Whether the numbers rise or fall steadily, in a way that is unlikely to be chance.

    That takes at least eight numbers, or at least four numbers with equal steps.
    """
    numbers = [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", cell)]
    steps = [round(after - before, 6) for before, after in pairwise(numbers)]
    enough = len(steps) >= 7 or (len(steps) >= 3 and len(set(steps)) == 1)
    return enough and (min(steps) > 0 or max(steps) < 0)


def _words(line: str) -> list[str]:
    """Splits a line at spaces, but keeps a quoted phrase together. A leading # is dropped."""
    words = [quoted or word for quoted, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', line)]
    return words[1:] if words[:1] == ["#"] else words


def _holds_numbers(cells: Sequence[str]) -> bool:
    """Whether a row holds data. A row such as 0, 1, 2 does not, because programs write such numbers as titles."""
    numbers = [cell for cell in cells if is_number(cell)]
    has_fraction = any(re.search(r"\d[.,]\d", cell) for cell in numbers)
    is_mostly_numbers = 2 * len(numbers) >= sum(map(bool, cells))
    return len(cells) > 1 and (has_fraction or is_mostly_numbers) and not counts_up(numbers)


def no_label_column(path: Path, hints: Hints) -> InputError:
    if hints.label_column:
        return InputError(f"{path} has no column headed '{hints.label_column}'.")
    return InputError(
        f"{path} has several columns. Give the column of classes the title 'label', or give `--label-column`."
    )
