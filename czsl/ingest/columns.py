"""Decides which columns of a table are measurements.

A column that only numbers the rows or the classes must never be taken for a measurement. `Columns` starts with every
column in use, and leaves columns out in two steps. `leave_out_words` removes the columns without numbers. After the
numbers are read, `without_numbering` removes the columns that number something. If such a column could also be a
measurement, czsl stops and asks the user for --drop or --keep.
"""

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

MIN_ROWS_TO_DOUBT = 5  # with fewer rows, any column may count up by chance
_NUMBERING = re.compile(r"(.* )?(id|idx|index|no\.?|nr|#|unnamed: 0|fold|split|label|class|target|category)")


@dataclass
class Columns:
    """The columns of a table that are in use, and the reason why each other column is left out."""

    table: InputTable
    hints: Hints
    left_out: dict[int, str] = field(default_factory=dict)

    @property
    def used(self) -> list[int]:
        return [column for column in range(len(self.table.header)) if column not in self.left_out]

    @property
    def names(self) -> tuple[str, ...]:
        """The titles of the columns in use, or an empty tuple if a title is missing or the titles only count up."""
        titles = [self.table.header[column] for column in self.used]
        return tuple(titles) if all(titles) and not counts_up(titles) else ()

    def leave_out_words(self, rows: Sequence[InputRow]) -> None:
        """Leaves out the columns that --drop names, and the columns that hold no number in `rows`."""
        dropped = self.hints.columns(self.hints.drop, self.table)
        self.left_out = dict.fromkeys(dropped, "left out by `--drop`") | self.left_out
        for column in self.used:
            cells = [row.cells[column] for row in rows]
            if not any(map(is_number, cells)):
                self.left_out[column] = "it holds no number" if any(cells) or self.table.header[column] else ""
        if not self.used:
            raise InputError(f"{self.table.path} has no column of numbers beside the names.")

    def without_numbering(self, values: np.ndarray, labels: Sequence[str] | None, leading: int) -> np.ndarray:
        """Leaves out the columns that only number the rows or the classes, and returns `values` without them.

        An untitled column among the first `leading` columns is left out without a question if its whole numbers are
        all different, or if they number the classes.
        """
        used_before = self.used
        kept = self.hints.columns(self.hints.keep, self.table)
        is_whole = (values == np.round(values)).all(axis=0)
        for position in np.flatnonzero(is_whole):
            column = used_before[position]
            if column in kept:
                continue
            numbers = values[:, position]
            title = key(self.table.header[column])
            numbered = _what_is_numbered(numbers, labels, among_fractions=is_whole.mean() < 0.5)
            # A title such as "id" is enough evidence. A title with more words, such as "class id", is not.
            numbering_title = _NUMBERING.fullmatch(title)
            title_is_enough = numbering_title and not numbering_title[1]
            is_pandas_index = not title and column == 0 and any(self.table.header)
            is_untitled_leading = not title and column < leading
            is_leading_index = is_untitled_leading and len(np.unique(numbers)) == len(numbers)
            if not (numbered or is_pandas_index or is_leading_index or title_is_enough):
                continue
            if numbering_title or is_untitled_leading:
                self.left_out[column] = f"it numbers the {numbered or 'rows'}"
            elif len(values) >= MIN_ROWS_TO_DOUBT:
                option_value = self.table.header[column] or f"{self.table.path.name}:{column + 1}"
                first_numbers = few([f"{number:g}" for number in numbers[:4]])
                raise InputError(
                    f"{self.table.path}: the column '{self.table.title(column)}' ({first_numbers}, …) may only number "
                    f"the {numbered}, or it may be a measurement. "
                    f"Give `--drop '{option_value}'` to leave it out, or `--keep '{option_value}'`."
                )
        if self.used == used_before:
            return values
        return values[:, [used_before.index(column) for column in self.used]]

    def show(self, rows: str, first: str, values: np.ndarray) -> None:
        """Logs which columns were used, and which were left out.

        `rows` says what the rows are, such as "images". `first` is the class of the first row, and may be empty.
        """
        name = self.table.path.name
        titles = [self.table.title(column) for column in self.used]
        log.info("%s: %s %s × %s columns: %s.", name, f"{len(values):,}", rows, f"{len(titles):,}", few(titles))
        first_values = few([f"{value:g}" for value in values[0]])
        log.info("  Its first row: %s%s", f"{first}: " if first else "", first_values)
        for column, reason in sorted(self.left_out.items()):
            if reason.startswith("it "):
                log.warning("%s: the column '%s' is left out, since %s.", name, self.table.title(column), reason)
            elif reason:
                log.info("  The column '%s': %s.", self.table.title(column), reason)


def _what_is_numbered(numbers: np.ndarray, labels: Sequence[str] | None, among_fractions: bool) -> str | None:
    """Returns "rows" or "classes" if a column of whole numbers seems to number them, or else None.

    `among_fractions` says that most columns of the table hold fractions.
    """
    distinct = len(np.unique(numbers))
    if distinct == len(numbers):
        has_no_gaps = np.ptp(numbers) == distinct - 1
        looks_like_image_ids = labels is not None and among_fractions and distinct > 20
        if has_no_gaps or looks_like_image_ids:
            return "rows"
        if len(numbers) > 10 and (np.diff(numbers) > 0).all():
            return "rows"
    if labels and 1 < distinct < len(labels) and distinct == len(set(labels)):
        label_number_pairs = set(zip(labels, numbers.tolist(), strict=True))
        if len(label_number_pairs) == distinct:
            return "classes"
    return None
