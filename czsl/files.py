"""Writes files whole or not at all, and detects a stored file that is damaged.

A file is first written under a temporary name, flushed to the disk, and then renamed. So a reader sees the old file or
the new file, and never half of a file. Each JSON record holds a format number and a checksum, which are checked as the
record is read.
"""

import csv
import errno
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from czsl import upgrade
from czsl.errors import DamagedError, InputError
from czsl.hashing import digest
from czsl.version import __version__

FORMAT = 4  # of every file that czsl stores
# A file's name holds 255 bytes. These limits leave room for the ids that are added to a name.
MAX_NAME_CHARACTERS = 100
MAX_NAME_BYTES = 200


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to. If the block succeeds, that file is flushed and replaces `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}{path.suffix[:8]}")  # libraries choose a format by the suffix
    try:
        yield temporary
        flush_to_disk(temporary)
        temporary.replace(path)
        flush_to_disk(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot flush
            raise
    finally:
        os.close(descriptor)


def nearest_existing(path: Path) -> Path:
    """Returns the path if it exists, and otherwise its nearest existing parent."""
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())


def check_writable(folder: Path) -> None:
    """Refuses a folder that cannot be written, before any work is spent."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {folder} cannot be written to. Choose another folder.")


def check_file_writable(path: Path) -> None:
    check_writable(path.parent)
    size = len(os.fsencode(path.name))
    limit = os.pathconf(path.parent, "PC_NAME_MAX")
    if size > limit:
        raise InputError(f"The name {path.name} takes {size} bytes, and a file's name holds {limit}. Shorten it.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")


def quarantine(path: Path) -> Path:
    """Returns a path to move a damaged file to. Such a file is never deleted, since a person may recover more of it."""
    return path.with_name(f"{path.name}.damaged-{uuid.uuid4().hex[:6]}")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def with_checksum(record: dict[str, Any]) -> str:
    """Returns a record as one line of JSON, with a checksum."""
    as_read = json.loads(json.dumps(record))  # JSON turns keys into text, and the checksum must fit what is read
    return json.dumps({**record, "checksum": digest(as_read)})


def without_checksum(text: str | bytes, required: bool = False) -> dict[str, Any]:
    """Parses a record, and raises ValueError if the record is damaged. `required` demands a checksum."""
    record = json.loads(text)
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    checksum = record.pop("checksum", None)
    if (checksum is not None or required) and checksum != digest(record):
        raise ValueError("its checksum is wrong")
    return record


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_text(path, with_checksum({"format": FORMAT, **record}))


def read_json(path: Path) -> dict[str, Any]:
    """Reads a JSON file that czsl stored."""
    content = path.read_bytes()
    try:
        record = without_checksum(content)
        check_format(record["format"], str(path))
        return without_checksum(content, required=upgrade.needs_checksum(record))
    except (ValueError, KeyError) as error:
        raise DamagedError(f"{path} is damaged ({error}).") from error


def check_format(found: object, what: str) -> int:
    """Returns the format's number, or refuses a format that this release cannot read. `what` names the record."""
    with suppress(ValueError):
        number = float(str(found))
        if number in range(1, FORMAT + 1):
            return int(number)
    raise InputError(f"{what} has format {found}, and czsl {__version__} reads formats up to {FORMAT}. Upgrade czsl.")


def safe_name(text: str) -> str:
    """Makes a name safe for a file, or for a model in MLflow's registry."""
    name = re.sub(r"[^\w.-]+", "_", text).strip(".")[:MAX_NAME_CHARACTERS]
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """Formats rows as CSV. Text that a spreadsheet would run as a formula gets the quote that keeps it text."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow([f"'{cell}" if _is_formula(cell) else cell for cell in row])
    return text.getvalue()


def _is_formula(cell: object) -> bool:
    """Whether a spreadsheet would run this text.

    A signed number is safe. So is a number with a deviation or a published figure, such as `-1.5 ± 0.2 [-1.4]`.
    """
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return False
    signed_number = r"[-+]\d+(\.\d+)?(e[-+]?\d+)?( ± [\d.]+)?( \[[-\d. ±]+\])?"
    return not re.fullmatch(signed_number, cell)
