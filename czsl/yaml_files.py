"""Reads the YAML files that users write, and writes the YAML files that czsl exports."""

import io
import json
from pathlib import Path
from typing import Any

from czsl.errors import InputError, canonical

# The export of the largest experiment has 1,000 rows, each with all the hyperparameters of its method.
MAX_YAML_BYTES = 2_000_000
MAX_YAML_VALUES = 100_000


def to_yaml(value: object) -> str:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.width = 4096
    yaml.version = (1, 1)  # this writes 1.0e-05 instead of 1e-05, which PyYAML would read as text
    copy = json.loads(json.dumps(value))  # the copy has no shared objects, so the YAML has no anchors
    text = io.StringIO()
    yaml.dump(copy, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a mapping in YAML 1.2, where `1e-3` is a number, `no` is text, and a repeated key is an error."""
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
        hint = ""
        if b"\t" in content or b"\xc2\xa0" in content:
            hint = " The file holds a tab or a non-breaking space: use plain spaces."
        raise InputError(f"{path}{where} is not valid YAML: {getattr(error, 'problem', error)}.{hint}") from error
    return as_mapping(document, str(path))


def as_mapping(value: object, what: str) -> dict[str, Any]:
    """Refuses anything but a mapping with distinct names. `what` names the value in the message."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must hold 'name: value' lines, with a space after each colon.")
    names = [canonical(name) for name in value]
    if len(set(names)) < len(names):
        raise InputError(f"{what} gives '{max(names, key=names.count)}' twice. Keep one.")
    return {str(name): entry for name, entry in value.items()}


def _refuse_expansion(document: object, path: Path) -> None:
    """Refuses a document with too many values. With aliases, a few lines can stand for billions of values."""
    pending = [document]
    count = 0
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            count += len(value)
            pending.extend(value.values() if isinstance(value, dict) else value)
        if count > MAX_YAML_VALUES:
            raise InputError(f"{path} holds over {MAX_YAML_VALUES:,} values, the limit for a YAML file.")
