"""Which study a search belongs to. It resumes one only if their trials can be pooled."""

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
    """Where a plan's trials go. Finding it writes nothing."""

    folder: Path
    spec: StudySpec
    name: str | None = None
    notice: str | None = None
    repeat: bool = False  # whether it is one of a comparison's many searches


def find_destination(out: Path, spec: StudySpec, name: str | None = None, harmless_edit: bool = False) -> Destination:
    studies = stored_studies(out)
    related = [study for study in studies if study.spec.source.dataset == spec.source.dataset]
    related = [study for study in related if study.spec.method.name == spec.method.name]
    related.sort(key=lambda study: (not study.other_libraries(), study.used), reverse=True)
    same = next((study for study in related if not spec.differences(study.spec)), None)
    if same and (harmless_edit or not same.other_libraries()):
        destination = _resumed(same, spec)
    else:
        destination = _new(out, related, spec, same)
    if name is not None:
        _check_free(name, [study for study in studies if study.folder != destination.folder])
    return replace(destination, name=name)


def find_repeat_destination(out: Path, spec: StudySpec, harmless_edit: bool) -> Destination:
    """Like `find_destination`, for one of a comparison's many searches. It reads no other study."""
    usual = out / "studies" / spec.folder_name
    of_todays_libraries = _folder_for_todays_libraries(out, spec)
    folder = of_todays_libraries if of_todays_libraries.exists() else usual
    if folder == usual and not harmless_edit and (usual / "study.json").exists():
        with suppress(DamagedError):  # opening the study repairs it
            folder = of_todays_libraries if StoredStudy(usual).other_libraries() else usual
    return Destination(folder, spec, repeat=True)


def resumption(study: StoredStudy, method: Method, harmless_edit: bool) -> Destination:
    """Returns where more runs of a stored study go. Refuses unless `method` and the libraries made its trials."""
    then, name = study.spec.method, study.folder.name
    if then.superseded:
        raise InputError(f"{name} ran revision {then.revision} of {then.label}, since corrected. Search again.")
    changed = study.other_libraries() or (f"other code of {then.label}" if then.version != method.version else "")
    if changed and not harmless_edit:
        raise InputError(f"{name} ran with {changed}. Search again, or give --harmless-edit if no score can change.")
    return Destination(study.folder, study.spec.by(method))


@contextmanager
def open_study(destination: Destination, provenance: Mapping[str, str] = {}) -> Iterator[StoredStudy]:
    """Opens a study for writing, under its lock."""
    folder, spec, path = destination.folder, destination.spec, destination.folder / "study.json"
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
            record |= {"name": destination.name, "named": time.time()}
        record["repeat"] = destination.repeat and stored.get("repeat", not stored)
        write_json(path, {**record, "format": FORMAT})
        study = StoredStudy(folder)
        study.spec = spec  # which holds the method's class
        yield study


@contextmanager
def locked(folder: Path, kind: str = "study") -> Iterator[None]:
    """Locks a folder. The lock ends with the process, however that ends."""
    if not take(lock := file_lock(folder / ".lock")):
        raise InputError(
            f"The {kind} {folder.name} is already running in {folder.parents[1]}. "
            "Wait for it to end, or give another --out."
        )
    try:
        yield
    finally:
        lock.release()


def is_running(folder: Path) -> bool:
    return is_held(folder / ".lock")


def _resumed(study: StoredStudy, spec: StudySpec) -> Destination:
    """A study keeps the rule `past` that it began with, since the scores of all its trials must be comparable."""
    default = replace(spec.default, pooled_tasks=study.spec.default.pooled_tasks)
    notice = None
    if default.has_earlier_rule and (default.seen_offset == "past" or "seen_offset" in spec.space):
        notice = f"{study.folder.name} goes on with the earlier rule for seen_offset=past. Another --out has today's."
    return Destination(study.folder, replace(spec, default=default), notice=notice)


def _new(out: Path, related: Sequence[StoredStudy], spec: StudySpec, same: StoredStudy | None) -> Destination:
    folder = out / "studies" / spec.folder_name
    if same:
        folder = _folder_for_todays_libraries(out, spec)
        notice = f"A new study starts, since {same.folder.name} ran with {same.other_libraries()}."
        return Destination(folder, spec, notice=f"{notice} To go on with that one, give --harmless-edit.")
    if not related:
        return Destination(folder, spec)
    nearest = min(related, key=lambda study: len(spec.differences(study.spec)))
    differences = ", ".join(spec.differences(nearest.spec))
    if (then := nearest.spec.method).superseded:
        differences += f". It ran revision {then.revision} of {then.label}, which is now at {spec.method.revision}"
    return Destination(
        folder, spec, notice=f"A new study starts beside {nearest.folder.name}, which differs in: {differences}."
    )


def _folder_for_todays_libraries(out: Path, spec: StudySpec) -> Path:
    """Returns the folder of a study that another version of torch or NumPy has run under its usual name."""
    return out / "studies" / f"{spec.family}-{digest([spec.identity, library_versions()])[:8]}"


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise InputError(f"A name has up to 60 letters, digits and _ . - and '{name}' is not such a name.")


def _check_free(name: str, others: Sequence[StoredStudy]) -> None:
    """Refuses a name that is another study's id. Another study's name simply passes to the new study."""
    check_name(name)
    for study in others:
        if canonical(name) in map(canonical, (study.id, study.folder.name)):
            raise InputError(f"'{name}' is the id of {study.folder.name}. Give another --name.")


def _stored_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        return StoredStudy(path.parent).stored
    except DamagedError:
        path.replace(quarantine(path))
        return {}
