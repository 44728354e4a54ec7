"""Keeps the best configuration of each dataset and method under the alias `best` in MLflow's model registry.

Each pair of a dataset and a method is one registered model. A study's best configuration is a version of that model,
under the alias `study-ID`. The alias `best` points to the version that `storage/ranking.py` names.
"""

import contextlib
import json
import logging
import re
from collections.abc import Collection
from typing import Any

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from ruamel.yaml import YAML, YAMLError

from czsl.data.names import few
from czsl.errors import CzslError, InputError
from czsl.hashing import digest
from czsl.labels import assignments
from czsl.storage.ranking import Rank, best_of
from czsl.storage.study import StoredBest, StoredStudy
from czsl.tracking import database
from czsl.tracking.records import as_text
from czsl.training.config_file import config_text
from czsl.training.recipe import Recipe
from czsl.upgrade import is_outdated_description, version_tags

log = logging.getLogger(__name__)

ALIAS = "best"
# MLflow's error codes.
_NO_SUCH_VERSION = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
_NO_SUCH_CALL = ("ENDPOINT_NOT_FOUND", "NOT_IMPLEMENTED", "FEATURE_DISABLED")


def check_aliases(client: MlflowClient, name: str) -> None:
    """Refuses a registry that has no aliases, before anything is written to the registry."""
    database.check_registry()
    try:
        client.get_model_version_by_alias(name, ALIAS)
    except MlflowException as error:
        if error.error_code in _NO_SUCH_CALL:
            raise InputError(
                "MLflow's server has no model registry with aliases, which czsl needs. Set MLFLOW_REGISTRY_URI to a "
                "server of MLflow 2.3 or later, or to a database such as sqlite:////path/to/registry.db."
            ) from error
        if error.error_code not in _NO_SUCH_VERSION:
            raise


def ensure_model(client: MlflowClient, name: str, recipe: Recipe) -> None:
    """Makes and describes a registered model, and keeps any description that the user wrote."""
    description = (
        f"{as_text(recipe.method.label)} on {as_text(recipe.data.label)}. The alias `best` is a configuration, and no "
        f"model. `czsl train --config models:/{name}@best --register` trains it, and `models:/{name}@trained` is then "
        "a model that MLflow can load and serve."
    )
    with contextlib.suppress(MlflowException):  # the model exists already; after any other error the next call fails
        client.create_registered_model(name, description=description)
    current_description = client.get_registered_model(name).description or ""
    if is_outdated_description(current_description):
        client.update_registered_model(name, description)


def registered_config(client: MlflowClient, uri: str) -> dict[str, Any]:
    """Returns the config that a URI such as `models:/NAME@best` or `models:/NAME/3` names."""
    parts = re.fullmatch(r"models:/([^/@]+)([/@])([^/@]+)", uri)
    if not parts:
        raise InputError(f"Write {uri} as models:/NAME@best, or with a version's number as models:/NAME/3.")
    name, separator, alias_or_number = parts.groups()
    try:
        if separator == "@":
            version = client.get_model_version_by_alias(name, alias_or_number)
        else:
            version = client.get_model_version(name, alias_or_number)
    except MlflowException as error:
        if error.error_code not in _NO_SUCH_VERSION:
            raise
        known = [f"{each.name}@{ALIAS}" for each in client.search_registered_models() if ALIAS in each.aliases]
        raise InputError(
            f"MLflow has no {uri}. Its registry holds {few(known) or 'nothing'}. Check `--out`."
        ) from error
    if "config" not in version.tags:
        raise InputError(f"{uri} is not a configuration that a search found. Give models:/{name}@{ALIAS}.")
    return YAML(typ="safe").load(version.tags["config"])


def register(client: MlflowClient, run: str, best: StoredBest, study: StoredStudy) -> None:
    """Registers a study's best config under the alias `study-ID`. Its earlier configs stay as earlier versions."""
    name = best.spec.family
    check_aliases(client, name)
    ensure_model(client, name, best.spec.default)
    own_alias = f"study-{study.id}"
    existing = _version_with_alias(client, name, own_alias)
    if existing and not _belongs_to_study(existing, study.token, [run]):
        own_alias += f"-{study.token[:6]}"  # a colleague has run the same search
    own = _version_with_alias(client, name, own_alias)
    if not own or own.tags.get("content") != digest([run, best.config]):
        created = _new_version(client, run, best, study, own_alias)
        client.set_registered_model_alias(name, own_alias, created.version)
    own = client.get_model_version_by_alias(name, own_alias)
    # These facts can change while the study's best config stays the same.
    facts = {"used": repr(study.used), "started": repr(study.started), "repeat": str(study.repeat).lower()}
    for key, value in facts.items():
        if own.tags.get(key) != value:
            client.set_model_version_tag(name, own.version, key, value)
    _elect_best(client, name)


