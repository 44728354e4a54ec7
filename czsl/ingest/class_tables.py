"""Finds each class's row in a file that describes the classes.

The file may be a table, a JSON object, or a matrix with a separate list of class names. Each form is first turned into
a table with a row for each class, so a table with a column for each class is transposed. The class names from the
images' labels show which way a table lies and which column holds the names. `class_rows` then matches the rows to the
classes by name. If a file can be read in two ways, czsl stops and names the option that decides.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from czsl.data.names import few, joined, key, matched
from czsl.errors import InputError
from czsl.ingest.array_files import read_matrix
from czsl.ingest.class_lists import read_class_list
from czsl.ingest.kinds import kind_of, read_document, wrong_kind
from czsl.ingest.numbers import is_number
from czsl.ingest.tables import NAME_TITLES, Hints, InputRow, InputTable, as_table, padded, read_rows

log = logging.getLogger(__name__)

MAX_ATTRIBUTE_BYTES = 200_000_000
_LIST_FIX = "give the names of its rows, a line each, with `--class-names FILE`"


def named_table(path: Path, names: Sequence[str] | None, hints: Hints) -> tuple[InputTable, int]:
    """Returns a table with a row for each class, and the index of the column that holds the class names."""
    kind = kind_of(path)
    if kind == "JSON":
        return _json_table(path, hints), 0
    if kind == "text":
        table = as_table(path, _read_all_rows(path, hints), hints)
    elif kind in ("NumPy", "HDF5", "MATLAB", "safetensors", "PyTorch") and hints.class_names:
        matrix = read_matrix(path, hints.attributes_array)
        rows = [InputRow(line, [repr(float(value)) for value in row]) for line, row in enumerate(matrix, start=1)]
        table = as_table(path, rows)
    else:
        raise wrong_kind(
            path, "class names", f"write a table with a column of class names, or for a matrix, {_LIST_FIX}."
        )
    table = _with_all_rows(table)
    if hints.class_names:
        listed = [entry.name for entry in read_class_list(hints.class_names, hints)]
        if not names or not _holds_all_names(table, names):
            return _with_listed_names(table, listed, hints), 0
    if _classes_are_columns(table, names, hints):
        table = _transposed(table)
    return table, _name_column(table, names, hints)


def _holds_all_names(table: InputTable, names: Sequence[str]) -> bool:
    words = [cell for row in table.sample for cell in row.cells if not is_number(cell)]
    return len(matched(names, words)) >= len(names)


def _transposed(table: InputTable) -> InputTable:
    rows = [row.cells for row in table.sample]
    if any(table.header):
        rows.insert(0, table.header)
    rows = [cells for cells in rows if len(cells) > 1]
    columns = zip_longest(*rows, fillvalue="")
    new_rows = [InputRow(line, list(cells)) for line, cells in enumerate(columns, start=1)]
    return _with_all_rows(as_table(table.path, new_rows))


def _classes_are_columns(table: InputTable, names: Sequence[str] | None, hints: Hints) -> bool:
    if hints.classes_in or hints.name_column or not names:
        return hints.classes_in == "columns"
    names_in_header = len(matched(names, table.header))
    column, names_in_column = _best_column(table, names)
    if names_in_header < len(names) or not all(map(is_number, names)):
        return names_in_header > max(1, names_in_column)

    # The class names are numbers, and the header holds them all. But the header may also just number the attributes.
    height = len(table.sample)
    width = sum(map(is_number, table.header))
    height_fits = height == len(names)
    width_fits = width == len(names)
    column_is_titled = key(table.header[column]) in NAME_TITLES
    if names_in_column == len(names) and not width_fits and (column_is_titled or height_fits):
        return False
    if width_fits and not height_fits and not any(is_number(row.cells[0]) for row in table.sample):
        return True
    raise InputError(
        f"{table.path} is ambiguous: the numbers above its columns could be the classes ({width} classes × {height} "
        f"attributes: give `--classes-in columns`), or only count the attributes ({height} classes × {width} "
        "attributes: "
        f"give `--classes-in rows`, and unless a column holds the labels {few(sorted(names), 4)}, {_LIST_FIX})."
    )


def _name_column(table: InputTable, names: Sequence[str] | None, hints: Hints) -> int:
    if hints.name_column:
        return table.one(hints.name_column, "`--name-column`")
    longest_row = max(table.sample[:3], key=lambda row: len(row.cells))
    cells = next(padded(table, [longest_row])).cells
    with_words = [column for column, cell in enumerate(cells) if cell and not is_number(cell)]
    titled = [column for column, title in enumerate(table.header) if key(title) in NAME_TITLES]
    if not names:
        titled_with_words = [column for column in titled if column in with_words]
        candidates = titled_with_words or with_words or titled
        return candidates[0] if candidates else 0

    column, name_count = _best_column(table, names)
    if name_count < len(names) and not with_words and not titled:
        is_pandas_index = column == 0 and any(table.header) and not table.header[0]
        if not is_pandas_index:
            raise InputError(f"{table.path} has no column of class names. Add one, or {_LIST_FIX}.")
    if column in titled:
        return column
    row_of = matched(names, _cells(table, column))
    for other in _outer_columns(table):
        other_row_of = matched(names, _cells(table, other))
        if len(other_row_of) == len(names) and other_row_of != row_of:
            raise InputError(
                f"{table.path}: the columns '{table.title(column)}' and '{table.title(other)}' both hold the labels, "
                "in different orders. Say which column names the classes, with `--name-column`."
            )
    return column


def _best_column(table: InputTable, names: Sequence[str]) -> tuple[int, int]:
    """Returns the column that holds the most class names, and the number of names in it.

    In a tie, a column with a title such as `name` or `class` wins.
    """
    counts = {column: len(matched(names, _cells(table, column))) for column in _outer_columns(table)}
    best = max(counts, key=lambda column: (counts[column], key(table.header[column]) in NAME_TITLES))
    return best, counts[best]


def _outer_columns(table: InputTable) -> list[int]:
    """Returns the first four and the last three columns. Only these columns are searched for class names."""
    columns = range(len(table.header))
    return sorted(set(columns[:4]) | set(columns[-3:]))


def _cells(table: InputTable, column: int) -> list[str]:
    return [row.cells[column] if column < len(row.cells) else "" for row in table.sample]


def class_rows(table: InputTable, column: int, names: Sequence[str] | None) -> dict[str, InputRow]:
    """Maps each class to the row that has the class's name in `column`.

    Rows that name no class, such as totals and notes, are left out. Without `names`, every row that holds mostly
    numbers is a class.
    """
    rows = [row for row in padded(table) if row.cells[column]]
    numeric_row_names = [row.cells[column] for row in rows if _is_mostly_numbers(row.cells)]
    names = names or numeric_row_names
    _refuse_repeated_rows(table.path, rows, column, names)
    hint = (
        " If the labels are numbers, give their names with `--class-names FILE`." if all(map(is_number, names)) else ""
    )
    rows_by_name = {row.cells[column]: row for row in rows}
    row_of_class = joined(table.path, rows_by_name, names, hint)
    taken = {row.cells[column] for row in row_of_class.values()}
    unused = [name for name in numeric_row_names if name not in taken]
    if unused:
        log.warning(
            "%s: these rows are left out, since no image has their name: %s.", table.path.name, few(unused, most=10)
        )
    return row_of_class


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether at least half of the non-empty cells are numbers."""
    return 2 * sum(map(is_number, cells)) >= sum(map(bool, cells))


