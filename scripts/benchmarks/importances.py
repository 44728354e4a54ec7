"""Finds how many trials the importances need: `python -m scripts.benchmarks.importances`.

Each recorded set of real runs is subsampled, and a sample's importances are compared with those of the whole set. A
sample shares its runs with the whole set, which flatters it. So two samples that share no run are compared as well.
No recorded set has more than 80 runs, so larger samples come from the surfaces that `searchers` fits to those runs.
"""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import pandas

from czsl.hpo import samplers
from czsl.hpo.space import Space
from czsl.hpo.space_file import WrittenSpace
from czsl.methods.loader.method import Method
from scripts.benchmarks.real_runs import RUNS, drawn, ranges
from scripts.benchmarks.searchers import _World
from scripts.benchmarks.task_curves import CURVES, POINTS, SEARCHES

SIZES = (8, 12, 16, 20, 30, 40, 50, 60, 70)
DRAWS = 100
SURFACE_SIZES = (40, 100, 200, 400)
SURFACE_DRAWS = 30
SURFACE_RUNS = 4000

Scored = list[tuple[dict[str, Any], float]]


def main() -> None:
    on_recorded_runs()
    on_surfaces()


def on_recorded_runs() -> None:
    print("runs | trials | same leader | largest gap in a share: median, 90th percentile | same leader if disjoint")
    for name, space, scored in _recorded():
        whole = _shares(space, scored)
        print(f"{name}, all {len(scored)} runs: {dict(zip(space, whole.round(2).tolist(), strict=True))}")
        for size in SIZES:
            if size < len(scored):
                print(f"{name} | {size} | {_agreement(space, scored, size, whole)}", flush=True)


def on_surfaces() -> None:
    print("surface | trials | same leader | largest gap in a share: median, 90th percentile")
    random = np.random.RandomState(0)
    for dataset in ("cub", "sun"):
        world = _World(dataset)
        whole = _shares(world.space, _simulated(world, SURFACE_RUNS, random))
        print(f"{dataset}, {SURFACE_RUNS} runs: {dict(zip(world.space, whole.round(2).tolist(), strict=True))}")
        for size in SURFACE_SIZES:
            samples = np.array([_shares(world.space, _simulated(world, size, random)) for _ in range(SURFACE_DRAWS)])
            same_leader = np.mean(samples.argmax(axis=1) == whole.argmax())
            gaps = np.abs(samples - whole).max(axis=1)
            print(f"{dataset} | {size} | {same_leader:.0%} | {np.median(gaps):.0%}, {np.quantile(gaps, 0.9):.0%}")


def _simulated(world: _World, count: int, random: np.random.RandomState) -> Scored:
    """Scores random points on a fitted surface, with the noise that the real runs had."""
    points = [{name: drawn(dimension, random) for name, dimension in world.space.items()} for _ in range(count)]
    true_scores = world.process.predict([world._place(point) for point in points])
    scores = true_scores + random.normal(0, world.own_noise, count)
    return list(zip(points, scores.tolist(), strict=True))


def _agreement(space: Space, scored: Scored, size: int, whole: np.ndarray) -> str:
    random = np.random.RandomState(size)
    same_leader = []
    gaps = []
    same_leader_if_disjoint = []
    for _ in range(DRAWS):
        shuffled = [scored[index] for index in random.permutation(len(scored))]
        shares = _shares(space, shuffled[:size])
        same_leader.append(shares.argmax() == whole.argmax())
        gaps.append(np.abs(shares - whole).max())
        if 2 * size <= len(scored):
            other = _shares(space, shuffled[size : 2 * size])
            same_leader_if_disjoint.append(shares.argmax() == other.argmax())
    disjoint = f"{np.mean(same_leader_if_disjoint):.0%}" if same_leader_if_disjoint else "-"
    return f"{np.mean(same_leader):.0%} | {np.median(gaps):.0%}, {np.quantile(gaps, 0.9):.0%} | {disjoint}"


def _shares(space: Space, scored: Scored) -> np.ndarray:
    with mock.patch.object(samplers, "FEWEST_FOR_IMPORTANCES", 2):  # the threshold is what is being measured
        found = samplers.importances(space, scored)
    assert found
    return np.array([found[name] for name in space])


def _recorded() -> Iterator[tuple[str, Space, Scored]]:
    """Yields each set of runs on seed 0, with its name and its space."""
    space = ranges("wide") | ranges("focused")
    for dataset, runs in pandas.read_csv(RUNS).query("seed == 0").groupby("dataset"):
        params = runs[list(space)].to_dict("records")
        yield f"icgzsl on {dataset}", space, list(zip(params, runs["mHA"], strict=True))

    # These runs do not record their hyperparameters, so the same points are drawn again. Point 0 is the default.
    curves = pandas.read_csv(CURVES).query("seed == 0 and point > 0")
    for (space_name, dataset), runs in curves.groupby(["space", "dataset"]):
        method = Method.of(SEARCHES[space_name][0])
        space, _ = WrittenSpace.of(space_name, method).read(method.load().config_class, dataset, [])
        space = {name: dimension for name, dimension in space.items() if name not in SEARCHES[space_name][1]}
        random = np.random.RandomState(0)
        params = [{name: drawn(dimension, random) for name, dimension in space.items()} for _ in range(1, POINTS)]
        scores = [float(curve.split()[-1]) for curve in runs["past"]]
        yield f"{space_name} on {dataset}", space, list(zip(params, scores, strict=True))


if __name__ == "__main__":
    main()