def unregister(client: MlflowClient, name: str, token: str, runs: Collection[str]) -> None:
    """Deletes the versions of one study, which is known by its `token` and by its parent `runs`."""
    versions = client.search_model_versions(f"name = '{name}'")
    own_versions = [version for version in versions if _belongs_to_study(version, token, runs)]
    if not own_versions:
        return
    if len(own_versions) == len(versions):
        client.delete_registered_model(name)
        return
    for version in own_versions:
        client.delete_model_version(name, version.version)
    _elect_best(client, name)


def _new_version(client: MlflowClient, run: str, best: StoredBest, study: StoredStudy, alias: str) -> ModelVersion:
    text = config_text(best.config)
    tags = {
        "content": digest([run, best.config]),
        "study": best.study,
        "search": study.token,
        "marks": ", ".join(best.result.marks),
        "outcome": best.outcome,
        "validation": repr(best.value),
        "config": json.dumps(best.config),  # JSON is YAML too, and stays valid when the UI shows it on one line
    }
    folder = f"versions/{tags['content']}"  # a version's files must not change when the study's best does
    client.log_text(run, text, f"{folder}/config.yaml")
    info = client.get_run(run).info
    name = best.spec.family
    link = f"#/experiments/{info.experiment_id}/runs/{run}/artifacts/{folder}/config.yaml"
    lines = [
        as_text(f"{best.verdict}\n\n{assignments(best.params)}, for {best.spec.describe()}.")[:3000],
        f"This version is [a configuration]({link}), and holds no trained model. To train a model: "
        f"`czsl train --config models:/{name}@{alias} --register`",
    ]
    return client.create_model_version(name, f"{info.artifact_uri}/{folder}", run, tags, description="\n\n".join(lines))


def _elect_best(client: MlflowClient, name: str) -> None:
    """Gives the alias `best` to the best study's version. The alias never leaves a version that czsl did not make."""
    aliases = client.get_registered_model(name).aliases
    numbers = {str(number) for alias, number in aliases.items() if alias.startswith("study-")}
    versions = {str(version.version): version for version in client.search_model_versions(f"name = '{name}'")}
    holder = versions.get(str(aliases.get(ALIAS)))
    if holder and not _rank(holder):
        return
    ranks = {}
    for number in numbers & versions.keys():
        if rank := _rank(versions[number]):
            ranks[number] = rank
    if not ranks:
        return
    winner = versions[best_of(ranks)]
    if winner is holder:
        return
    client.set_registered_model_alias(name, ALIAS, winner.version)
    if not holder or holder.tags["study"] == winner.tags["study"]:
        return
    among_repeats = holder.tags.get("repeat") == winner.tags.get("repeat") == "true"
    if not among_repeats:
        log.info("In MLflow, %s@%s moves from %s to %s.", name, ALIAS, holder.tags["study"], winner.tags["study"])


def _rank(version: ModelVersion) -> Rank | None:
    """Ranks a version by its tags. Returns None if czsl did not make the version."""
    tags = version_tags(version.tags, created=version.creation_timestamp / 1000)
    if "content" not in tags:
        return None
    with contextlib.suppress(KeyError, TypeError, ValueError, YAMLError, CzslError):
        return Rank.of(
            YAML(typ="safe").load(tags["config"]),
            repeat=tags["repeat"] == "true",
            started=float(tags["started"]),
            used=float(tags["used"]),
        )
    return None


def _version_with_alias(client: MlflowClient, name: str, alias: str) -> ModelVersion | None:
    number = client.get_registered_model(name).aliases.get(alias)
    return None if number is None else client.get_model_version(name, str(number))


def _belongs_to_study(version: ModelVersion, token: str, runs: Collection[str]) -> bool:
    return "content" in version.tags and (version.tags.get("search") == token or version.run_id in runs)
