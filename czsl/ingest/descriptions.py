"""What a user knows of each class: a row of attributes, or a text, and perhaps a role. All are joined by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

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
        rows = {name: row for row, name in enumerate(self.names)}
        return replace(self, names=[*names], vectors=self.vectors[[rows[name] for name in names]])


def read_attributes(path: Path, names: Sequence[str] | None = None, hints: Hints = Hints()) -> Descriptions:
    """Reads the attributes of the classes in `names`, or without `names` of every class in the table."""
    table, column = named_table(path, names, hints)
    body = class_rows(table, column, names)
    for name, row in body.items():
        if len(row.cells) > len(table.header):
            raise InputError(
                f"{path}, line {row.line}: class '{name}' has {len(row.cells)} cells, and others {len(table.header)}."
            )
    columns = Columns(table, hints, {column: "the classes' names"})
    role = next((place for place, title in enumerate(table.header) if key(title) in ("role", "split")), None)
    columns.left_out |= {} if role is None else {role: "their roles"}
    columns.leave_out_words([*body.values()])
    reader, used = NumberReader(path, hints.decimal), columns.used
    titles = [f"'{table.header[place]}'" if table.header[place] else table.title(place) for place in used]
    vectors = np.array(
        [reader.row([row.cells[i] for i in used], f"class '{name}'", titles) for name, row in body.items()]
    )
    reader.check()
    vectors = columns.without_numbering(vectors, None, leading=column)
    columns.show("classes", next(iter(body)), vectors)
    roles = {} if role is None else {name: _role(path, name, row.cells[role]) for name, row in body.items()}
    return Descriptions([*body], vectors, roles, columns.names)


def read_texts(path: Path, names: Sequence[str], hints: Hints = Hints()) -> dict[str, str]:
    """Reads each class's text from a folder of files, a table, or JSON."""
    if path.is_dir():
        files = joined(path, {file.stem: file for file in sorted(path.iterdir()) if file.is_file()}, names)
        return {name: read_text(file, hints.encoding) for name, file in files.items()}
    if kind_of(path) == "JSON":
        entries = joined(path, read_json_object(path, hints), names)
        return {
            name: ". ".join(map(str, text)) if isinstance(text, list) else str(text) for name, text in entries.items()
        }
    table, column = table_of_words(path, names, hints)
    rows = class_rows(table, column, names)
    return {
        name: " ".join(row.cells[column + 1 :]).strip() or " ".join(row.cells[:column]) for name, row in rows.items()
    }


def read_roles(path: Path, names: Sequence[str], hints: Hints = Hints()) -> dict[str, str]:
    table, column = table_of_words(path, names, hints)
    if not any(key(row.cells[-1]) in ROLES for row in table.sample):
        raise InputError(
            f"{path} gives no roles. Each class needs a row with its name and its role: seen, val or unseen."
        )
    rows = class_rows(table, column, names)
    return {name: _role(path, name, next(filter(None, reversed(row.cells)))) for name, row in rows.items()}


def _role(path: Path, name: str, cell: str) -> str:
    if key(cell) not in ROLES:
        raise InputError(f"{path}: class '{name}' has the role '{cell}'. A role is seen, val or unseen.")
    return ROLES[key(cell)]
