"""Tables as spreadsheets save them: any usual separator, decimal commas, title rows and blank rows."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from czsl.errors import InputError

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2 * 10**9
MAX_CELL_CHARACTERS = 1_000_000
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 50
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?\s*%?|[-+]?(nan|inf)|true|false|yes|no", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def key(name: str) -> str:
    """A name without what differs between a folder and a spreadsheet: letter case, spaces and their stand-ins."""
    return re.sub(r"[\s_+\-‐-―]+", " ", unicodedata.normalize("NFKC", name).casefold().replace("’", "'")).strip()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def counts_up(cells: Sequence[str]) -> bool:
    """Whether they read 0, 1, 2 or 1, 2, 3, as the names and row numbers that programs make up do."""
    return len(cells) > 2 and any(list(cells) == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def is_remarks(path: Path, title: str, cells: Sequence[str]) -> bool:
    """Whether a column holds no number at all. If it holds words, the user is told that it is left out."""
    remarks = not any(map(is_number, cells))
    if remarks and any(cells):
        log.warning(
            "%s: the column '%s' holds no number, and is left out.", path.name, title or next(filter(None, cells))
        )
    return remarks


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over {MAX_TABLE_BYTES // 10**9} GB, the limit for a text file. Save it as .npy.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text. From a spreadsheet, save it as CSV UTF-8.")
    return text


def read_rows(path: Path, spaces_separate: bool = False) -> Iterator[Row]:
    """The rows that hold something, with their cells trimmed and no empty ones at the end."""
    text = read_text(path)
    csv.field_size_limit(MAX_CELL_CHARACTERS)

    def rows(separator: str) -> Iterator[Row]:
        lines = (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n|$)", text))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].lower().startswith("sep="):
                yield Row(reader.line_num, cells)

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
            yield row
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Is a quotation mark left open?") from error


@dataclass
class NumberReader:
    """Reads one table's numbers, and sees to it that they agree on what a comma means."""

    path: Path
    decimal: str | None = None  # as the user gave it
    point: str | None = None  # the first cell with a decimal point
    comma: str | None = None  # the first whose comma can only be decimal
    doubtful: str | None = None  # the first whose comma could also group thousands

    def row(self, cells: Sequence[str], where: str, columns: Sequence[str]) -> np.ndarray:
        if self.point and self.decimal != ",":
            try:
                values = np.array(cells, dtype=np.float64)
                if np.isfinite(values).all():
                    return values
            except ValueError:
                pass
        return np.array([self._cell(cell, where, column) for cell, column in zip(cells, columns, strict=True)])

    def check(self) -> None:
        if self.decimal is None and (self.comma or self.doubtful) and (self.point or not self.comma):
            other = f", and {self.point} has a point" if self.point else ", which could group thousands"
            raise InputError(
                f"{self.path}: {self.comma or self.doubtful} has a comma{other}. "
                "Say which mark is the decimal one, with --decimal , or --decimal ."
            )

    def _cell(self, cell: str, where: str, column: str) -> float:
        text, place = (
            unicodedata.normalize("NFKC", cell).replace("−", "-").lower(),
            f"'{cell}' ({where}, column {column})",
        )
        if text in _TRUTH:
            return _TRUTH[text]
        digits = "".join(text.removesuffix("%").split())
        both = re.fullmatch(r"[-+]?\d{1,3}(?:([.,])\d{3})+(?!\1)[.,]\d+", digits)  # as in 1,300.5: no doubt
        if grouping := both[1] if both else {",": ".", ".": ","}.get(self.decimal or ""):
            digits = re.sub(rf"(?<=\d)[{grouping}](?=\d{{3}}(?!\d))", "", digits)
        if "." in digits:
            self.point = self.point or place
        if _THOUSANDS.fullmatch(digits):
            self.doubtful = self.doubtful or place
        elif "," in digits:
            self.comma = self.comma or place
        try:
            value = float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)
        except ValueError:
            grouped = " If it groups thousands, give --decimal." if re.search(r"[.,]\d+[.,]", digits) else ""
            problem = f"{place} is not a number.{grouped}" if cell else f"{where} has no value in column {column}."
            raise InputError(f"{self.path}: {problem}") from None
        if not np.isfinite(value):
            raise InputError(f"{self.path}: {place} is not a finite number.")
        return value
