"""What `mlflow.pyfunc.load_model` and `mlflow models serve` run. A registered model carries a copy of it."""

import re
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from mlflow import MlflowException

from czsl.data.arrays import as_matrix, column_names
from czsl.data.names import few, in_order_of
from czsl.errors import InputError
from czsl.files import read_json
from czsl.methods.loader.method import Method
from czsl.training.model import TrainedModel

TOP = 3


class Served:
    def __init__(self, model: TrainedModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pandas.DataFrame:
        """A row for each image, with its likeliest classes and their scores."""
        model = self.model
        try:
            features = _features(model_input, model.about.feature_names)
            model.as_trained(features)
        except InputError as error:  # MLflow's server then answers with status 400 and this message
            raise MlflowException.invalid_parameter_value(str(error)) from error
        names, tables = np.array(model.class_names, object), []
        for block in model.scores(features, model.class_names, model.attributes):
            order, columns = np.argsort(-block, axis=1, kind="stable")[:, :TOP], {}
            for rank, places in enumerate(order.T, start=1):
                suffix = f"_{rank}" if rank > 1 else ""
                columns[f"class{suffix}"] = names[places]
                columns[f"score{suffix}"] = block[np.arange(len(block)), places].astype(float)
            tables.append(pandas.DataFrame(columns))
        return pandas.concat(tables, ignore_index=True)


def _features(model_input: Any, trained_names: Sequence[str]) -> np.ndarray:
    features = as_matrix(model_input, "features", np.float32)
    if not np.isfinite(features).all():
        raise InputError("features holds NaN or infinity.")
    return features[:, _column_order(column_names(model_input), trained_names)]


def _column_order(given: Sequence[str], trained: Sequence[str]) -> list[int] | slice:
    """Returns where each of the model's features is among a request's columns. JSON keys can come in any order."""
    if not given:
        return slice(None)
    if trained and (set(given) & set(trained) or not all(name.isdecimal() for name in given)):
        return in_order_of(trained, given, "features")
    numbered = [found for name in given if (found := re.fullmatch(r"(\D*)(\d+)", name))]
    numbers = [int(found[2]) for found in numbered]
    if len(set(numbers)) < len(given) or len({found[1] for found in numbered}) > 1:
        raise InputError(
            f"The model was trained on columns without names, so it cannot tell the order of {few(given, 4)}. "
            "Send the rows as lists under `inputs`, or number the columns, as in f0, f1, f2."
        )
    return np.argsort(numbers).tolist()


def _load_pyfunc(data_path: str) -> Served:
    """MLflow's hook. Whoever loads an MLflow model trusts its code, so the method's is not asked about."""
    folder = Path(data_path).resolve()
    if not (given := read_json(folder / "about.json")["method"]):
        return Served(TrainedModel.load(folder / "model.pt"))
    with chdir(folder / "method"):
        return Served(TrainedModel.load(folder / "model.pt", Method.of(given), harmless_edit=True))
