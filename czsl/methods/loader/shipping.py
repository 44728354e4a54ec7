"""Which of a user's files are copied with a method: its Python files, and the files that --include names."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from czsl.errors import InputError
from czsl.methods.loader.method import Method
from czsl.methods.loader.sources import MISSING, PACKAGE, file_digest
from czsl.methods.loader.versions import Versions

log = logging.getLogger(__name__)

MAX_INCLUDED_BYTES = 100 * 2**20


def shipped_files(method: Method, versions: Versions, include: Sequence[str]) -> dict[str, bytes]:
    """Returns the files that go to a cluster, by their paths."""
    if not (sources := method.sources):
        return {}
    keys = dict.fromkeys([*sources.record, *(key for version in versions.of(method)[:1] for key in version.files)])
    known = {sources.path(key): sources.python_text(key) for key in keys if not key.startswith(PACKAGE)}
    files = {str(path): content for path, content in known.items() if content is not None}
    files = {str(path): path.read_bytes() for path in included(include)} | files
    log.info("%s travels with: %s.", method.label, ", ".join(map(sources.key, files)))
    if left := [sources.key(str(path)) for path in known if str(path) not in files and path.is_file()]:
        log.info("It also reads %s. Unless the cluster has that in the same place, give --include.", ", ".join(left))
    return files


def included(given: Sequence[str]) -> list[Path]:
    """Lists the files that --include names. In a folder, hidden files and links to folders are skipped."""
    paths = []
    for path in (Path(each).expanduser().absolute() for each in given):
        if not path.exists():
            raise InputError(f"--include names {path}, which is not there.")
        inner = (each for each in path.rglob("*") if each.is_file())
        shown = [
            each for each in inner if not any(p.startswith((".", "__pycache__")) for p in each.relative_to(path).parts)
        ]
        paths += sorted(shown) if path.is_dir() else [path]
    if sum(path.stat().st_size for path in paths) > MAX_INCLUDED_BYTES:
        raise InputError(f"--include names over {MAX_INCLUDED_BYTES // 2**20} MB. Put that on the cluster yourself.")
    return paths


@dataclass(frozen=True)
class Relocated:
    """A user's method as it is copied into a folder that other people get."""

    files: Mapping[str, bytes]  # by their paths in that folder
    name: str  # what names the method there, as --method takes it
    left_out: Mapping[str, str]  # the digest of each other file that the method reads


def relocated(
    method: Method, python_text: Callable[[str], bytes | None], include: Sequence[str] = (), home: str = ""
) -> Relocated:
    """Lays out a method's files under the folder `home`, and says which files were copied.

    The files keep their places relative to each other, even those above the method's own folder. A file that the
    method opens relative to the working folder goes to the top, outside `home`.
    """
    if not method.files:
        raise InputError(f"{method.label} is a class with no file to go along. Put it into one, as mine.py:Mine.")
    read = {key: entry for key, entry in method.files.items() if not key.startswith(PACKAGE) and entry != MISSING}
    asked_for = {file_digest(path): path for path in included(include)}
    contents, left_out = {}, {}
    for key, entry in read.items():
        content = python_text(key)
        if content is None and entry in asked_for:
            content = asked_for[entry].read_bytes()
        if content is None:
            left_out[Path(key).name] = entry
        else:
            contents[key] = content
    own_folder = _own_folder(method, list(contents))
    files = {}
    for key, content in contents.items():
        place = os.path.normpath(key if key.startswith("./") else f"{home}{own_folder}{key}")
        if place.startswith("../"):
            raise InputError(f"{method.label} opens {key}, above the working folder, so that file cannot go with it.")
        files[place] = content
    log.info("Copied for %s: %s.", method.label, ", ".join(contents))
    if left_out:
        log.warning("%s also reads %s. To copy such a file too, give --include.", method.label, ", ".join(left_out))
    name = (
        f"{home}{own_folder}{Path(method.file).name}:{method.name.rpartition(':')[2]}" if method.file else method.name
    )
    return Relocated(files, name, left_out)


def refuse_unread(include: Sequence[str], methods: Sequence[Method]) -> None:
    """Refuses a file of --include that none of the methods read, or that has changed since they read it."""
    read = {entry for method in methods for entry in method.files.values()}
    for given in include:
        if not any(file_digest(path) in read for path in included([given])):
            raise InputError(f"No method of yours read {given} as it is now, so --include cannot copy it.")


def _own_folder(method: Method, keys: Sequence[str]) -> str:
    """Returns the folders that must stand above the method's file, so that a path such as ../common/util.py fits."""
    levels = max(Path(key).parts.count("..") for key in keys if not key.startswith("./")) if keys else 0
    if levels and not method.file:
        raise InputError(f"{method.label} uses files outside its package's folder. Name it as path/to/file.py:Class.")
    return "".join(f"level-{level + 1}/" for level in range(levels))
