"""What `mlflow.pyfunc.load_model` and `mlflow models serve` run. A registered model carries a copy of it."""

from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from czsl.data.arrays import as_matrix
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
        model, features = self.model, as_matrix(model_input, "features", np.float32)
        if not np.isfinite(features).all():
            raise InputError("features holds NaN or infinity.")
        names, tables = np.array(model.class_names, object), []
        for block in model.scores(features, model.class_names, model.attributes):
            order, columns = np.argsort(-block, axis=1, kind="stable")[:, :TOP], {}
            for rank, places in enumerate(order.T, start=1):
                suffix = f"_{rank}" if rank > 1 else ""
                columns[f"class{suffix}"] = names[places]
                columns[f"score{suffix}"] = block[np.arange(len(block)), places].astype(float)
            tables.append(pandas.DataFrame(columns))
        return pandas.concat(tables, ignore_index=True)


def _load_pyfunc(data_path: str) -> Served:
    """MLflow's hook. Whoever loads an MLflow model trusts its code, so the method's is not asked about."""
    folder = Path(data_path).resolve()
    if not (given := read_json(folder / "about.json")["method"]):
        return Served(TrainedModel.load(folder / "model.pt"))
    with chdir(folder / "method"):
        return Served(TrainedModel.load(folder / "model.pt", Method.of(given), harmless_edit=True))
