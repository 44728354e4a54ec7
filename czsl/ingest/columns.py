"""Which of a table's columns are measurements. One that numbers the rows or classes must never pass for one."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from czsl.data.names import few, key
from czsl.errors import InputError
from czsl.ingest.numbers import counts_up, is_number
from czsl.ingest.tables import Hints, InputRow, InputTable

log = logging.getLogger(__name__)

MIN_ROWS_TO_DOUBT = 5  # of fewer, any column may count up by chance
_NUMBERING = re.compile(r"(.* )?(id|idx|index|no\.?|nr|#|unnamed: 0|fold|split|label|class|target|category)")


@dataclass
class Columns:
    """A table's columns in use, and why each other column is left out."""

    table: InputTable
    hints: Hints
    left_out: dict[int, str] = field(default_factory=dict)

    @property
    def used(self) -> list[int]:
        return [column for column in range(len(self.table.header)) if column not in self.left_out]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns in use. It is empty unless each has a distinct name."""
        titles = [self.table.header[column] for column in self.used]
        return tuple(titles) if all(titles) and not counts_up(titles) else ()

    def leave_out_words(self, rows: Sequence[InputRow]) -> None:
        self.left_out = {**dict.fromkeys(self.hints.columns(self.hints.drop, self.table), "--drop"), **self.left_out}
        for column in self.used:
            cells = [row.cells[column] for row in rows]
            if not any(map(is_number, cells)):
                self.left_out[column] = "it holds no number" if any(cells) or self.table.header[column] else ""
        if not self.used:
            raise InputError(f"{self.table.path} has no column of numbers beside the names.")

    def without_numbering(self, values: np.ndarray, labels: Sequence[str] | None, leading: int) -> np.ndarray:
        """Drops columns that only number the rows.

        An untitled one among the first `leading` does so if it counts up.
        """
        before, kept = self.used, self.hints.columns(self.hints.keep, self.table)
        whole = (values == np.round(values)).all(axis=0)
        for place in np.flatnonzero(whole):
            column, numbers = before[place], values[:, place]
            title, pattern = (
                key(self.table.header[column]),
                _pattern(numbers, labels, among_fractions=whole.mean() < 0.5),
            )
            named = _NUMBERING.fullmatch(title)
            index = not title and column == 0 and any(self.table.header)  # as pandas writes it
            before_names = not title and column < leading and len(np.unique(numbers)) == len(numbers)
            if column in kept or not (pattern or index or before_names or (named and not named[1])):
                continue
            if named or (not title and column < leading):
                self.left_out[column] = f"it numbers the {pattern or 'rows'}"
            elif len(values) >= MIN_ROWS_TO_DOUBT:
                given = self.table.header[column] or f"{self.table.path.name}:{column + 1}"
                first = few([f"{x:g}" for x in numbers[:4]])
                raise InputError(
                    f"{self.table.path}: the column '{self.table.title(column)}' ({first}, …) may only number "
                    f"the {pattern}, or it may be a measurement. "
                    f"Give --drop '{given}' to leave it out, or --keep '{given}'."
                )
        return values if self.used == before else values[:, [before.index(column) for column in self.used]]

    def show(self, rows: str, first: str, values: np.ndarray) -> None:
        """Logs which columns were used, and which were left out."""
        name, title = self.table.path.name, self.table.title
        log.info(
            "%s: %s %s × %s columns: %s.",
            name,
            f"{len(values):,}",
            rows,
            f"{len(self.used):,}",
            few([*map(title, self.used)]),
        )
        log.info("  Its first row: %s%s", f"{first}: " if first else "", few([f"{x:g}" for x in values[0]]))
        for column, reason in sorted(self.left_out.items()):
            if reason.startswith("it "):
                log.warning("%s: the column '%s' is left out, since %s.", name, title(column), reason)
            elif reason:
                log.info("  The column '%s': %s.", title(column), reason)


def _pattern(numbers: np.ndarray, labels: Sequence[str] | None, among_fractions: bool) -> str | None:
    distinct = len(np.unique(numbers))
    if distinct == len(numbers) and (
        np.ptp(numbers) == distinct - 1 or (labels is not None and among_fractions and distinct > 20)
    ):
        return "rows"
    if distinct == len(numbers) and len(numbers) > 10 and (np.diff(numbers) > 0).all():
        return "rows"
    if labels and 1 < distinct == len({*labels}) == len({*zip(labels, numbers.tolist(), strict=True)}) < len(labels):
        return "classes"
    return None
