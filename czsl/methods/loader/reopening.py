"""Loads the method that a stored config, model or study names, unless its code is edited or is a stranger's.

A config may come from anyone, and it names a Python file. So czsl first reads that file without running it, and checks
two things. The files must match the digests in the config, unless the user gives `--harmless-edit`. The user must also
have run that code before, unless the user names it with `--method`. `trust` notes each method that the user runs, as
marker files in the user's cache folder.
"""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from czsl.errors import InputError
from czsl.hashing import digest
from czsl.methods.loader.method import Method
from czsl.methods.loader.sources import Sources
from czsl.methods.loader.versions import Versions
from czsl.methods.registry import METHODS

log = logging.getLogger(__name__)


def reopened(stored: Method, given: Method | None, what: str, out: Path, harmless_edit: bool = False) -> Method:
    """Loads a stored method.

    `given` is the method that the user named with --method, if any. `what` is the word that messages use for the stored
    record, such as "model".
    """
    class_name = stored.name.rpartition(":")[2]
    if given and given.name.rpartition(":")[2] != class_name:
        raise InputError(f"This {what} is of {stored.label}, not {given.label}. Leave out `--method`.")
    if stored.bundled:
        return _reopened_bundled(stored, what)
    sources = given.sources if given else stored.read()
    versions = _versions_with_texts(stored, sources, out)
    difference = versions.difference(stored.files, sources) if sources and not harmless_edit else ""
    if difference and sources and not _declared_equal_before(stored, sources, versions):
        texts = f" from {versions.folder / 'texts'}" if versions.keeps_texts_of(stored) else ""
        raise InputError(
            f"{stored.label} has changed since this {what} was made, in: {difference}\n"
            f"Restore it{texts}, or give `--harmless-edit` if no score can change."
        )
    if given:
        return given
    assert sources
    has_run_this_code = _code_marker(sources).exists()
    has_run_this_file = _file_marker(sources).exists()
    if not (has_run_this_code or (harmless_edit and has_run_this_file)):
        file = sources.places[sources.module].file
        asked = f"{file}:{class_name}" if stored.file else stored.name
        raise InputError(
            f"This {what} would run {file}, which you have not run with czsl as it stands. "
            f"If you trust that code, give `--method {asked}`."
        )
    return stored.loaded(sources)


def trust(method: Method, out: Path) -> None:
    """Notes that this user has run that code, so that a config or a model may name it.

    The note lists the results folders in which the file ran, since those folders keep its earlier texts.
    """
    if not method.sources:
        return
    with suppress(OSError, InputError):  # the cache may be read-only
        sources = method.read()
        is_unedited = sources.record.items() <= method.files.items()
        if not is_unedited:
            return
        for marker in (_code_marker(sources), _file_marker(sources)):
            marker.parent.mkdir(parents=True, exist_ok=True)
            earlier_folders = marker.read_text().splitlines() if marker.exists() else []
            folders = dict.fromkeys([str(out.resolve()), *earlier_folders])
            marker.write_text("\n".join(folders))


def _versions_with_texts(stored: Method, sources: Sources | None, out: Path) -> Versions:
    """Returns the versions of `out`, or of another results folder if only that one has the stored method's texts."""
    folders = [out]
    if sources:
        with suppress(OSError):
            folders += [Path(line) for line in _file_marker(sources).read_text().splitlines()]
    candidates = [Versions(folder) for folder in folders]
    return next((versions for versions in candidates if versions.keeps_texts_of(stored)), candidates[0])


def _code_marker(sources: Sources) -> Path:
    """Returns the marker that exists if the user has run exactly this code from this file."""
    file = sources.places[sources.module].file
    return _markers_folder() / digest([file, sources.record])


def _file_marker(sources: Sources) -> Path:
    """Returns the marker that exists if the user has run any code from this file."""
    file = sources.places[sources.module].file
    return _markers_folder() / digest(file)


def _markers_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("czsl") / "methods-run"


def _reopened_bundled(stored: Method, what: str) -> Method:
    if stored.revision > METHODS[stored.name].revision:
        raise InputError(f"It is for revision {stored.revision} of {stored.label}. Upgrade czsl.")
    if stored.superseded:
        log.warning(
            "%s has been corrected since this %s was made. It runs as it did then, and is marked.", stored.label, what
        )
    return replace(stored, code=None, file=None)


def _declared_equal_before(stored: Method, sources: Sources, versions: Versions) -> bool:
    """Whether an earlier `--harmless-edit` has declared the current files equal to the stored method's files."""
    known = versions.of(stored)
    codes = {version.code for version in known if stored.files.items() <= version.files.items()}
    return any(each.code in codes and each.files and not versions.difference(each.files, sources) for each in known)