def _refuse_repeated_rows(path: Path, rows: Sequence[InputRow], column: int, names: Sequence[str]) -> None:
    spellings = Counter(key(name) for name in set(names))
    first_lines: dict[str, int] = {}
    for row in rows:
        cell = row.cells[column]
        spelling_count = spellings[key(cell)]
        if not spelling_count:
            continue
        # If several labels differ only in spelling, each label needs a row with its exact name.
        name = cell if spelling_count > 1 else key(cell)
        first_line = first_lines.setdefault(name, row.line)
        if first_line != row.line:
            raise InputError(f"{path} lists '{cell}' twice, on lines {first_line} and {row.line}.")


def _with_listed_names(table: InputTable, listed: Sequence[str], hints: Hints) -> InputTable:
    """Returns the table with a row for each class, and with the `listed` names as a new first column."""
    rows = table.sample
    header = table.header
    fits = {"rows": len(rows) == len(listed), "columns": len(header) == len(listed)}
    classes_in = hints.classes_in or ("rows" if fits["rows"] else "columns")
    if not fits[classes_in]:
        raise InputError(
            f"{table.path} is {len(rows)} × {len(header)}, and {hints.class_names} lists {len(listed)} classes."
        )
    if all(fits.values()) and not hints.classes_in:
        raise InputError(
            f"{table.path} is square, so its rows or its columns could be the classes. Give `--classes-in`."
        )
    if classes_in == "columns":
        padded_rows = [row.cells for row in padded(table)]
        columns = zip(*padded_rows, strict=False)
        rows = [InputRow(line, list(cells)) for line, cells in enumerate(columns, start=1)]
        header = [""] * len(rows[0].cells)
    named = [InputRow(row.line, [name, *row.cells]) for name, row in zip(listed, rows, strict=True)]
    return InputTable(table.path, header=["class", *header], sample=named, rest=())


def _json_table(path: Path, hints: Hints) -> InputTable:
    entries = read_json_object(path, hints)
    first = next(iter(entries.values()))
    if isinstance(first, dict):
        titles = list(first)
    elif isinstance(first, list):
        titles = [""] * len(first)
    else:
        titles = []
    rows = []
    for line, (name, entry) in enumerate(entries.items(), start=1):
        values = [entry.get(title, "") for title in titles] if isinstance(entry, dict) else entry
        if not isinstance(values, list) or len(entry) != len(titles):
            raise InputError(
                f"{path}: class '{name}' must have as many numbers as the first, as in {{\"owl\": [0.5, 1]}}."
            )
        rows.append(InputRow(line, [name, *map(str, values)]))
    return InputTable(path, header=["class", *titles], sample=rows, rest=())


def read_json_object(path: Path, hints: Hints) -> dict[str, Any]:
    _check_size(path)
    entries = read_document(path, hints.encoding)
    if not isinstance(entries, dict) or not entries:
        raise InputError(f'{path} must be one JSON object with a key for each class, as in {{"owl": …}}.')
    return entries


def table_of_words(path: Path, names: Sequence[str], hints: Hints) -> tuple[InputTable, int]:
    """Reads a table of texts or roles, and returns the table and the index of the column with the class names."""
    if kind_of(path) != "text":
        raise wrong_kind(path, "classes and words", "write a CSV file with a row for each class.")
    rows = _read_all_rows(path, hints)
    width = max(len(row.cells) for row in rows)
    table = InputTable(path, header=[""] * width, sample=rows, rest=())
    column, _ = _best_column(table, names)
    return table, column


def _read_all_rows(path: Path, hints: Hints) -> list[InputRow]:
    _check_size(path)
    rows = list(read_rows(path, hints.encoding))
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_ATTRIBUTE_BYTES:
        raise InputError(f"{path} is over {MAX_ATTRIBUTE_BYTES // 10**6} MB, the limit for a table of classes.")


def _with_all_rows(table: InputTable) -> InputTable:
    """Reads the rest of the table, so that `sample` holds every row."""
    return replace(table, sample=[*table.sample, *table.rest], rest=())
