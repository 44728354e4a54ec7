"""What a user knows of each class: a row of attributes, or a text, and perhaps a role. All are joined by name."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np

from czsl.data.tables import NumberReader, Row, counts_up, is_number, is_remarks, key, read_rows, read_text
from czsl.errors import InputError

log = logging.getLogger(__name__)

T = TypeVar("T")
MAX_ATTRIBUTE_BYTES = 200_000_000
MAX_TERMS = 10_000
ROLES = {"train": "seen", "seen": "seen", "val": "val", "validation": "val", "test": "unseen", "unseen": "unseen"}
_ROLE_COLUMNS = {"role", "split"}
_NAME_COLUMNS = {"class", "name", "class name", "label"}
_NUMBERING_COLUMNS = {"id", "class id", "index", "no", "no.", "nr", "#", "unnamed: 0"}


@dataclass(frozen=True)
class Descriptions:
    names: list[str]  # in the order of the file
    vectors: np.ndarray
    roles: dict[str, str]


def read_attributes(path: Path, names: Sequence[str] | None = None, decimal: str | None = None) -> Descriptions:
    """The rows of the classes in `names`; without them, of every class in the table."""
    rows = _small_table(path)
    if names is not None:
        across = [_matches(row.cells, names) for row in rows[:5]]
        if max(across) > max(1, _name_column(rows, names)[1]):
            rows = _transposed(rows[across.index(max(across)) :])
    column, body = _class_rows(path, rows, names)
    width = Counter(len(row.cells) for row in body.values()).most_common(1)[0][0]
    first = min(row.line for row in body.values())
    header = next((row.cells for row in rows if row.line < first and _is_header(row.cells, width)), [])
    if header and len(header) == width - 1:  # R leaves the corner out
        header = ["", *header]
    titles = [*header, *[""] * (width - len(header))]
    if wide := [(name, row) for name, row in body.items() if len(row.cells) > len(titles)]:
        name, row = wide[0]
        raise InputError(
            f"{path}, line {row.line}: class '{name}' has {len(row.cells)} cells, and others {len(titles)}."
        )
    grid = {name: [*row.cells, *[""] * (len(titles) - len(row.cells))] for name, row in body.items()}
    by_column = list(zip(*grid.values(), strict=True))
    role = next((i for i, title in enumerate(titles) if key(title) in _ROLE_COLUMNS), None)
    kept = [
        i
        for i, cells in enumerate(by_column)
        if i not in (column, role) and _is_attribute(titles[i], cells, i == 0, bool(header))
    ]
    kept = [i for i in kept if not is_remarks(path, titles[i], by_column[i])]
    if not kept:
        raise InputError(f"{path} names the classes, but has no column of numbers beside them.")
    reader, labels = NumberReader(path, decimal), [f"'{titles[i]}'" if titles[i] else str(i + 1) for i in kept]
    vectors = [reader.row([cells[i] for i in kept], f"class '{name}'", labels) for name, cells in grid.items()]
    reader.check()
    roles = {} if role is None else {name: _role(path, name, cells[role]) for name, cells in grid.items()}
    return Descriptions(list(grid), np.array(vectors), roles)


def read_texts(path: Path, names: Sequence[str]) -> Descriptions:
    """TF-IDF vectors, from a folder with a file for each class, or a table of classes and texts."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    if path.is_dir():
        files = _joined(path, {key(file.stem): file for file in sorted(path.iterdir()) if file.is_file()}, names)
        texts = {name: read_text(file) for name, file in files.items()}
    else:
        column, body = _class_rows(path, _small_table(path), names)
        texts = {name: " ".join(row.cells[column + 1 :] or row.cells[:column]) for name, row in body.items()}
    try:
        vectors = TfidfVectorizer(stop_words="english", max_features=MAX_TERMS).fit_transform(texts.values())
    except ValueError as error:
        raise InputError(f"The descriptions in {path} hold no words.") from error
    return Descriptions(list(texts), vectors.toarray(), {})


def read_roles(path: Path, names: Sequence[str]) -> dict[str, str]:
    _, body = _class_rows(path, _small_table(path), names)
    return {name: _role(path, name, row.cells[-1]) for name, row in body.items()}


