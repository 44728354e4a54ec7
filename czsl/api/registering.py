"""What goes into MLflow's model registry, and what comes out of it."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.api.arguments import as_path
from czsl.errors import InputError
from czsl.files import check_writable, safe_name, write_json
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import relocated
from czsl.storage.opening import check_name
from czsl.storage.provenance import provenance
from czsl.tracking import database
from czsl.tracking.sync import ask_mlflow

if TYPE_CHECKING:
    from czsl.training.model import TrainedModel


def check_registrable(method: Method) -> tuple[dict[str, bytes], str | None]:
    """Returns the files of a user's method, and what names it among them."""
    database.check_uri()
    if method.bundled:
        return {}, None
    return relocated(method.with_files_so_far(), method.sources.shareable if method.sources else lambda key: None)


def register_model(model: "TrainedModel", name: str | None, out: Path, tags: Mapping[str, object]) -> str:
    recipe = model.recipe
    if name is not None:
        check_name(name)
    files, given = check_registrable(recipe.method)
    about = {
        "name": name or safe_name(f"{recipe.data.dataset}-{recipe.method.label}"),
        "method": given,
        "recipe": recipe.to_dict(),
        "provenance": provenance([recipe.method], tags),
        "width": model.learner.problem.width,
        "extractor": model.about.extractor,
        "counts": [len(model.tasks), model.seen, len(model.class_names)],
    }
    check_writable(out)
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "czsl-model", "about.json"), about)
        files = {f"method/{path}": content for path, content in files.items()}
        for path, content in {**files, "model.pt": model.checked_content().getvalue()}.items():
            (file := Path(scratch, "czsl-model", path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        return ask_mlflow(out, "register_model", str(Path(scratch, "czsl-model")))


def found_config(given: object, out: Path) -> Path | Mapping[str, Any]:
    """A config as `--config` takes it: a file, a dict, or a version in the registry."""
    if not (isinstance(given, str) and given.startswith("models:/")):
        return given if isinstance(given, Mapping) else as_path(given, "config")
    database.check_uri()
    if not (database.server_uri() or out.is_dir()):
        raise InputError(f"There is no results folder {out} to look up {given} in. Give --out, or MLFLOW_TRACKING_URI.")
    return json.loads(ask_mlflow(out, "registered_config", given))
