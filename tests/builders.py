"""Small runs and datasets. It needs only torch, NumPy and SciPy."""

import io

import numpy as np
import scipy.io
import torch

from czsl.data import demo
from czsl.data.source import Source
from czsl.methods.loader.method import Method
from czsl.protocol.stream import build_stream
from czsl.training.loop import TrainingLoop
from czsl.training.recipe import Recipe


def new_run(
    dataset, method="icgzsl", protocol=None, stage="val", seed=0, device="cpu", shared=None, threads=1, **fields
):
    method = Method.of(method)
    only = method.load().config_class.only_setting
    protocol = protocol or ({"setting": only} if only else {"tasks": 3, "classes": 18})
    recipe = Recipe.new(method, Source(), protocol, fields, seed=seed, threads=threads)
    if recipe.config.needs_one_space and dataset.features.shape[1] != dataset.attributes.shape[1]:
        dataset = demo.in_one_space(dataset)
    return TrainingLoop(recipe, build_stream(dataset, recipe.protocol, stage), torch.device(device), shared)


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def write_xlsa(folder, dataset, **changes):
    """A change of None leaves a variable out."""
    split = dataset.standard
    variables = {
        "features": dataset.features.T,
        "labels": dataset.labels + 1,
        "att": dataset.attributes.T,
        "allclasses_names": np.array(dataset.class_names, dtype=object),
        "trainval_loc": split.trainval + 1,
        "test_seen_loc": split.test_seen + 1,
        "test_unseen_loc": split.test_unseen + 1,
        **changes,
    }
    variables = {name: value for name, value in variables.items() if value is not None}
    folder.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(
        folder / "res101.mat", {name: variables.pop(name) for name in ("features", "labels")}, oned_as="column"
    )
    scipy.io.savemat(folder / "att_splits.mat", variables, oned_as="column")
    return folder


def same_state(left, right):
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same_state(left[name], right[name]) for name in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same_state, left, right))
    return torch.equal(left, right) if isinstance(left, torch.Tensor) else left == right
