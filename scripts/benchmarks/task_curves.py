"""Collects the real runs that `pruning` replays: `python -m scripts.benchmarks.task_curves`."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from czsl.data import xlsa
from czsl.data.source import Source
from czsl.hpo.space_file import WrittenSpace
from czsl.methods.loader.method import Method
from czsl.protocol.stream import Stream, build_stream
from czsl.training.loop import TrainingLoop
from czsl.training.recipe import Recipe
from scripts.benchmarks.datasets import real_data
from scripts.benchmarks.real_runs import drawn

CURVES = Path(__file__).with_name("task_curves.csv")
PROTOCOL, POINTS = {"classes": 64, "tasks": 8}, 24
# Each method's space and reduced budget. A small buffer, a weak penalty or a low learning rate shows only in later
# tasks, so the first three have slow starters.
SEARCHES: dict[str, tuple[str, dict[str, Any]]] = {
    "icgzsl-focused": ("icgzsl", {"epochs": 3, "hidden": 128, "batch_size": 64, "lambda_sal": 20, "lambda_rd": 1}),
    "class-norm": ("class-norm", {"epochs": 8, "hidden": 128}),
    "class-norm-penalty": ("class-norm", {"epochs": 15, "hidden": 128}),
    "gp-lda": ("gp-lda", {}),
    "eszsl": ("eszsl", {}),
}


def main() -> None:
    with CURVES.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["space", "dataset", "point", "seed", "seconds", "past", "uncalibrated"])
        for space in SEARCHES:
            for dataset in ("cub", "sun"):
                writer.writerows(_runs(space, dataset))
                file.flush()


def _runs(space_name: str, dataset: str) -> Iterator[list[object]]:
    """The default and random points, each on two seeds: one to search with, and one to judge the choice."""
    name, budget = SEARCHES[space_name]
    method, folder, random = Method.of(name), real_data("mini", dataset.upper()), np.random.RandomState(0)
    assert folder, "CZSL_TEST_DATA must name the real data"
    space, fixed = WrittenSpace.of(space_name, method).read(method.load().config_class, dataset, [])
    space = {name: dimension for name, dimension in space.items() if name not in budget}
    default = Recipe.new(method, Source(dataset), PROTOCOL, {**fixed, **budget, "seen_offset": "past"}, threads=1)
    stream, shared = build_stream(xlsa.read_folder(folder, "res50", "att"), default.protocol, "val"), dict[Any, Any]()
    _curves(default, stream, shared)  # loads what torch loads late, and fills what trials share
    for point in range(POINTS):
        recipe = default.with_params({key: drawn(each, random) for key, each in space.items()} if point else {})
        for seed in range(2 if budget else 1):  # a closed-form method draws nothing
            yield [space_name, dataset, point, seed, *_curves(replace(recipe, seed=seed), stream, shared)]


def _curves(recipe: Recipe, stream: Stream, shared: dict[Any, Any]) -> list[str]:
    """The seconds so far and the mHA so far after each task, with and without calibration."""
    run, rows = TrainingLoop(recipe, stream, torch.device("cpu"), shared), []
    while not run.finished:
        run.step()
        rows.append([run.seconds, *(each.metrics["mHA"] for each in (run.result(), run.result().at_offset(0.0)))])
    return [" ".join(f"{value:.2f}" for value in column) for column in zip(*rows, strict=True)]


if __name__ == "__main__":
    main()
