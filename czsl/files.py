"""Reading the YAML that people type, and writing files whole or not at all."""

import csv
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from czsl import __version__
from czsl.errors import InputError, canonical

FORMAT = 1  # of every file that czsl stores
MAX_YAML_BYTES = 100_000
MAX_YAML_VALUES = 20_000


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Before hours of work whose result could not be kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {folder} cannot be written to. Choose another.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **record}, allow_nan=False))


def read_json(path: Path) -> dict[str, Any]:
    """A file that czsl stored."""
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy, or move its folder away.") from error
    check_format(stored.get("format"), str(path))
    return stored


def check_format(found: object, what: str) -> None:
    if str(found) not in (str(FORMAT), f"{FORMAT}.0"):
        raise InputError(f"{what} has format {found}, and czsl {__version__} reads format {FORMAT}. Upgrade czsl.")


def safe_name(text: str) -> str:
    """For a file, or a model in MLflow's registry."""
    return re.sub(r"[^\w.-]+", "_", text).strip(".")[:100]


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets the quote that keeps it text."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


def to_yaml(value: object) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(), io.StringIO()
    yaml.width, yaml.version = 4096, (1, 1)  # 1.0e-05, not 1e-05, which PyYAML would read as text
    yaml.dump(json.loads(json.dumps(value)), text)  # the copy has no shared objects, so the YAML has no anchors
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML 1.2 mapping: `1e-3` is a number, `no` is text, and a repeated key is an error."""
    from ruamel.yaml import YAML, YAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_YAML_BYTES:
        raise InputError(f"{path} is over {MAX_YAML_BYTES:,} bytes, the limit for a YAML file. Is it the right file?")
    try:
        document = YAML(typ="safe", pure=True).load(content)
        _refuse_expansion(document, path)
    except ReaderError as error:
        raise InputError(f"{path} is not plain text in UTF-8 ({error.reason}). Save it as UTF-8.") from error
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        hint = " It holds a tab or a non-breaking space: use plain spaces." * (
            b"\t" in content or b"\xc2\xa0" in content
        )
        raise InputError(f"{path}{where} is not valid YAML: {getattr(error, 'problem', error)}.{hint}") from error
    return as_mapping(document, str(path))


def as_mapping(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{what} must hold 'name: value' lines, with a space after each colon.")
    names = [canonical(name) for name in value]
    if len(set(names)) < len(names):
        raise InputError(f"{what} gives '{max(names, key=names.count)}' twice. Keep one.")
    return {str(name): entry for name, entry in value.items()}


def _refuse_expansion(document: object, path: Path) -> None:
    """Aliases let a few lines stand for billions of values."""
    pending, count = [document], 0
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            count += len(value)
            pending.extend(value.values() if isinstance(value, dict) else value)
        if count > MAX_YAML_VALUES:
            raise InputError(f"{path} holds over {MAX_YAML_VALUES:,} values, the limit for a YAML file.")
