"""Data of the benchmarks' full size. Features are generated; attributes are real if CZSL_TEST_DATA has them."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from czsl.data.dataset import Dataset, StandardSplit
from czsl.data.source import Source
from czsl.methods.loader.method import Method
from czsl.protocol.stream import build_stream
from czsl.training.loop import TrainingLoop
from czsl.training.recipe import Recipe

SIZES = {"sun": (14_340, 717, 102), "cub": (11_788, 200, 312), "awa2": (37_322, 50, 85)}  # images, classes, attributes
WIDTH = 2048


def real_data(*parts: str) -> Path | None:
    root = os.environ.get("CZSL_TEST_DATA")
    return path if root and (path := Path(root, *parts)).exists() else None


def generated(name: str, images: int | None = None) -> Dataset:
    (usual, classes, width), random = SIZES[name], np.random.default_rng(0)
    if path := real_data("splits", name.upper(), "att_splits.mat"):
        attributes = scipy.io.loadmat(path)["att"].T
    else:
        attributes = random.random((classes, width)) / (width / 3) ** 0.5
    attributes = np.ascontiguousarray(attributes, np.float32)
    labels = np.arange(images or usual) % classes
    features = random.standard_normal((len(labels), WIDTH), np.float32)
    for label, mean in enumerate(attributes @ random.standard_normal((width, WIDTH), np.float32)):
        features[label::classes] += mean
    split = StandardSplit(*[labels[:0]] * 4)
    return Dataset(np.maximum(features, 0, out=features), labels, attributes, tuple(map(str, range(classes))), split)


def new_run(
    dataset: Dataset, name: str, method: str, protocol: dict[str, Any], device: Any = "cpu", **fields: Any
) -> TrainingLoop:
    import torch

    source, seed = Source(name), fields.pop("seed", 0)
    recipe = Recipe.new(Method.of(method), source, protocol, fields, seed=seed, threads=1)
    return TrainingLoop(recipe, build_stream(dataset, recipe.protocol, "test"), torch.device(device))
