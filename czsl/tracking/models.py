"""Registers a trained model as an MLflow model, under the alias `trained`."""

import shutil
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.models import ModelSignature, infer_signature
from mlflow.pyfunc import save_model
from mlflow.types import ColSpec, Schema

from czsl.errors import InputError
from czsl.files import read_json
from czsl.labels import assignments
from czsl.methods.loader.sources import PACKAGE
from czsl.protocol.metrics import METRICS
from czsl.tracking import registry, serving
from czsl.tracking.records import Records, as_text
from czsl.training.recipe import Recipe

ALIAS = "trained"
# The packages that loading and scoring import. czsl is in no package index, so its code is copied into the model.
REQUIREMENTS = "mlflow", "torch", "numpy", "scipy", "pandas", "h5py", "ruamel.yaml", "filelock", "platformdirs"


def register_model(records: Records, folder: Path) -> dict[str, Any]:
    """Registers the model whose files are in the scratch folder `folder`. Returns its `uri` and its `version`."""
    about = read_json(folder / "about.json")
    client = records.client
    model_folder = folder.with_name("model")
    recipe = Recipe.from_dict(about["recipe"])
    name = about["name"]
    registry.check_aliases(client, name)
    example = np.random.RandomState(0).rand(2, about["width"])  # random, so that no real image is given away
    predictions = _load_checked(folder, about).predict(example)
    outputs = infer_signature(model_output=predictions).outputs
    # Under a signature of one tensor, MLflow would drop the names of a request's columns before czsl could read them.
    inputs = Schema([ColSpec("double") for _ in range(about["width"])])
    package_folder = Path(__file__).parents[1]
    code = shutil.copytree(package_folder, folder.with_name("czsl"), ignore=shutil.ignore_patterns("__py*"))
    save_model(
        model_folder,
        loader_module=serving.__name__,
        data_path=str(folder),
        code_paths=[str(code)],
        signature=ModelSignature(inputs, outputs),
        input_example=example,
        pip_requirements=_requirements(recipe),
    )
    provenance = read_json(folder.with_name("provenance.json"))
    del provenance["format"]
    tags = {**provenance, "kind": "model", "method": recipe.method.name}
    experiment = records.experiment(recipe.data.label)
    run = records.create_run(experiment, f"model {name}", tags, recipe.data)
    scores = {} if about["taught"] else _scores(about["history"])
    records.log(run, {**recipe.protocol.to_dict(), **recipe.params, "seed": recipe.seed}, scores)
    client.log_artifacts(run, str(model_folder), "model")
    client.set_terminated(run)
    registry.ensure_model(client, name, recipe)
    source = f"{client.get_run(run).info.artifact_uri}/model"
    description = as_text(_description(about, recipe))[:4900]
    version = client.create_model_version(name, source, run, _tags(about, recipe, scores), description=description)
    client.set_registered_model_alias(name, ALIAS, version.version)
    return {"uri": f"models:/{name}@{ALIAS}", "version": int(version.version)}


def _load_checked(folder: Path, about: dict) -> serving.Served:
    """Loads the model from the copied files alone. Refuses a model that then fails, or gives different scores."""
    if not about["left_out"]:
        return serving._load_pyfunc(str(folder))
    advice = f"It reads {', '.join(about['left_out'])}. If other people may have such a file, name it with `--include`."
    try:
        served = serving._load_pyfunc(str(folder))
        sample = served.model.sample()
    except Exception as error:  # it runs the user's own code
        raise InputError(f"The method fails with its Python files alone. {advice}") from error
    expected = np.array(about["sample"])
    if not np.allclose(np.nan_to_num(sample), expected, rtol=1e-3, atol=1e-4):
        raise InputError(f"The method scores otherwise with its Python files alone. {advice}")
    return served


def _requirements(recipe: Recipe) -> list[str]:
    """Returns pinned requirements: those of every model, and the packages that the user's method imports."""
    modules = [key.removeprefix(PACKAGE) for key in recipe.method.files if key.startswith(PACKAGE)]
    distributions = metadata.packages_distributions() if modules else {}
    names = list(REQUIREMENTS)
    for module in modules:
        names += distributions.get(module, ())
    requirements = []
    for name in dict.fromkeys(names):
        version = metadata.version(name).partition("+")[0]  # without a suffix such as +cpu
        requirements.append(f"{name}=={version}")
    return requirements


def _scores(history: dict[str, Any]) -> dict[str, float]:
    """Returns the run's metrics under the names that MLflow shows, such as `test_mHA`."""
    return {f"{history['on']}_{name}": value for name, value in history.get("metrics", {}).items()}


def _main_metric(history: dict[str, Any]) -> str | None:
    """Returns mHA, or `top1` for plain zero-shot data, which has no mHA."""
    return next((name for name in ("mHA", "top1") if name in history.get("metrics", {})), None)


def _tags(about: dict, recipe: Recipe, scores: dict[str, float]) -> dict[str, str]:
    """Returns the tags that tell one version from another in MLflow's list of versions."""
    history = about["history"]
    tags = {"dataset": recipe.data.label, "features": recipe.data.features, "study": history.get("study")}
    metric = _main_metric(history)
    if scores and metric:
        name = f"{history['on']}_{metric}"
        tags[name] = f"{scores[name]:.1f}"
    return {key: value for key, value in tags.items() if value}


def _description(about: dict, recipe: Recipe) -> str:
    tasks, seen, classes = about["counts"]
    data = recipe.data
    files = "" if data.synthetic else f" (features {data.features}, class descriptions {data.attributes})"
    extractor = f", extracted with {about['extractor']}" if about["extractor"] else ""
    paragraphs = [
        f"A model of {recipe.method.label}, trained on {data.label}{files}. {_score_sentence(about)}",
        f"{_origin_sentence(about['history'])} They are: {assignments(recipe.params)}.",
        f"The model has learnt {seen} classes in {tasks} tasks, and chooses among {classes} classes. It takes rows of "
        f"{about['width']} features{extractor}, and answers with class names and scores.",
        f"Protocol: {recipe.protocol.describe()}. Seed: {recipe.seed}.",
    ]
    return "\n\n".join(paragraphs)


def _score_sentence(about: dict) -> str:
    history = about["history"]
    metric = _main_metric(history)
    if not metric:
        return "The model's file records no score. `czsl evaluate` measures the accuracy."
    images = "test" if history["on"] == "test" else "validation"
    score = f"{metric} {history['metrics'][metric]:.1f} on {images} images"
    meaning = METRICS[metric].meaning
    definition = f"{metric} is {meaning[0].lower()}{meaning[1:]}"
    if about["taught"]:
        return f"The model scored {score} before `czsl learn` changed it, and has not been scored since. {definition}"
    return f"The model scored {score}. {definition}"


def _origin_sentence(history: dict[str, Any]) -> str:
    if "study" not in history:
        return "The model's file does not record whether the hyperparameters came from a study."
    if not history["study"]:
        return "The hyperparameters did not come from a study."
    if history["trial"] is not None:
        return f"The hyperparameters are those of trial {history['trial']} of the study {history['study']}."
    return f"The hyperparameters come from a config of the study {history['study']}, and may have been changed since."
