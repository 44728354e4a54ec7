"""The best configuration of each dataset and method, behind the alias `best` in MLflow's registry."""

import contextlib
import functools
import json

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from czsl.hashing import digest
from czsl.studies.study import Best
from czsl.tracking.records import as_text
from czsl.training.config_file import config_text

ALIAS = "best"


def register(client: MlflowClient, run: str, best: Best, study_id: str) -> None:
    """Each study's own best has the alias `study-ID`. Earlier ones stay, as earlier versions."""
    plan, name, own_alias = best.plan, best.plan.family, f"study-{study_id}"
    text = config_text(best.config)
    with contextlib.suppress(MlflowException):  # it exists, or else the next call fails
        client.create_registered_model(
            name,
            description=as_text(
                f"The best configurations of {plan.method.label} on {plan.source.label}, not trained models. "
                "Each version's tag 'config' is a file for czsl train --config."
            ),
        )
    aliases = client.get_registered_model(name).aliases
    own, holder = (client.get_model_version(name, aliases[a]).tags if a in aliases else {} for a in (own_alias, ALIAS))
    tags = {
        "content": digest([run, best.config]),
        "study": best.study,
        "marks": ", ".join(best.result.marks),
        "outcome": best.outcome,
        "standing": json.dumps([not plan.quick, plan.protocol.classes is None, best.standing == "confirmed"]),
        "revision": str(plan.method.revision),
        "yardstick": plan.yardstick,
        "validation": repr(best.value),
        "config": text,
    }
    if own.get("content") == tags["content"]:
        return
    folder = f"versions/{tags['content']}"  # a version's files must not change when the study's best does
    client.log_text(run, text, f"{folder}/config.yaml")
    client.log_dict(run, best.config, f"{folder}/config.json")
    source = f"{client.get_run(run).info.artifact_uri}/{folder}"
    version = client.create_model_version(
        name, source, run, tags, description=as_text(f"{plan.describe()}. {best.verdict}")
    ).version
    if "standing" not in holder or supersedes(tags, holder):
        client.set_registered_model_alias(name, ALIAS, version)
    client.set_registered_model_alias(name, own_alias, version)
    if holder.get("study") == best.study:  # whose standing may have fallen
        _elect(client, name)


def unregister(client: MlflowClient, name: str, study_id: str) -> None:
    versions = client.search_model_versions(f"name = '{name}'")
    doomed = [version for version in versions if version.tags.get("study", "").endswith(f"-{study_id}")]
    if doomed and len(doomed) == len(versions):
        client.delete_registered_model(name)
    elif doomed:
        for version in doomed:
            client.delete_model_version(name, version.version)
        _elect(client, name)


def _elect(client: MlflowClient, name: str) -> None:
    """Gives the alias to the best of the studies' own versions."""
    aliases = client.get_registered_model(name).aliases
    numbers = sorted(int(number) for alias, number in aliases.items() if alias.startswith("study-"))
    versions = [client.get_model_version(name, str(number)) for number in numbers]
    if versions:
        winner = functools.reduce(lambda old, new: new if supersedes(new.tags, old.tags) else old, versions)
        client.set_registered_model_alias(name, ALIAS, winner.version)


def supersedes(new: dict[str, str], old: dict[str, str]) -> bool:
    """A corrected method wins. Then full beats quick, all classes beat some, confirmed beats not, then the score."""
    if (revisions := [int(tags.get("revision", 1)) for tags in (new, old)])[0] != revisions[1]:
        return revisions[0] > revisions[1]
    if new["standing"] != old["standing"]:
        return json.loads(new["standing"]) > json.loads(old["standing"])
    if new["yardstick"] == old["yardstick"] and new["study"] != old["study"]:
        return float(new["validation"]) >= float(old["validation"])
    return True
