"""Finding each class's row in a table, a matrix beside a list of names, or JSON."""

import json
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from czsl.data.names import few, joined, key, matched
from czsl.errors import InputError
from czsl.ingest.array_files import read_matrix
from czsl.ingest.kinds import kind_of, read_text, wrong_kind
from czsl.ingest.numbers import is_number
from czsl.ingest.tables import LABEL_TITLES, Hints, InputRow, InputTable, as_table, padded, read_rows

log = logging.getLogger(__name__)

MAX_ATTRIBUTE_BYTES = 200_000_000
_NAME_TITLES = {*LABEL_TITLES, "name"}
_LIST_FIX = "give the names of its rows, a line each, with --class-names FILE"


def read_class_list(path: Path, hints: Hints) -> list[tuple[str | None, str]]:
    """Each line's name, and the number before it if every line has one, as AwA's and CUB's lists do."""
    lines = [line.strip() for line in read_text(path, hints.encoding).splitlines() if line.strip()]
    parted = [line.replace(",", " ", 1).split(maxsplit=1) for line in lines]
    if all(len(parts) == 2 and parts[0].isdecimal() for parts in parted):
        return [(str(int(number)), name) for number, name in parted]
    return [(None, line) for line in lines]


def read_class_order(path: Path) -> list[str]:
    """Reads class names in order: one a line, perhaps numbered and under a header, or all on one line."""
    if kind_of(path) != "text":
        raise wrong_kind(path, "class names", "write a text file with a class on each line.")
    rows = [row.cells for row in read_rows(path, spaces_separate=False)]
    for number, cells in enumerate(rows[:5]):
        if titled := [column for column, title in enumerate(cells) if key(title) in {*_NAME_TITLES, "classes"}]:
            return [row[titled[0]] for row in rows[number + 1 :] if len(row) > titled[0]]
    if len(rows) > 1 and all(len(row) == 2 and row[0].isdecimal() and not row[1].isdecimal() for row in rows):
        return [row[1] for row in rows]
    names = [cell for row in rows for cell in row if cell]
    numbered = [re.fullmatch(r"\d+[.)]?\s+(\S.*)", name) for name in names]
    return [each[1] for each in numbered if each] if all(numbered) else names


def named_table(path: Path, names: Sequence[str] | None, hints: Hints) -> tuple[InputTable, int]:
    """Reads a table with a row for each class, and finds the column of their names."""
    kind = kind_of(path)
    if kind == "JSON":
        return _json_table(path, hints), 0
    if kind == "text":
        rows = _small(path, hints)
    elif kind in ("NumPy", "HDF5", "MATLAB", "safetensors", "PyTorch") and hints.class_names:
        matrix = read_matrix(path, hints.attributes_array)
        rows = [InputRow(line, [*map(repr, map(float, row))]) for line, row in enumerate(matrix, start=1)]
    else:
        raise wrong_kind(
            path, "class names", f"write a table with a column of class names, or for a matrix, {_LIST_FIX}."
        )
    table = _whole(as_table(path, rows, hints if kind == "text" else None))
    if hints.class_names:
        listed = [name for _, name in read_class_list(hints.class_names, hints)]
        if not names or len(
            matched(names, [cell for row in table.sample for cell in row.cells if not is_number(cell)])
        ) < len(names):
            return _beside_list(table, listed, hints), 0
    if _classes_are_columns(table, names, hints):
        top = [InputRow(0, table.header)] if any(table.header) else []
        flipped = zip_longest(*(row.cells for row in (*top, *table.sample) if len(row.cells) > 1), fillvalue="")
        table = _whole(as_table(path, (InputRow(line, [*cells]) for line, cells in enumerate(flipped, start=1))))
    return table, _name_column(table, names, hints)


def _classes_are_columns(table: InputTable, names: Sequence[str] | None, hints: Hints) -> bool:
    if hints.classes_in or hints.name_column or not names:
        return hints.classes_in == "columns"
    across, (column, down) = len(matched(names, table.header)), _best_column(table, names)
    if across < len(names) or not all(map(is_number, names)):
        return across > max(1, down)
    # Numbers above the columns may be the classes, or may only count the attributes.
    count, width = len(table.sample), sum(map(is_number, table.header))
    if down == len(names) != width and (key(table.header[column]) in _NAME_TITLES or count == len(names)):
        return False
    if width == len(names) != count and not any(is_number(row.cells[0]) for row in table.sample):
        return True
    raise InputError(
        f"{table.path} is ambiguous: the numbers above its columns could be the classes ({width} classes × {count} "
        f"attributes: give --classes-in columns), or only count the attributes ({count} classes × {width} attributes: "
        f"give --classes-in rows, and unless a column holds the labels {few(sorted(names), 4)}, {_LIST_FIX})."
    )


def _name_column(table: InputTable, names: Sequence[str] | None, hints: Hints) -> int:
    if hints.name_column:
        return table.one(hints.name_column, "--name-column")
    first = next(padded(table, [max(table.sample[:3], key=lambda row: len(row.cells))])).cells
    worded = [column for column, cell in enumerate(first) if cell and not is_number(cell)]
    titled = [column for column, title in enumerate(table.header) if key(title) in _NAME_TITLES]
    if not names:
        return [*(column for column in titled if column in worded), *worded, *titled, 0][0]
    column, found = _best_column(table, names)
    if found < len(names) and not worded and not titled and (column or not any(table.header) or table.header[0]):
        raise InputError(f"{table.path} has no column of class names. Add one, or {_LIST_FIX}.")
    rivals = [
        other for other in _edges(table) if other != column and len(matched(names, _cells(table, other))) == len(names)
    ]
    for other in rivals:
        if column not in titled and matched(names, _cells(table, other)) != matched(names, _cells(table, column)):
            raise InputError(
                f"{table.path}: the columns '{table.title(column)}' and '{table.title(other)}' both hold the labels, "
                "in other rows. Say which names the classes, with --name-column."
            )
    return column


