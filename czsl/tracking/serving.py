"""The code that `mlflow.pyfunc.load_model` and `mlflow models serve` run. Each registered model has a copy of it."""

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
from czsl.execution.gpus import take_gpu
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
        names = np.array(model.class_names, object)
        tables = []
        for scores in model.scores(features, model.class_names, model.attributes):  # a block of images at a time
            top_classes = np.argsort(-scores, axis=1, kind="stable")[:, :TOP]
            rows = np.arange(len(scores))
            columns = {}
            for rank, classes in enumerate(top_classes.T, start=1):
                suffix = f"_{rank}" if rank > 1 else ""
                columns[f"class{suffix}"] = names[classes]
                columns[f"score{suffix}"] = scores[rows, classes].astype(float)
            tables.append(pandas.DataFrame(columns))
        return pandas.concat(tables, ignore_index=True)


def _features(model_input: Any, trained_names: Sequence[str]) -> np.ndarray:
    features = as_matrix(model_input, "features", np.float32)
    bad_rows = np.flatnonzero(~np.isfinite(features).all(axis=1))
    if len(bad_rows):
        raise InputError(f"Row {bad_rows[0] + 1} of the features holds NaN or infinity. Send only finite numbers.")
    order = _column_order(column_names(model_input), trained_names)
    return features[:, order]


def _column_order(given: Sequence[str], trained: Sequence[str]) -> list[int] | slice:
    """Returns where each of the model's features is among a request's columns. JSON keys can come in any order."""
    if not given:
        return slice(None)
    shares_a_name = not set(given).isdisjoint(trained)
    only_numbers = all(name.isdecimal() for name in given)
    if trained and (shares_a_name or not only_numbers):
        return in_order_of(trained, given, "features")
    # Otherwise every column must have the same prefix and its own number, as in f0, f1, f2.
    prefixes = set()
    numbers = []
    for name in given:
        if match := re.fullmatch(r"(\D*)(\d+)", name):
            prefixes.add(match[1])
            numbers.append(int(match[2]))
    if len(set(numbers)) < len(given) or len(prefixes) > 1:
        raise InputError(
            f"The model was trained on columns without names, so it cannot tell the order of {few(given, 4)}. "
            "Send the rows as lists under `inputs`, or number the columns, as in f0, f1, f2."
        )
    return np.argsort(numbers).tolist()


def _load_pyfunc(data_path: str) -> Served:
    """Loads the model. MLflow calls this function by its name.

    Whoever loads an MLflow model trusts the model's code, so czsl runs the method's file without asking.
    """
    folder = Path(data_path).resolve()
    own_method = read_json(folder / "about.json")["method"]
    gpus = take_gpu()
    device = None if gpus.usable else "cpu"  # with None, a model that was trained on a CPU stays there
    if not own_method:
        return Served(TrainedModel.load(folder / "model.pt", device=device))
    with chdir(folder / "method"):
        model = TrainedModel.load(folder / "model.pt", Method.of(own_method), harmless_edit=True, device=device)
        return Served(model)
