"""Which study a search belongs to. It resumes one only if their trials can be pooled."""

import logging
import re
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from czsl.errors import DamagedError, InputError, canonical
from czsl.files import FORMAT, set_aside, write_json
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
    warning: str | None = None
    repeat: bool = False  # whether it is one of a comparison's many searches


def find_destination(out: Path, plan: Plan, name: str | None = None, harmless_edit: bool = False) -> Destination:
    studies = stored_studies(out)
    kin = [study for study in studies if study.plan.source.dataset == plan.source.dataset]
    kin = [study for study in kin if study.plan.method.name == plan.method.name]
    kin.sort(key=_last_used, reverse=True)
    destination = _existing(kin, plan, harmless_edit) or _damaged(out, plan, studies) or _new(out, kin, plan)
    if name is not None:
        _check_free(name, [study for study in studies if study.folder != destination.folder], plan)
    return replace(destination, name=name)


def resumption(study: Study, harmless_edit: bool = False, learner: type | None = None) -> Destination:
    """For more runs in a stored study. Refuses if its method's code is no longer what made its trials."""
    method = replace(study.plan.method, learner=learner).current()
    plan = replace(study.plan, default=replace(study.plan.default, method=method))
    if destination := _existing([study], plan, harmless_edit):
        return destination
    raise InputError(f"{_why_apart(study, plan)} Search again to start a new study.{_how_to_vouch(plan)}")


@contextmanager
def open_study(destination: Destination) -> Iterator[Study]:
    """For writing."""
    folder, plan, path = destination.folder, destination.plan, destination.folder / "study.json"
    if destination.notice:
        log.info("%s", destination.notice)
    if destination.warning:
        log.warning("%s", destination.warning)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        stored = _stored_record(path)
        record = {
            "token": uuid.uuid4().hex,
            "began_at_format": stored.get("format", FORMAT),
            **stored,
            **plan.to_dict(),
        }
        record["name"] = destination.name or stored.get("name")
        record["repeat"] = destination.repeat and stored.get("repeat", not stored)
        if plan.method.code:
            record["codes"] = {**stored.get("codes", {}), plan.method.code: dict(plan.method.parts)}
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


def _existing(kin: Sequence[Study], plan: Plan, harmless_edit: bool) -> Destination | None:
    fitted = [(study, _as_it_was_then(plan, study)) for study in kin]
    alike = [(study, each) for study, each in fitted if set(each.differences(study.plan)) <= {"code"}]
    for study, each in alike:
        if plan.method.code is None or plan.method.code in study.codes:
            return Destination(study.folder, each)
    for study, each in alike:
        if not study.codes:
            warning = (
                f"{study.folder.name} does not know its method's code, which format 1 did not store. It goes on with "
                "the code of today. If you have edited the method since, use another --out."
            )
            return Destination(study.folder, each, warning=warning)
        if harmless_edit:
            return Destination(study.folder, each, notice=f"{_why_apart(study, each)} You vouch that this is harmless.")
    return None


def _as_it_was_then(plan: Plan, study: Study) -> Plan:
    """Without what czsl has added or changed since the study began, unless the user asks for it."""
    if study.stored.get("began_at_format", study.stored["format"]) == 1:
        plan = replace(plan, default=replace(plan.default, score_rows=None))
    if plan.method.bundled and plan.quick == study.plan.quick:  # it keeps the defaults that it began with
        chosen = {*plan.overrides, *study.plan.overrides}
        if plan.default.has_offset_by_task and study.plan.default.seen_offset == "auto":
            chosen.add("seen_offset")  # a default must not be fitted on future classes
        earlier = {name: value for name, value in study.plan.default.params.items() if name not in chosen}
        plan = (
            replace(plan, default=plan.default.with_params(earlier))
            if plan.source.fingerprint == study.plan.source.fingerprint
            else plan
        )
    return _without_added_fields(plan, kept=study.plan.default.params)


def _without_added_fields(plan: Plan, kept: Container[str] = ()) -> Plan:
    added = plan.method.load().config_class.added_fields
    unasked = {name for name, old in added.items() if name not in plan.space and plan.overrides.get(name, old) == old}
    params = {name: value for name, value in plan.default.params.items() if name in kept or name not in unasked}
    return replace(plan, default=replace(plan.default, params=params))


def _damaged(out: Path, plan: Plan, sound: Sequence[Study]) -> Destination | None:
    """A study of format 1 whose `study.json` is unreadable is still known by its folder's name."""
    earlier = _without_added_fields(replace(plan, default=replace(plan.default, score_rows=None)))
    folder = out / "studies" / earlier.folder_name
    if (folder / "journal.log").exists() and all(study.folder != folder for study in sound):
        return Destination(folder, earlier)
    return None


def _new(out: Path, kin: Sequence[Study], plan: Plan) -> Destination:
    folder = out / "studies" / plan.folder_name
    if not kin:
        return Destination(folder, plan)
    differences = {study: _as_it_was_then(plan, study).differences(study.plan) for study in kin}
    nearest = min(kin, key=lambda study: len(differences[study]))
    notice = f"A new study starts beside {nearest.folder.name}, which differs in: {', '.join(differences[nearest])}."
    if differences[nearest] in (["code"], ["revision"]):
        notice = f"{_why_apart(nearest, plan)} So a new study starts beside it.{_how_to_vouch(plan)}"
    return Destination(folder, plan, notice=notice)


def _why_apart(study: Study, plan: Plan) -> str:
    method = plan.method
    if method.bundled:
        revisions = f"revision {study.plan.method.revision} of {method.label}, which is now at {method.revision}"
        return f"{study.folder.name} ran {revisions}."
    edits = method.edits_since(study.codes.get(study.plan.method.code or "", {}))
    return f"The code of {method.label} has changed since {study.folder.name} ran, in: {edits}."


def _how_to_vouch(plan: Plan) -> str:
    return "" if plan.method.bundled else " If the edit changes no score, --harmless-edit goes on with the old one."


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise InputError(f"A name has up to 60 letters, digits and _ . - and '{name}' is not such a name.")


def _check_free(name: str, others: Sequence[Study], plan: Plan) -> None:
    check_name(name)
    for study in others:
        if canonical(name) in map(canonical, filter(None, [study.name, study.id, study.folder.name])):
            differences = ", ".join(plan.differences(study.plan))
            raise InputError(
                f"'{name}' already names {study.folder.name}, which differs in: {differences}. "
                f"Give another --name, or remove that study with `czsl remove {name}`."
            )


def _stored_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        return Study(path.parent).stored
    except DamagedError:
        path.replace(set_aside(path))
        return {}


def _last_used(study: Study) -> float:
    return (study.folder / "study.json").stat().st_mtime