def _best_column(table: InputTable, names: Sequence[str]) -> tuple[int, int]:
    """Returns the column that holds the most class names, and how many. A column titled as names wins a tie."""
    counts = {column: len(matched(names, _cells(table, column))) for column in _edges(table)}
    return max(counts.items(), key=lambda item: (item[1], key(table.header[item[0]]) in _NAME_TITLES))


def _edges(table: InputTable) -> list[int]:
    return sorted({*range(len(table.header))[:4], *range(len(table.header))[-3:]})


def _cells(table: InputTable, column: int) -> list[str]:
    return [row.cells[column] if column < len(row.cells) else "" for row in table.sample]


def class_rows(table: InputTable, column: int, names: Sequence[str] | None) -> dict[str, InputRow]:
    """Totals and notes name no class, and so drop out."""
    rows = [row for row in padded(table) if row.cells[column]]
    numeric = [row.cells[column] for row in rows if 2 * sum(map(is_number, row.cells)) >= sum(map(bool, row.cells))]
    names, lines = names or numeric, dict[str, int]()
    spellings = Counter(map(key, {*names}))
    for row in rows:
        count = spellings[key(row.cells[column])]  # labels that differ only in spelling each need their exact row
        name = row.cells[column] if count > 1 else key(row.cells[column])
        if count and lines.setdefault(name, row.line) != row.line:
            raise InputError(f"{table.path} lists '{row.cells[column]}' twice, on lines {lines[name]} and {row.line}.")
    hint = " If the labels are numbers, give their names with --class-names FILE." if all(map(is_number, names)) else ""
    body = joined(table.path, {row.cells[column]: row for row in rows}, names, hint)
    taken = {row.cells[column] for row in body.values()}
    if unused := [name for name in numeric if name not in taken]:
        log.warning("%s: left out, since no image has their name: %s.", table.path.name, few(unused, 10))
    return body


def _beside_list(table: InputTable, listed: Sequence[str], hints: Hints) -> InputTable:
    rows, header = table.sample, table.header
    fits = {"rows": len(rows) == len(listed), "columns": len(header) == len(listed)}
    if not fits[way := hints.classes_in or ("rows" if fits["rows"] else "columns")]:
        raise InputError(
            f"{table.path} is {len(rows)} × {len(header)}, and {hints.class_names} lists {len(listed)} classes."
        )
    if all(fits.values()) and not hints.classes_in:
        raise InputError(f"{table.path} is square, so its rows or its columns could be the classes. Give --classes-in.")
    if way == "columns":
        rows = [
            InputRow(line, [*cells])
            for line, cells in enumerate(zip(*(row.cells for row in padded(table)), strict=False), start=1)
        ]
        header = [""] * len(rows[0].cells)
    named = [InputRow(row.line, [name, *row.cells]) for name, row in zip(listed, rows, strict=True)]
    return InputTable(table.path, ["class", *header], named, ())


def _json_table(path: Path, hints: Hints) -> InputTable:
    entries = read_json_object(path, hints)
    first = next(iter(entries.values()))
    titles = [*first] if isinstance(first, dict) else [""] * len(first) if isinstance(first, list) else []
    rows = []
    for line, (name, entry) in enumerate(entries.items(), start=1):
        values = [entry.get(title, "") for title in titles] if isinstance(entry, dict) else entry
        if not isinstance(values, list) or len(entry) != len(titles):
            raise InputError(
                f"{path}: class '{name}' must have as many numbers as the first, as in {{\"owl\": [0.5, 1]}}."
            )
        rows.append(InputRow(line, [name, *map(str, values)]))
    return InputTable(path, ["class", *titles], rows, ())


def read_json_object(path: Path, hints: Hints) -> dict[str, Any]:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            raise ValueError("it gives one name twice")
        return entries

    _check_size(path)
    try:
        entries = json.loads(read_text(path, hints.encoding), object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(entries, dict) or not entries:
        raise InputError(f'{path} must be one JSON object with a key for each class, as in {{"owl": …}}.')
    return entries


def table_of_words(path: Path, names: Sequence[str], hints: Hints) -> tuple[InputTable, int]:
    if kind_of(path) != "text":
        raise wrong_kind(path, "classes and words", "write a CSV file with a row for each class.")
    rows = _small(path, hints)
    table = InputTable(path, [""] * max(len(row.cells) for row in rows), rows, ())
    return table, _best_column(table, names)[0]


def _small(path: Path, hints: Hints) -> list[InputRow]:
    _check_size(path)
    if rows := [*read_rows(path, hints.encoding)]:
        return rows
    raise InputError(f"{path} is empty.")


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_ATTRIBUTE_BYTES:
        raise InputError(f"{path} is over {MAX_ATTRIBUTE_BYTES // 10**6} MB, the limit for a table of classes.")


def _whole(table: InputTable) -> InputTable:
    return replace(table, sample=[*table.sample, *table.rest], rest=())
