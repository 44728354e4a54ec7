"""Decides whether a command may replace a file that the user has named.

czsl replaces only a file that czsl wrote, that is of the same kind, and that has not been edited. Replacing any other
file needs --force, and a command's own input is never replaced. To recognise its files, czsl records a checksum of each
file that it writes. The checksum of a single file goes into a receipt in the user's cache. The checksums of a folder's
files go into a manifest in that folder.
"""

import hashlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from czsl.errors import InputError
from czsl.files import check_file_writable, read_json, replacing, write_json, write_text
from czsl.hashing import digest
from czsl.locks import file_lock

Inputs = Iterable[Path | None]


def check_replaceable(path: Path, kind: str, force: bool = False, inputs: Inputs = ()) -> None:
    """Refuses a path that must not be replaced. Call this before the work too, so that no work is wasted."""
    check_file_writable(path)
    written = []
    with suppress(OSError):
        written.append(_receipt(path, kind).read_text())
    _check(path, kind, written, force, inputs)


def write_for_user(path: Path, kind: str, content: bytes, force: bool = False, inputs: Inputs = ()) -> None:
    check_replaceable(path, kind, force, inputs)
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    note_written(path, kind)


@contextmanager
def writing_alone(path: Path) -> Iterator[None]:
    """Makes the user's other commands wait, so that none writes `path` between this command's check and its write."""
    with ExitStack() as stack:
        with suppress(OSError):  # the cache may be read-only
            stack.enter_context(file_lock(_receipt(path, "lock")))
        yield


def note_written(path: Path, kind: str) -> None:
    with suppress(OSError):  # without a cache, the next command asks for --force
        write_text(_receipt(path, kind), _checksum(path.read_bytes()))


def write_folder(
    folder: Path,
    kind: str,
    files: Mapping[str, bytes],
    force: bool = False,
    is_outdated: Callable[[str], bool] = lambda name: True,
) -> None:
    """Replaces czsl's earlier files in a folder, unless they were edited.

    An earlier file that is not among `files` is deleted if `is_outdated` says so. The folder itself lists the files
    that czsl wrote, so the folder can move.
    """
    manifest = folder / f".czsl-{kind}.json"
    recorded = _recorded_checksums(manifest)
    checksums = {name: _checksum(content) for name, content in files.items()}
    for name in files:
        accepted = [*recorded.get(name, ()), checksums[name]]
        _check(folder / name, kind, accepted, force, inputs=())
    unedited = {}
    for name in recorded:
        checksum = checksum_of(folder / name)
        if checksum in recorded[name]:
            unedited[name] = checksum

    # The manifest first lists both versions of each file. If this command is cut off, either version is recognised.
    write_json(manifest, {"files": {**unedited, **checksums}, "before": unedited})
    for name, content in files.items():
        if unedited.get(name) != checksums[name]:
            with replacing(folder / name) as temporary:
                temporary.write_bytes(content)
    kept = {}
    for name in unedited.keys() - files.keys():
        if not is_outdated(name):
            kept[name] = unedited[name]
        elif (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink()
    write_json(manifest, {"files": {**kept, **checksums}})


def _recorded_checksums(manifest: Path) -> dict[str, list[str]]:
    """Returns each file's latest checksum, and its previous checksum if the last write was cut off."""
    try:
        stored = read_json(manifest)
    except (OSError, InputError):
        return {}
    before = stored.get("before", {})
    return {name: [checksum, before.get(name)] for name, checksum in stored["files"].items()}


def _check(path: Path, kind: str, written: Container[str | None], force: bool, inputs: Inputs) -> None:
    if not path.exists():
        return
    if any(source and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command, so it cannot be its output. Name another file.")
    if not force and checksum_of(path) not in written:
        raise InputError(
            f"{path} is not a {kind} as czsl wrote it, and would be replaced. Name another place, or give `--force`."
        )


def _receipt(path: Path, kind: str) -> Path:
    """Returns where a written file's digest is kept: in the user's cache, so that nothing is left beside the file."""
    from platformdirs import user_cache_path

    return user_cache_path("czsl") / "written" / digest([kind, str(path.resolve())])


def checksum_of(path: Path) -> str:
    return _checksum(path.read_bytes()) if path.is_file() else ""


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