def _small_table(path: Path) -> list[Row]:
    if path.is_file() and path.stat().st_size > MAX_ATTRIBUTE_BYTES:
        raise InputError(f"{path} is over {MAX_ATTRIBUTE_BYTES // 10**6} MB, the limit for a table of classes.")
    if rows := list(read_rows(path, spaces_separate=True)):
        return rows
    raise InputError(f"{path} is empty.")


def _class_rows(path: Path, rows: list[Row], names: Sequence[str] | None) -> tuple[int, dict[str, Row]]:
    """The column of the names, and each class's row. Titles, totals and notes name no class, and so drop out."""
    numeric = [row for row in rows if _is_data(row.cells)]
    if names is None:
        if not numeric:
            raise InputError(f"{path} has no row with a class's name and then its numbers.")
        column = next((i for i, cell in enumerate(numeric[0].cells) if cell and not is_number(cell)), 0)
        names = [row.cells[column] for row in numeric]
    else:
        column = _name_column(rows, names)[0]
    by_key: dict[str, Row] = {}
    wanted = set(map(key, names))
    for row in rows:
        if len(row.cells) > column and (name := key(row.cells[column])):
            if name in by_key and name in wanted:
                raise InputError(
                    f"{path} lists '{row.cells[column]}' twice, on lines {by_key[name].line} and {row.line}."
                )
            by_key[name] = row
    body = _joined(path, by_key, names)
    if unused := [
        row.cells[column] for row in numeric if len(row.cells) > column and key(row.cells[column]) not in wanted
    ]:
        log.warning("%s: left out, since no image has their name: %s.", path.name, ", ".join(unused[:10]))
    return column, body


def _joined(path: Path, by_key: Mapping[str, T], names: Sequence[str]) -> dict[str, T]:
    spellings = {key(name): name for name in names}
    if missing := [name for name in names if key(name) not in by_key]:
        nearest = get_close_matches(key(missing[0]), set(by_key) - set(spellings), n=1)
        more = f" and {len(missing) - 1} more" * (len(missing) > 1)
        hint = (
            f"It has '{nearest[0]}': is that the same?" if nearest else "Classes are joined by name, not by position."
        )
        raise InputError(f"{path} says nothing of class '{missing[0]}'{more}. {hint}")
    return {spellings[name]: entry for name, entry in by_key.items() if name in spellings}


def _is_data(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    return len(cells) > 1 and 2 * len(numbers) >= sum(map(bool, cells)) and not counts_up(numbers)


def _is_header(cells: Sequence[str], width: int) -> bool:
    return sum(map(bool, cells)) >= max(3, width - 1) / 2 and len(cells) >= width - 1 and not _is_data(cells)


def _is_attribute(title: str, cells: Sequence[str], first: bool, headed: bool) -> bool:
    """Not a second name, or the rows' numbers."""
    numbering = key(title) in _NUMBERING_COLUMNS or (first and (counts_up(cells) or (headed and not title)))
    return not numbering and key(title) not in _NAME_COLUMNS


def _name_column(rows: Sequence[Row], names: Sequence[str]) -> tuple[int, int]:
    """Of the first and the last columns, the one that holds the most of the names, and how many."""
    width = max(len(row.cells) for row in rows)
    columns = sorted({*range(min(3, width)), *range(max(0, width - 3), width)})
    counts = {i: _matches([row.cells[i] for row in rows if len(row.cells) > i], names) for i in columns}
    return max(counts.items(), key=lambda item: item[1])


def _matches(cells: Sequence[str], names: Sequence[str]) -> int:
    return len(set(map(key, names)) & set(map(key, cells)))


def _transposed(rows: list[Row]) -> list[Row]:
    columns = zip_longest(*(row.cells for row in rows if len(row.cells) > 1), fillvalue="")
    return [Row(number, list(cells)) for number, cells in enumerate(columns, start=1)]


def _role(path: Path, name: str, cell: str) -> str:
    if key(cell) not in ROLES:
        raise InputError(f"{path}: class '{name}' has the role '{cell}'. A role is seen, val or unseen.")
    return ROLES[key(cell)]
