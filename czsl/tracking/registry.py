"""The best configuration of each dataset and method, behind the alias `best` in MLflow's registry."""

import contextlib
import functools
import logging
from collections.abc import Collection

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from czsl.hashing import digest
from czsl.storage.study import StoredBest, StoredStudy
from czsl.tracking.ranking import Rank, reason_to_supersede
from czsl.tracking.records import as_text
from czsl.training.config_file import config_text

log = logging.getLogger(__name__)

ALIAS = "best"


def register(client: MlflowClient, run: str, best: StoredBest, study: StoredStudy) -> None:
    """Registers a study's best config under the alias `study-ID`. Earlier ones stay, as earlier versions."""
    spec, name = best.spec, best.spec.family
    with contextlib.suppress(MlflowException):  # it exists, or else the next call fails
        client.create_registered_model(
            name,
            description=as_text(
                f"The best configurations of {spec.method.label} on {spec.source.label}, not trained models. "
                "Each version's tag 'config' is a file for czsl train --config."
            ),
        )
    own_alias = f"study-{study.id}"
    if (taken := _aliased(client, name, own_alias)) and not _is_of(taken, study.token, [run]):
        own_alias += f"-{study.token[:6]}"  # a colleague has run the same search
    own, holder = _aliased(client, name, own_alias), _aliased(client, name, ALIAS)
    if not own or own.tags.get("content") != digest([run, best.config]):
        client.set_registered_model_alias(name, own_alias, _new_version(client, run, best, study).version)
    own = client.get_model_version_by_alias(name, own_alias)
    client.set_model_version_tag(name, own.version, "used", repr(study.used))
    own = client.get_model_version(name, own.version)
    if not holder or _is_of(holder, study.token, [run]):
        _elect(client, name, own)  # its standing may have fallen
    elif reason := _reason(own, holder):
        client.set_registered_model_alias(name, ALIAS, own.version)
        if not study.repeat or not holder.tags.get("repeat"):
            log.info("In MLflow, %s@%s moves from %s to %s, %s.", name, ALIAS, holder.tags["study"], best.study, reason)


def unregister(client: MlflowClient, name: str, token: str, runs: Collection[str]) -> None:
    """Deletes the versions of that study in this folder, whose parent runs are `runs`."""
    versions = client.search_model_versions(f"name = '{name}'")
    doomed = [version for version in versions if _is_of(version, token, runs)]
    if doomed and len(doomed) == len(versions):
        client.delete_registered_model(name)
    elif doomed:
        for version in doomed:
            client.delete_model_version(name, version.version)
        if not _aliased(client, name, ALIAS):
            _elect(client, name)


def _new_version(client: MlflowClient, run: str, best: StoredBest, study: StoredStudy) -> ModelVersion:
    text = config_text(best.config)
    tags = {
        "content": digest([run, best.config]),
        "study": best.study,
        "search": study.token,
        "marks": ", ".join(best.result.marks),
        "outcome": best.outcome,
        "validation": repr(best.value),
        "config": text,
        **({"repeat": "true"} if study.repeat else {}),
    }
    folder = f"versions/{tags['content']}"  # a version's files must not change when the study's best does
    client.log_text(run, text, f"{folder}/config.yaml")
    source, description = f"{client.get_run(run).info.artifact_uri}/{folder}", f"{best.spec.describe()}. {best.verdict}"
    return client.create_model_version(best.spec.family, source, run, tags, description=as_text(description))


def _elect(client: MlflowClient, name: str, *first: ModelVersion) -> None:
    """Gives the alias to the best of the studies' own versions. The earlier of two that cannot be compared keeps it."""
    aliases = client.get_registered_model(name).aliases
    numbers = sorted(int(number) for alias, number in aliases.items() if alias.startswith("study-"))
    if versions := [*first, *(client.get_model_version(name, str(number)) for number in numbers)]:
        winner = functools.reduce(lambda old, new: new if _reason(new, old) else old, versions)
        client.set_registered_model_alias(name, ALIAS, winner.version)


def _reason(new: ModelVersion, old: ModelVersion) -> str | None:
    """Says why the alias should move. It never leaves a version that czsl did not make."""
    ours, theirs = Rank.of(new.tags), Rank.of(old.tags)
    return reason_to_supersede(ours, theirs) if ours and theirs else None


def _aliased(client: MlflowClient, name: str, alias: str) -> ModelVersion | None:
    number = client.get_registered_model(name).aliases.get(alias)
    return None if number is None else client.get_model_version(name, str(number))


def _is_of(version: ModelVersion, token: str, runs: Collection[str]) -> bool:
    return "content" in version.tags and (version.tags.get("search") == token or version.run_id in runs)
