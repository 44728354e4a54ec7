"""What goes into MLflow's model registry, and what comes out of it."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from czsl.errors import InputError
from czsl.fields import as_path
from czsl.files import check_writable, safe_name, write_json
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import included, refuse_unread, relocated
from czsl.options import Sharing
from czsl.storage.opening import check_name
from czsl.storage.provenance import provenance
from czsl.storage.study import stored_studies
from czsl.tracking import database
from czsl.tracking.sync import ask_mlflow
from czsl.training.recipe import Recipe
from czsl.yaml_files import read_yaml

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel


@dataclass(frozen=True)
class Registered:
    uri: str
    version: int


def check_registrable(method: Method, sharing: Sharing) -> None:
    """Refuses what can be refused before the model is trained."""
    database.check_uri()
    database.check_registry()
    included(sharing.include)
    if sharing.include and not method.sources:
        raise InputError(
            f"`--include` copies files that a method of your own reads. {method.label} has no file of its own."
        )
    if not method.bundled and not method.sources:
        raise InputError(f"{method.label} is a class with no file to go along. Put it into one, as mine.py:Mine.")


def register_model(
    model: "TrainedModel", name: str | None, out: Path, tags: Mapping[str, object], sharing: Sharing
) -> Registered:
    """Puts a copy of the model into the registry."""
    from czsl.training.sharing import for_sharing

    method = model.recipe.method
    if name is not None:
        check_name(name)
    check_registrable(method, sharing)
    copied = None
    if sources := method.sources:
        method = method.with_files_so_far()
        refuse_unread(sharing.include, [method])
        copied = relocated(method, sources.python_text, sharing.include)
    model = for_sharing(model, sharing.with_training_rows)
    recipe = model.recipe
    about = {
        "name": name or safe_name(f"{recipe.data.dataset}-{recipe.method.label}"),
        "method": copied and copied.name,
        "left_out": copied.left_out if copied else {},
        "sample": np.nan_to_num(model.sample()).tolist(),
        "recipe": recipe.to_dict(),
        "width": model.learner.problem.width,
        "extractor": model.about.extractor,
        "counts": [len(model.tasks), model.seen, len(model.class_names)],
        "history": model.history,
        "taught": model.taught,
    }
    check_writable(out)
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "czsl-model", "about.json"), about)
        write_json(Path(scratch, "provenance.json"), provenance([method], tags))  # which stays out of the model
        files = {f"method/{path}": content for path, content in copied.files.items()} if copied else {}
        for path, content in {**files, "model.pt": model.checked_content().getvalue()}.items():
            (file := Path(scratch, "czsl-model", path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        reply = ask_mlflow(out, "register_model", str(Path(scratch, "czsl-model")))
    return Registered(**json.loads(reply))


def origin_of(recipe: Recipe, config: Path | Mapping[str, Any] | None, out: Path) -> dict[str, Any]:
    """Returns the `study` that a recipe's config names, and that study's `trial` with the recipe's hyperparameters.

    Either may be None. The config may have been edited or overridden, so only the study itself can name the trial.
    """
    stored = read_yaml(config) if isinstance(config, Path) else config or {}
    note = stored.get("result")
    if not isinstance(note, Mapping) or not note.get("study"):
        return {"study": None, "trial": None}
    name = str(note["study"])
    trials = [trial for study in stored_studies(out) if study.folder.name == name for trial in study.leaders()]
    numbers = [trial.number for trial in trials if trial.outcome.recipe.params == recipe.params]
    return {"study": name, "trial": min(numbers, default=None)}


def found_config(given: object, out: Path) -> Path | Mapping[str, Any]:
    """A config as `--config` takes it: a file, a dict, or a version in the registry."""
    if not (isinstance(given, str) and given.startswith("models:/")):
        return given if isinstance(given, Mapping) else as_path(given, "config")
    database.check_uri()
    database.check_registry(writing=False)
    if not (database.server_uri() or database.separate_registry_uri() or out.is_dir()):
        raise InputError(
            f"There is no results folder {out} to look up {given} in. Give `--out`, or MLFLOW_TRACKING_URI."
        )
    return json.loads(ask_mlflow(out, "registered_config", given))
