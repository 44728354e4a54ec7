"""Numbers as spreadsheets write them: decimal commas, thousands marks, percent, yes and no."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from czsl.errors import InputError

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?\s*%?|[-+]?(nan|inf)|true|false|yes|no", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def counts_up(cells: Sequence[str]) -> bool:
    """Whether they read 0, 1, 2 or 1, 2, 3, as the names and row numbers that programs make up do."""
    return len(cells) > 2 and any(list(cells) == [str(first + i) for i in range(len(cells))] for first in (0, 1))


@dataclass
class NumberReader:
    """Reads one table's numbers, and sees to it that they agree on what a comma means."""

    path: Path
    decimal: str | None = None  # as the user gave it
    point: str | None = None  # the first cell with a decimal point
    comma: str | None = None  # the first whose comma can only be decimal
    ambiguous: str | None = None  # the first whose comma could also group thousands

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
        if self.decimal is None and (self.comma or self.ambiguous) and (self.point or not self.comma):
            other = f", and {self.point} has a point" if self.point else ", which could group thousands"
            raise InputError(
                f"{self.path}: {self.comma or self.ambiguous} has a comma{other}. "
                "Say which mark is the decimal one, with --decimal , or --decimal ."
            )

    def _cell(self, cell: str, where: str, column: str) -> float:
        text, place = (
            unicodedata.normalize("NFKC", cell).replace("−", "-").lower(),
            f"'{cell}' ({where}, column {column})",
        )
        if text in _TRUTH:
            return _TRUTH[text]
        digits = re.sub(r"(?<=\d)\s(?=\d{3}(?!\d))", "", text.removesuffix("%").strip())  # as in 1 300
        both = re.fullmatch(r"[-+]?\d{1,3}(?:([.,])\d{3})+(?!\1)[.,]\d+", digits)  # as in 1,300.5: no doubt
        if grouping := both[1] if both else {",": ".", ".": ","}.get(self.decimal or ""):
            digits = re.sub(rf"(?<=\d)[{grouping}](?=\d{{3}}(?!\d))", "", digits)
        if "." in digits:
            self.point = self.point or place
        if _THOUSANDS.fullmatch(digits):
            self.ambiguous = self.ambiguous or place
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
