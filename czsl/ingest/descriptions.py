"""Reads what a user knows about each class: a row of attributes or a text, and perhaps a role.

Each file's entries are matched to the classes by name, and not by position.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from czsl.data.names import joined, key
from czsl.data.split import ROLES
from czsl.errors import InputError
from czsl.ingest.class_tables import class_rows, named_table, read_json_object, table_of_words
from czsl.ingest.columns import Columns
from czsl.ingest.kinds import kind_of, read_text
from czsl.ingest.numbers import NumberReader
from czsl.ingest.tables import Hints


@dataclass(frozen=True)
class Descriptions:
    names: list[str]  # in the order of the file
    vectors: np.ndarray
    roles: dict[str, str] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # the attributes' names
    text_model: str | None = None
    prompts: tuple[str, ...] = ()

    def ordered(self, names: Sequence[str]) -> "Descriptions":
        row_of = {name: row for row, name in enumerate(self.names)}
        rows = [row_of[name] for name in names]
        return replace(self, names=list(names), vectors=self.vectors[rows])


def read_attributes(path: Path, names: Sequence[str] | None = None, hints: Hints = Hints()) -> Descriptions:
    """Reads the attributes of the classes in `names`. Without `names`, it reads every class in the table."""
    table, name_column = named_table(path, names, hints)
    rows = class_rows(table, name_column, names)
    for name, row in rows.items():
        if len(row.cells) > len(table.header):
            raise InputError(
                f"{path}, line {row.line}: class '{name}' has {len(row.cells)} cells, and others {len(table.header)}."
            )

    columns = Columns(table, hints, left_out={name_column: "the classes' names"})
    role_column = next((column for column, title in enumerate(table.header) if key(title) in ("role", "split")), None)
    if role_column is not None:
        columns.left_out[role_column] = "their roles"
    columns.leave_out_words(list(rows.values()))

    reader = NumberReader(path, hints.decimal)
    used = columns.used
    titles = [f"'{table.header[column]}'" if table.header[column] else table.title(column) for column in used]
    numbers = []
    for name, row in rows.items():
        cells = [row.cells[column] for column in used]
        numbers.append(reader.row(cells, f"class '{name}'", titles))
    reader.check()
    vectors = columns.without_numbering(np.array(numbers), labels=None, leading=name_column)
    first_class = next(iter(rows))
    columns.show("classes", first_class, vectors)

    roles = {}
    if role_column is not None:
        roles = {name: _parse_role(path, name, row.cells[role_column]) for name, row in rows.items()}
    return Descriptions(list(rows), vectors, roles, columns.names)


def read_texts(path: Path, names: Sequence[str], hints: Hints = Hints()) -> dict[str, str]:
    """Reads each class's text from a folder of files, a table, or JSON."""
    if path.is_dir():
        files_by_name = {file.stem: file for file in sorted(path.iterdir()) if file.is_file()}
        files = joined(path, files_by_name, names)
        return {name: read_text(file, hints.encoding) for name, file in files.items()}
    if kind_of(path) == "JSON":
        entries = joined(path, read_json_object(path, hints), names)
        return {name: _json_text(path, name, entry) for name, entry in entries.items()}
    table, column = table_of_words(path, names, hints)
    texts = {}
    for name, row in class_rows(table, column, names).items():
        after_name = " ".join(row.cells[column + 1 :]).strip()
        before_name = " ".join(row.cells[:column])
        texts[name] = after_name or before_name
    return texts


def _json_text(path: Path, name: str, entry: object) -> str:
    """Joins a list of sentences as paragraphs, so that a text model reads each sentence by itself."""
    sentences: list[Any] = entry if isinstance(entry, list) else [entry]
    if not all(isinstance(sentence, str) for sentence in sentences):
        raise InputError(f"{path}: the description of class '{name}' must be a text, or a list of texts.")
    return "\n\n".join(sentences)


def read_roles(path: Path, names: Sequence[str], hints: Hints = Hints()) -> dict[str, str]:
    table, column = table_of_words(path, names, hints)
    if not any(key(row.cells[-1]) in ROLES for row in table.sample):
        raise InputError(
            f"{path} gives no roles. Each class needs a row with its name and its role: seen, val or unseen."
        )
    roles = {}
    for name, row in class_rows(table, column, names).items():
        filled_cells = [cell for cell in row.cells if cell]
        roles[name] = _parse_role(path, name, filled_cells[-1])
    return roles


def _parse_role(path: Path, name: str, cell: str) -> str:
    if key(cell) not in ROLES:
        raise InputError(f"{path}: class '{name}' has the role '{cell}'. A role is seen, val or unseen.")
    return ROLES[key(cell)]
