"""Finds the study that a search belongs to, and opens that study for writing.

A search resumes a stored study only if the old and the new trials can be pooled. That needs the same specification,
and the same versions of torch and NumPy unless the user gives `--harmless-edit`. Otherwise a new study starts. Finding
the `Destination` writes nothing. `open_study` then locks the study's folder and writes `study.json`.
"""

import logging
import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl.errors import DamagedError, InputError, canonical
from czsl.files import FORMAT, quarantine, write_json
from czsl.hashing import digest
from czsl.hpo.study_spec import StudySpec
from czsl.libraries import library_versions
from czsl.locks import file_lock, is_held, take
from czsl.methods.loader.method import Method
from czsl.storage.study import StoredStudy, stored_studies

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    """Where a plan's trials go. Finding a destination writes nothing."""

    folder: Path
    spec: StudySpec
    name: str | None = None
    notice: str | None = None
    repeat: bool = False  # whether the search is one of a comparison's many searches


def find_destination(out: Path, spec: StudySpec, name: str | None = None, harmless_edit: bool = False) -> Destination:
    """Returns the study that a search resumes, or else the place of a new study."""
    studies = stored_studies(out)
    related = [study for study in studies if study.spec.source.dataset == spec.source.dataset]
    related = [study for study in related if study.spec.method.name == spec.method.name]
    # Prefer a study that ran with today's libraries, and then the most recently used study.
    related.sort(key=lambda study: (not study.other_libraries(), study.used), reverse=True)
    same = next((study for study in related if not spec.differences(study.spec)), None)
    if same and (harmless_edit or not same.other_libraries()):
        destination = _resumed(same, spec)
    else:
        destination = _new(out, related, spec, same)
    if name is not None:
        others = [study for study in studies if study.folder != destination.folder]
        _check_name_is_free(name, others)
    return replace(destination, name=name)


def find_repeat_destination(out: Path, spec: StudySpec, harmless_edit: bool) -> Destination:
    """Like `find_destination`, for one of a comparison's many searches. This function reads no other study."""
    usual = out / "studies" / spec.folder_name
    of_todays_libraries = _folder_for_todays_libraries(out, spec)
    folder = of_todays_libraries if of_todays_libraries.exists() else usual
    if folder == usual and not harmless_edit and (usual / "study.json").exists():
        with suppress(DamagedError):  # opening the study repairs it
            folder = of_todays_libraries if StoredStudy(usual).other_libraries() else usual
    return Destination(folder, spec, repeat=True)


def resumption(study: StoredStudy, method: Method, harmless_edit: bool) -> Destination:
    """Returns where more runs of a stored study go.

    Raises InputError unless the study's trials ran with this version of `method` and with today's libraries. With
    `harmless_edit`, a study is refused only if its method has since been corrected.
    """
    stored_method = study.spec.method
    name = study.folder.name
    if stored_method.superseded:
        raise InputError(
            f"{name} ran revision {stored_method.revision} of {stored_method.label}, since corrected. Search again."
        )
    changed = study.other_libraries()
    if not changed and stored_method.version != method.version:
        changed = f"other code of {stored_method.label}"
    if changed and not harmless_edit:
        raise InputError(f"{name} ran with {changed}. Search again, or give `--harmless-edit` if no score can change.")
    return Destination(study.folder, study.spec.with_method(method))


@contextmanager
def open_study(destination: Destination, provenance: Mapping[str, str] = {}) -> Iterator[StoredStudy]:
    """Opens a study for writing, under its lock."""
    folder = destination.folder
    spec = destination.spec
    path = folder / "study.json"
    if destination.notice:
        log.info("%s", destination.notice)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        stored = _stored_record(path)
        record = {"token": uuid.uuid4().hex, **stored, **spec.to_dict(), "used": time.time()}
        if not stored:
            record["libraries"] = library_versions()
        record["provenance"] = {**stored.get("provenance", {}), **provenance}
        if destination.name:
            record["name"] = destination.name
            record["named"] = time.time()
        # A study counts as a repeat as long as only comparisons have asked for it.
        is_new = not stored
        record["repeat"] = destination.repeat and (is_new or stored["repeat"])
        write_json(path, {**record, "format": FORMAT})
        study = StoredStudy(folder)
        study.spec = spec  # unlike the stored specification, this one holds the method's class
        yield study


@contextmanager
def locked(folder: Path, kind: str = "study") -> Iterator[None]:
    """Locks a folder. The lock is released when the process ends, even if the process is killed."""
    lock = file_lock(folder / ".lock")
    if not take(lock):
        raise InputError(
            f"The {kind} {folder.name} is already running in {folder.parents[1]}. "
            "Wait for it to end, or give another `--out`."
        )
    try:
        yield
    finally:
        lock.release()


def is_running(folder: Path) -> bool:
    return is_held(folder / ".lock")


def _resumed(study: StoredStudy, spec: StudySpec) -> Destination:
    """Returns the destination that resumes `study`.

    The study keeps the version of the rule `past` that it began with, since all its trials' scores must be comparable.
    """
    default = replace(spec.default, pooled_tasks=study.spec.default.pooled_tasks)
    notice = None
    may_use_past = default.seen_offset == "past" or "seen_offset" in spec.space
    if default.has_earlier_rule and may_use_past:
        notice = (
            f"{study.folder.name} goes on with the earlier rule for seen_offset=past. "
            "To use the current rule, give another `--out`."
        )
    return Destination(study.folder, replace(spec, default=default), notice=notice)


def _new(out: Path, related: Sequence[StoredStudy], spec: StudySpec, same: StoredStudy | None) -> Destination:
    """Returns the destination of a new study, with a notice that says why no related study is resumed.

    `same` is the study, if any, that has the same specification but ran with other libraries.
    """
    folder = out / "studies" / spec.folder_name
    if same:
        folder = _folder_for_todays_libraries(out, spec)
        notice = f"A new study starts, since {same.folder.name} ran with {same.other_libraries()}."
        return Destination(folder, spec, notice=f"{notice} To go on with the earlier study, give `--harmless-edit`.")
    if not related:
        return Destination(folder, spec)
    nearest = min(related, key=lambda study: len(spec.differences(study.spec)))
    differences = ", ".join(spec.differences(nearest.spec))
    stored_method = nearest.spec.method
    if stored_method.superseded:
        differences += (
            f". It ran revision {stored_method.revision} of {stored_method.label}, "
            f"which is now at {spec.method.revision}"
        )
    notice = f"A new study starts beside {nearest.folder.name}, which differs in: {differences}."
    return Destination(folder, spec, notice=notice)


def _folder_for_todays_libraries(out: Path, spec: StudySpec) -> Path:
    """Returns the folder to use when the study's usual folder holds trials from another version of torch or NumPy."""
    study_id = digest([spec.identity, library_versions()])[:8]
    return out / "studies" / f"{spec.family}-{study_id}"


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise InputError(f"A name has up to 60 letters, digits and _ . - and '{name}' is not such a name.")


def _check_name_is_free(name: str, others: Sequence[StoredStudy]) -> None:
    """Refuses a name that is another study's id. Another study's name simply passes to the new study."""
    check_name(name)
    for study in others:
        if canonical(name) in (canonical(study.id), canonical(study.folder.name)):
            raise InputError(f"'{name}' is the id of {study.folder.name}. Give another `--name`.")


def _stored_record(path: Path) -> dict[str, Any]:
    """Returns the contents of `study.json`. A damaged file is moved aside, and counts as empty like a missing file."""
    if not path.exists():
        return {}
    try:
        return StoredStudy(path.parent).stored
    except DamagedError:
        path.replace(quarantine(path))
        return {}
