"""Which of a user's files go to a cluster: those that the method is known to use, and those that were asked for."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from czsl.errors import InputError
from czsl.methods.loader.method import Method
from czsl.methods.loader.sources import MISSING, PACKAGE
from czsl.methods.loader.versions import Versions

log = logging.getLogger(__name__)

MAX_INCLUDED_BYTES = 100 * 2**20


def shipped_files(method: Method, versions: Versions, include: Sequence[str]) -> dict[str, bytes]:
    """Returns the files to ship, by path. A private, large or outside file is shipped only if it is included."""
    if not (sources := method.sources):
        return {}
    keys = dict.fromkeys([*sources.record, *(key for version in versions.of(method)[:1] for key in version.files)])
    known = {sources.path(key): sources.shareable(key) for key in keys if not key.startswith(PACKAGE)}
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


def relocated(method: Method, content_of: Callable[[str], bytes | None]) -> tuple[dict[str, bytes], str]:
    """A user's method as files by their paths in another folder, and the text that names it there."""
    if not method.files:
        raise InputError(f"{method.label} is a class with no file to go along. Put it into one, as mine.py:Mine.")
    files = {
        key: content_of(key) for key, entry in method.files.items() if not key.startswith(PACKAGE) and entry != MISSING
    }
    if left := [key for key, content in files.items() if content is None or Path(key).parts[0] == ".."]:
        raise InputError(
            f"{method.label} reads {', '.join(left)}, which cannot go with it: a file must be inside the method's "
            "folder, under 1 MB, and readable by your group."
        )
    given = f"{Path(method.file).name}:{method.name.rpartition(':')[2]}" if method.file else method.name
    return {key: content for key, content in files.items() if content is not None}, given
