"""Finding the method of a stored config, model or study again, without running a stranger's or an edited one."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from czsl.errors import InputError
from czsl.hashing import digest
from czsl.methods.loader.method import Method
from czsl.methods.loader.sources import Sources
from czsl.methods.loader.versions import Versions
from czsl.methods.registry import REVISIONS

log = logging.getLogger(__name__)


def reopened(stored: Method, given: Method | None, what: str, out: Path, harmless_edit: bool = False) -> Method:
    """Loads a stored method. `given` is where the user says that it is now, and `what` names the file that it made."""
    if given and given.name.rpartition(":")[2] != stored.name.rpartition(":")[2]:
        raise InputError(f"This {what} is of {stored.label}, not {given.label}. Leave out --method.")
    if stored.bundled:
        return _bundled(stored, what)
    sources = given.sources if given else stored.read()
    versions = _keeping_texts(stored, sources, out)
    difference = versions.difference(stored.files, sources) if sources and not harmless_edit else ""
    if difference and sources and not _declared_equal_before(stored, sources, versions):
        texts = f" from {versions.folder / 'texts'}" if versions.keeps_texts_of(stored) else ""
        raise InputError(
            f"{stored.label} has changed since this {what} was made, in: {difference}\n"
            f"Restore it{texts}, or give --harmless-edit if no score can change."
        )
    if given:
        return given
    assert sources
    very_code, same_place = _markers(sources)
    if not (very_code.exists() or (harmless_edit and same_place.exists())):
        file = sources.places[sources.module].file
        asked = f"{file}:{stored.name.rpartition(':')[2]}" if stored.file else stored.name
        raise InputError(
            f"This {what} would run {file}, which you have not run with czsl as it stands. "
            f"If you trust that code, give --method {asked}."
        )
    return stored.loaded(sources)


def trust(method: Method, out: Path) -> None:
    """Notes that this user has run that code, so that a config or a model may name it.

    The note lists the results folders in which the file ran, since those folders keep its earlier texts.
    """
    with suppress(OSError, InputError):  # the cache may be read-only
        if method.sources and (sources := method.read()).record.items() <= method.files.items():
            for marker in _markers(sources):
                marker.parent.mkdir(parents=True, exist_ok=True)
                folders = marker.read_text().splitlines() if marker.exists() else []
                marker.write_text("\n".join(dict.fromkeys([str(out.resolve()), *folders])))


def _keeping_texts(stored: Method, sources: Sources | None, out: Path) -> Versions:
    """Returns the versions of `out`, or of another results folder if only that one has the stored method's texts."""
    folders = [out]
    with suppress(OSError):
        folders += map(Path, _markers(sources)[1].read_text().splitlines()) if sources else []
    candidates = [Versions(folder) for folder in folders]
    return next((versions for versions in candidates if versions.keeps_texts_of(stored)), candidates[0])


def _markers(sources: Sources) -> tuple[Path, Path]:
    """Returns two marker files: one for this very code in its place, and one for any code there."""
    from platformdirs import user_cache_path

    file, folder = sources.places[sources.module].file, user_cache_path("czsl") / "methods-run"
    return folder / digest([file, sources.record]), folder / digest(file)


def _bundled(stored: Method, what: str) -> Method:
    if stored.revision > REVISIONS[stored.name]:
        raise InputError(f"It is for revision {stored.revision} of {stored.label}. Upgrade czsl.")
    if stored.superseded:
        log.warning(
            "%s has been corrected since this %s was made. It runs as it did then, and is marked.", stored.label, what
        )
    return replace(stored, code=None, file=None)


def _declared_equal_before(stored: Method, sources: Sources, versions: Versions) -> bool:
    """Whether the results folder has the stored files and those of now under one code."""
    known = versions.of(stored)
    codes = {version.code for version in known if stored.files.items() <= version.files.items()}
    return any(each.code in codes and each.files and not versions.difference(each.files, sources) for each in known)
