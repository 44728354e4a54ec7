"""Recognises the kind of a file, decodes text files, and parses JSON and YAML."""

import codecs
import json
from pathlib import Path
from typing import Any

from czsl.errors import InputError

MAX_TEXT_BYTES = 2 * 10**9
_SUFFIXES = {
    "NumPy": [".npy", ".npz"],
    "HDF5": [".h5", ".hdf5", ".hdf"],
    "MATLAB": [".mat"],
    "Parquet": [".parquet", ".pq"],
    "safetensors": [".safetensors"],
    "PyTorch": [".pt", ".pth"],
    "JSON": [".json"],
    "YAML": [".yaml", ".yml"],
    "pickle": [".pkl", ".pickle", ".joblib"],
    "spreadsheet": [".xlsx", ".xls", ".ods", ".numbers"],
    "packed": [".zip", ".gz", ".bz2", ".xz", ".tar", ".7z", ".rar"],
    "Arrow": [".feather", ".arrow"],
    "TFRecord": [".tfrecord"],
    "R": [".rds", ".rdata"],
    "PDF": [".pdf"],
}
_KIND_BY_FIRST_BYTES = {
    b"\x93NUMPY": "NumPy",
    b"\x89HDF": "HDF5",
    b"MATLAB ": "MATLAB",
    b"PAR1": "Parquet",
    b"\x1f\x8b": "packed",
    b"PK\x03\x04": "spreadsheet",
    b"\x80\x04\x95": "pickle",
    b"\x80\x05\x95": "pickle",
}


def kind_of(path: Path) -> str:
    """Tells a file's kind by its suffix, or else by its first bytes. Anything unknown is `text`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Run `git lfs pull` to get the data.")
    for kind, suffixes in _SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            return kind
    for first_bytes, kind in _KIND_BY_FIRST_BYTES.items():
        if start.startswith(first_bytes):
            return kind
    return "text"


def wrong_kind(path: Path, what: str, fix: str) -> InputError:
    kind = kind_of(path)
    advice_by_kind = {
        "spreadsheet": "From the spreadsheet, save it as CSV UTF-8.",
        "packed": "Unpack it first.",
        "pickle": f"czsl unpickles nothing, since that can run code. Open it yourself, and {fix}",
    }
    advice = advice_by_kind.get(kind, f"Instead, {fix}")
    return InputError(f"{path} is a {kind} file, from which czsl does not read {what}. {advice}")


def read_text(path: Path, encoding: str | None = None) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**9} GB, the limit for a text file. Save it as .npy.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    text = decoded(path.read_bytes(), path, encoding)
    if "\0" in text:
        raise InputError(f"{path} is not text. If it is UTF-16 without a byte-order mark, give `--encoding utf-16-le`.")
    return text


def read_document(path: Path, encoding: str | None = None) -> Any:
    """Parses a JSON file as JSON, and any other file as YAML. YAML's values stay text, so 007 keeps its zeros."""
    from ruamel.yaml import YAML, YAMLError

    text = read_text(path, encoding)
    is_json = kind_of(path) == "JSON"
    try:
        if is_json:
            return json.loads(text, object_pairs_hook=_without_repeated_keys)
        return YAML(typ="base", pure=True).load(text)
    except (ValueError, YAMLError, RecursionError) as error:
        language = "JSON" if is_json else "YAML"
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not valid {language}: {cause}.") from error


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise ValueError("it gives one name twice")
    return entries


def decoded(content: bytes, path: Path, encoding: str | None) -> str:
    usual = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return content.decode(encoding or usual).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no encoding '{encoding}'. Examples are utf-8, cp1251, gbk and shift_jis.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not in the encoding {encoding or 'UTF-8'}. Save it as UTF-8, or name its encoding, as in "
            "`--encoding cp1252` (Western Europe), cp1251 (Cyrillic) or gbk (Chinese)."
        ) from None
