"""Reads numbers as spreadsheets write them: with decimal commas, thousands marks or percent signs, or as yes and no.

One cell cannot always show what a comma means: 1,300 may be 1.3 or 1300. So a `NumberReader` remembers which marks it
has met in a table. After the last row, `check` asks the user for --decimal if the table leaves any doubt.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from czsl.errors import InputError

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_OTHER_MARK = {",": ".", ".": ","}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?\s*%?|[-+]?(nan|inf)|true|false|yes|no", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells read 0, 1, 2, … or 1, 2, 3, …, like the column names and row numbers that programs generate."""
    if len(cells) <= 2:
        return False
    counting = [str(number) for number in range(len(cells) + 1)]
    return list(cells) in (counting[:-1], counting[1:])


@dataclass
class NumberReader:
    """Reads the numbers of one table, and checks that a comma means the same in all of them."""

    path: Path
    decimal: str | None = None  # the decimal mark, if the user gave it
    point: str | None = None  # the first cell with a decimal point
    comma: str | None = None  # the first cell whose comma can only be a decimal mark
    ambiguous: str | None = None  # the first cell whose comma could also group thousands

    def row(self, cells: Sequence[str], where: str, columns: Sequence[str]) -> np.ndarray:
        # Once a decimal point has been met, NumPy can parse a whole row of plain numbers at once, which is faster.
        if self.point and self.decimal != ",":
            try:
                values = np.array(cells, dtype=np.float64)
                if np.isfinite(values).all():
                    return values
            except ValueError:
                pass
        return np.array([self._parse_cell(cell, where, column) for cell, column in zip(cells, columns, strict=True)])

    def check(self) -> None:
        """Raises an error if the cells that were read leave the meaning of a comma in doubt."""
        has_comma = self.comma or self.ambiguous
        comma_is_decimal = self.comma and not self.point
        if self.decimal is None and has_comma and not comma_is_decimal:
            other = f", and {self.point} has a point" if self.point else ", which could group thousands"
            raise InputError(
                f"{self.path}: {self.comma or self.ambiguous} has a comma{other}. "
                "Say which mark is the decimal one, with `--decimal ,` or `--decimal .`"
            )

    def _parse_cell(self, cell: str, where: str, column: str) -> float:
        text = unicodedata.normalize("NFKC", cell).replace("−", "-").lower()
        place = f"'{cell}' ({where}, column {column})"
        if text in _TRUTH:
            return _TRUTH[text]
        digits = text.removesuffix("%").strip()
        digits = re.sub(r"(?<=\d)\s(?=\d{3}(?!\d))", "", digits)  # a space may group thousands, as in 1 300
        # In a number with both marks, such as 1,300.5, the first mark must be the thousands mark.
        both_marks = re.fullmatch(r"[-+]?\d{1,3}(?:([.,])\d{3})+(?!\1)[.,]\d+", digits)
        thousands_mark = both_marks[1] if both_marks else _OTHER_MARK.get(self.decimal or "")
        if thousands_mark:
            digits = re.sub(rf"(?<=\d)[{thousands_mark}](?=\d{{3}}(?!\d))", "", digits)
        if "." in digits:
            self.point = self.point or place
        if _THOUSANDS.fullmatch(digits):
            self.ambiguous = self.ambiguous or place
        elif "," in digits:
            self.comma = self.comma or place
        try:
            value = float(digits.replace(",", "."))
        except ValueError:
            grouped = (
                " If a mark in the number groups thousands, give `--decimal`."
                if re.search(r"[.,]\d+[.,]", digits)
                else ""
            )
            problem = f"{place} is not a number.{grouped}" if cell else f"{where} has no value in column {column}."
            raise InputError(f"{self.path}: {problem}") from None
        if text.endswith("%"):
            value /= 100
        if not np.isfinite(value):
            raise InputError(f"{self.path}: {place} is not a finite number.")
        return value
