"""The best configuration of each dataset and method, behind the alias `best` in MLflow's registry."""

import contextlib
import json

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from czsl.hashing import digest
from czsl.search.study import Best

ALIAS = "best"


def register(client: MlflowClient, run: str, best: Best) -> None:
    """Each study's own best has the alias `study-ID`. Earlier ones stay, as earlier versions."""
    plan, name, own_alias = best.plan, best.plan.family, f"study-{best.plan.id}"
    client.log_text(run, best.to_yaml(), "best/config.yaml")
    with contextlib.suppress(MlflowException):  # it exists, or else the next call fails
        client.create_registered_model(name, description=f"Configurations of {plan.method} on {plan.source.label}.")
    aliases = client.get_registered_model(name).aliases
    own, holder = (client.get_model_version(name, aliases[a]).tags if a in aliases else {} for a in (own_alias, ALIAS))
    tags = {
        "content": digest([run, best.config]),
        "study": plan.name,
        "marks": ", ".join(best.marks),
        "standing": json.dumps([not plan.quick, plan.protocol.classes is None, best.confirmation is not None]),
        "yardstick": plan.yardstick,
        "validation": repr(best.value),
        "config": best.to_yaml(),
    }
    if own.get("content") == tags["content"]:
        return
    folder = f"versions/{tags['content']}"  # a version's files must not change when the study's best does
    client.log_text(run, best.to_yaml(), f"{folder}/config.yaml")
    client.log_dict(run, best.config, f"{folder}/config.json")
    source = f"{client.get_run(run).info.artifact_uri}/{folder}"
    version = client.create_model_version(name, source, run, tags, description=plan.describe()).version
    if "standing" not in holder or supersedes(tags, holder):
        client.set_registered_model_alias(name, ALIAS, version)
    client.set_registered_model_alias(name, own_alias, version)


def supersedes(new: dict[str, str], old: dict[str, str]) -> bool:
    """Full beats quick, all classes beat some, confirmed beats unconfirmed. Then the score, if it is comparable."""
    if new["standing"] != old["standing"]:
        return json.loads(new["standing"]) > json.loads(old["standing"])
    if new["yardstick"] == old["yardstick"] and new["study"] != old["study"]:
        return float(new["validation"]) >= float(old["validation"])
    return True
