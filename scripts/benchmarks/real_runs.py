"""Collects the real runs that `searchers` fits its surfaces to: `python -m scripts.benchmarks.real_runs`."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from czsl.data import xlsa
from czsl.data.source import Source
from czsl.hpo.space import Range, Space
from czsl.hpo.space_file import WrittenSpace
from czsl.methods.loader.method import Method
from czsl.protocol.stream import build_stream
from czsl.training.loop import TrainingLoop
from czsl.training.recipe import Recipe
from scripts.benchmarks.datasets import real_data

RUNS = Path(__file__).with_name("real_runs.csv")
POINTS, REPEATED, SEEDS = 80, 4, 4
CROSSED, CROSSED_SEEDS = 16, 6  # the first points again, which tells a seed's shared noise from each run's own
# The recorded runs had these values, so a simulated search cannot vary these fields.
FIXED = {
    "epochs": 5,
    "hidden": 256,
    "seen_offset": "auto",
    "hallucination": "interpolation",
    "batch_size": 64,
    "lambda_sal": 20,
    "lambda_rd": 1,
}


def ranges(name: str) -> Space:
    method = Method.of("icgzsl")
    space, _ = WrittenSpace.of(name, method).read(method.load().config_class, "cub", [])
    return {field: dimension for field, dimension in space.items() if field not in FIXED}


def main() -> None:
    """Validation mHA at random points of the wide and focused spaces, and at some of them on further seeds."""
    space, random, rows = ranges("wide") | ranges("focused"), np.random.RandomState(0), []
    for name in ("cub", "sun"):
        folder = real_data("mini", name.upper())
        assert folder, "CZSL_TEST_DATA must name the real data"
        protocol = {"classes": 30, "tasks": 3}
        base = Recipe.new(Method.of("icgzsl"), Source(name), protocol, FIXED, threads=1, skip_last_task=True)
        stream = build_stream(xlsa.read_folder(folder, "res50", "att"), base.protocol, "val")

        def scored(params: dict, seed: int) -> dict:
            run = TrainingLoop(replace(base.with_params(params), seed=seed), stream, torch.device("cpu"))  # noqa: B023
            return {"dataset": name, "seed": seed, **params, "mHA": round(run.finish().metrics["mHA"], 2)}  # noqa: B023

        own = [scored({field: drawn(each, random) for field, each in space.items()}, 0) for _ in range(POINTS)]
        leaders = sorted(own, key=lambda row: -row["mHA"])[:REPEATED]
        again = [(row, 1 + seed) for row in own[:CROSSED] for seed in range(CROSSED_SEEDS)]
        again += [(row, 1 + seed) for row in leaders if row not in own[:CROSSED] for seed in range(SEEDS)]
        rows += own + [scored({field: row[field] for field in space}, seed) for row, seed in again]
    with RUNS.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0]], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def drawn(dimension: object, random: np.random.RandomState) -> float:
    assert isinstance(dimension, Range)
    ends = dimension.low, dimension.high
    value = np.exp(random.uniform(*np.log(ends))) if dimension.log else random.uniform(*ends)
    return round(value) if isinstance(dimension.low, int) else float(f"{value:.3g}")


if __name__ == "__main__":
    main()
