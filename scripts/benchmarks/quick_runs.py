"""Each method with --quick on all of CUB: its score on validation images, and how close the estimate of its time is."""

import time
from collections.abc import Iterable
from unittest.mock import patch

import torch

from czsl.data import xlsa
from czsl.data.source import Source
from czsl.methods.loader.method import Method
from czsl.methods.registry import METHODS
from czsl.protocol.stream import build_stream
from czsl.training.estimate import rough_seconds
from czsl.training.loop import TrainingLoop
from czsl.training.recipe import Recipe
from scripts.benchmarks.datasets import real_data
from scripts.benchmarks.machine import Figures

# The other methods need images and class names in one space, which these features are not.
WITH_ATTRIBUTES = [name for name, method in METHODS.items() if not method.needs_one_space]


def quick_runs(methods: Iterable[str] = WITH_ATTRIBUTES) -> Figures:
    folder = real_data("full", "CUB")
    if not folder:
        return {"skipped": "this part needs all of CUB, and CZSL_TEST_DATA does not have it"}
    dataset = xlsa.read_folder(folder, "res50", "att")
    cpu = torch.device("cpu")
    figures = {}
    for name in methods:
        method = Method.of(name)
        protocol = {"setting": method.load().config_class.only_setting or "static"}
        recipe = Recipe.new(method, Source("cub"), protocol, {}, quick=True, threads=1)
        stream = build_stream(dataset, recipe.protocol, "val")
        with patch("time.perf_counter", time.thread_time):  # waiting for a core does not count
            estimate = rough_seconds(recipe, stream, cpu, threads=1)
            result = TrainingLoop(recipe, stream, cpu).finish()
        assert estimate, f"{name} has no estimate"
        figures[f"{name}: validation mHA"] = result.metrics["mHA"]
        figures[f"{name}: seconds"] = result.seconds
        figures[f"{name}: estimate over true time"] = estimate / result.seconds
    return figures
