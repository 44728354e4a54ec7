"""Chooses the files that are copied with a user's method, to a cluster or into a folder for other people.

Python files are always copied. Any other file may hold a secret or private data, so it is copied only if `--include`
names it. The log names each file that the method reads and that was left out.
"""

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
    sources = method.sources
    if not sources:
        return {}
    keys = list(sources.record)
    earlier_versions = versions.of(method)
    if earlier_versions:  # an earlier run shows which files the method opens only while it trains
        keys.extend(earlier_versions[0].files)
    texts = {sources.path(key): sources.python_text(key) for key in keys if not key.startswith(PACKAGE)}
    files = {str(path): path.read_bytes() for path in included(include)}
    files.update({str(path): text for path, text in texts.items() if text is not None})
    log.info("%s travels with: %s.", method.label, ", ".join(map(sources.key, files)))
    left = [sources.key(str(path)) for path in texts if str(path) not in files and path.is_file()]
    if left:
        log.info(
            "The method also reads %s. Unless the cluster has those files in the same place, give `--include`.",
            ", ".join(left),
        )
    return files


def included(given: Sequence[str]) -> list[Path]:
    """Lists the files that --include names. In a folder, hidden files and links to folders are skipped."""
    paths = []
    for text in given:
        path = Path(text).expanduser().absolute()
        if not path.exists():
            raise InputError(f"`--include` names {path}, which is not there.")
        paths += _visible_files(path) if path.is_dir() else [path]
    if sum(path.stat().st_size for path in paths) > MAX_INCLUDED_BYTES:
        raise InputError(
            f"`--include` names over {MAX_INCLUDED_BYTES // 2**20} MB. Copy those files to the cluster yourself."
        )
    return paths


def _visible_files(folder: Path) -> list[Path]:
    files = []
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden:
            files.append(path)
    return sorted(files)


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
    contents = {}
    left_out = {}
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
        log.warning("%s also reads %s. To copy such a file too, give `--include`.", method.label, ", ".join(left_out))
    name = method.name
    if method.file:
        class_name = method.name.rpartition(":")[2]
        name = f"{home}{own_folder}{Path(method.file).name}:{class_name}"
    return Relocated(files, name, left_out)


def refuse_unread(include: Sequence[str], methods: Sequence[Method]) -> None:
    """Refuses a file of --include that none of the methods read, or that has changed since they read it."""
    read = {entry for method in methods for entry in method.files.values()}
    for given in include:
        if not any(file_digest(path) in read for path in included([given])):
            raise InputError(f"No method of yours read {given} as it is now, so `--include` cannot copy it.")


def _own_folder(method: Method, keys: Sequence[str]) -> str:
    """Returns the folders that must stand above the method's file, so that a path such as ../common/util.py fits."""
    levels = max(Path(key).parts.count("..") for key in keys if not key.startswith("./")) if keys else 0
    if levels and not method.file:
        raise InputError(f"{method.label} uses files outside its package's folder. Name it as path/to/file.py:Class.")
    return "".join(f"level-{level + 1}/" for level in range(levels))
