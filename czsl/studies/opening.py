"""Which study a search belongs to. It resumes one only if their trials can be pooled."""

import logging
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from czsl.errors import DamagedError, InputError, canonical
from czsl.files import FORMAT, set_aside, write_json
from czsl.hashing import digest
from czsl.methods.core.libraries import library_versions
from czsl.methods.core.method import Method
from czsl.studies.plan import Plan
from czsl.studies.study import Study, stored_studies

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    """Where a plan's trials go. Finding it writes nothing."""

    folder: Path
    plan: Plan
    name: str | None = None
    notice: str | None = None
    repeat: bool = False  # whether it is one of a comparison's many searches


def find_destination(out: Path, plan: Plan, name: str | None = None, harmless_edit: bool = False) -> Destination:
    studies = stored_studies(out)
    kin = [study for study in studies if study.plan.source.dataset == plan.source.dataset]
    kin = [study for study in kin if study.plan.method.name == plan.method.name]
    kin.sort(key=lambda study: (not study.other_libraries(), study.used), reverse=True)
    same = next((study for study in kin if not plan.differences(study.plan)), None)
    if same and (harmless_edit or not same.other_libraries()):
        destination = Destination(same.folder, plan)
    else:
        destination = _new(out, kin, plan, same)
    if name is not None:
        _check_free(name, [study for study in studies if study.folder != destination.folder])
    return replace(destination, name=name)


def resumption(study: Study, method: Method, harmless_edit: bool) -> Destination:
    """For more runs in a stored study. Refuses unless `method` and the libraries are what made its trials."""
    then, name = study.plan.method, study.folder.name
    if then.superseded:
        raise InputError(f"{name} ran revision {then.revision} of {then.label}, since corrected. Search again.")
    changed = study.other_libraries() or (f"other code of {then.label}" if then.version != method.version else "")
    if changed and not harmless_edit:
        raise InputError(f"{name} ran with {changed}. Search again, or give --harmless-edit if no score can change.")
    return Destination(study.folder, study.plan.by(method))


@contextmanager
def open_study(destination: Destination) -> Iterator[Study]:
    """For writing."""
    folder, plan, path = destination.folder, destination.plan, destination.folder / "study.json"
    if destination.notice:
        log.info("%s", destination.notice)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        stored = _stored_record(path)
        record = {"token": uuid.uuid4().hex, **stored, **plan.to_dict(), "used": time.time()}
        if not stored:
            record["libraries"] = library_versions()
        if destination.name:
            record |= {"name": destination.name, "named": time.time()}
        record["repeat"] = destination.repeat and stored.get("repeat", not stored)
        write_json(path, {**record, "format": FORMAT})
        study = Study(folder)
        study.plan = plan  # which holds the method's class
        yield study


@contextmanager
def locked(folder: Path, kind: str = "study") -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0.5)  # `is_running` holds it for an instant
    except Timeout as error:
        raise InputError(
            f"The {kind} {folder.name} is already running in {folder.parents[1]}. "
            "Wait for it to end, or give another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()


def is_running(folder: Path) -> bool:
    try:
        with FileLock(folder / ".lock", timeout=0):
            return False
    except Timeout:
        return True


def _new(out: Path, kin: Sequence[Study], plan: Plan, same: Study | None) -> Destination:
    folder = out / "studies" / plan.folder_name
    if same:
        folder = folder.with_name(f"{plan.family}-{digest([plan.identity, library_versions()])[:8]}")
        notice = f"A new study starts, since {same.folder.name} ran with {same.other_libraries()}."
        return Destination(folder, plan, notice=f"{notice} To go on with that one, give --harmless-edit.")
    if not kin:
        return Destination(folder, plan)
    nearest = min(kin, key=lambda study: len(plan.differences(study.plan)))
    differences = ", ".join(plan.differences(nearest.plan))
    return Destination(
        folder, plan, notice=f"A new study starts beside {nearest.folder.name}, which differs in: {differences}."
    )


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise InputError(f"A name has up to 60 letters, digits and _ . - and '{name}' is not such a name.")


def _check_free(name: str, others: Sequence[Study]) -> None:
    """Another study's name passes to the new one. Its id cannot."""
    check_name(name)
    for study in others:
        if canonical(name) in map(canonical, (study.id, study.folder.name)):
            raise InputError(f"'{name}' is the id of {study.folder.name}. Give another --name.")


def _stored_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        return Study(path.parent).stored
    except DamagedError:
        path.replace(set_aside(path))
        return {}
