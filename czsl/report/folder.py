"""A report's folder. What an earlier report left there goes, and nothing of the user's is touched."""

import base64
import hashlib
import re
from contextlib import suppress
from pathlib import Path

from czsl.errors import InputError
from czsl.files import read_json, replacing, write_json

MANIFEST = ".czsl-report.json"
_ALWAYS = ("index.html", "scores.csv", "tables.md", "tables.tex")


def replace_report(folder: Path, files: dict[str, bytes]) -> None:
    ours = _ours(folder)
    if taken := [name for name in files if (folder / name).exists() and name not in ours]:
        raise InputError(f"{folder / taken[0]} is not from czsl, and the report would replace it. Give another --to.")
    checksums = {name: _checksum(content) for name, content in files.items()}
    write_json(folder / MANIFEST, {"files": {**ours, **checksums}})  # first, in case this is cut off
    for name, content in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)
    for name in ours.keys() - files.keys():
        path = folder / name
        if (
            path.resolve().is_relative_to(folder.resolve())
            and path.is_file()
            and _checksum(path.read_bytes()) == ours[name]
        ):
            path.unlink()
    write_json(folder / MANIFEST, {"files": checksums})


def _ours(folder: Path) -> dict[str, str]:
    """Each file's checksum as it was written. One that the user has edited since is never deleted."""
    with suppress(OSError, InputError):
        return read_json(folder / MANIFEST)["files"]
    try:  # without a list, the page and its tables tell what was written
        page, tables = (
            (folder / name).read_text(encoding="utf-8", errors="replace") for name in ("index.html", "tables.tex")
        )
    except OSError:
        return {}
    if "<title>czsl report</title>" not in page:
        return {}
    figures = [path for path in folder.glob("figures/*.svg") if base64.b64encode(path.read_bytes()).decode() in page]
    names = [
        *_ALWAYS,
        "experiments.csv",
        *(f"{table}.{suffix}" for table in re.findall(r"\\input\{([\w-]+)\}", tables) for suffix in ("tex", "csv")),
        *(f"figures/{path.stem}.{suffix}" for path in figures for suffix in ("svg", "pdf")),
    ]
    written = (folder / "index.html").stat().st_mtime  # the page came last, so a later file has been edited
    found = {name: folder / name for name in names if (folder / name).is_file()}
    return {
        name: _checksum(path.read_bytes()) if path.stat().st_mtime <= written + 2 else ""
        for name, path in found.items()
    }


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
