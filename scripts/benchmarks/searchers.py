"""Samplers on surfaces fitted to real runs of ICGZSL, with the noise that those runs had."""

import functools
import warnings
from statistics import mean, stdev
from typing import Any

import numpy as np

from scripts.benchmarks.machine import Figures

REPEATS = {10: 200, 20: 80, 40: 40}  # searches at each budget
ROWS = (("wide", "random"), ("wide", "stock"), ("wide", "tpe"), ("focused", "stock"), ("focused", "tpe"))


def searchers() -> Figures:
    """A selected config's true score is given as its gain over the default."""
    figures: Figures = {}
    biases: dict[int, list[float]] = {budget: [] for budget in REPEATS}
    for dataset in ("cub", "sun"):
        world = _World(dataset)
        figures[f"{dataset}: a run's own noise; its seed's"] = f"{world.own_noise:.1f}; {world.shared_noise:.1f}"
        for space, sampler in ROWS:
            gains = []
            for budget, repeats in REPEATS.items():
                searches = [_search(world, space, sampler, budget, seed) for seed in range(repeats)]
                selected = [world.true(tried[np.argmax(scores)]) - world.true({}) for tried, scores in searches]
                gains.append(f"{mean(selected):.1f} ± {stdev(selected) / repeats**0.5:.1f}")
                if sampler == "tpe":
                    biases[budget] += [max(scores) - world.true(tried[np.argmax(scores)]) for tried, scores in searches]
            name = {"tpe": "czsl", "stock": "stock TPE"}.get(sampler, sampler)
            figures[f"{dataset}, {space}, {name}: true gain at {(*REPEATS,)} trials"] = "; ".join(gains)
    figures[f"bias of the best trial's score, at {(*REPEATS,)} trials"] = "; ".join(
        f"{mean(x):.2f}" for x in biases.values()
    )
    return figures


class _World:
    """A Gaussian process that is fitted to the real runs."""

    def __init__(self, dataset: str) -> None:
        import pandas
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

        from czsl.methods import IcgzslConfig
        from scripts.benchmarks.real_runs import RUNS

        self.space = _ranges("wide") | _ranges("focused")
        config = IcgzslConfig(**IcgzslConfig.published(dataset, {}))
        self.default = {name: getattr(config, name) for name in self.space}
        runs = pandas.read_csv(RUNS).query("dataset == @dataset")

        # A two-way analysis of variance, over the configurations that ran on every seed.
        self.crossed = runs.pivot_table("mHA", [*self.space], "seed").dropna()
        crossed = self.crossed.to_numpy()
        deviations = crossed - crossed.mean(axis=1, keepdims=True)
        of_seed, (points, seeds) = deviations.mean(axis=0), crossed.shape
        self.own_noise = (np.square(deviations - of_seed).sum() / (points - 1) / (seeds - 1)) ** 0.5
        self.shared_noise = (of_seed.var(ddof=1) - self.own_noise**2 / points) ** 0.5

        kernel = ConstantKernel() * RBF(np.ones(len(self.space)), (0.2, 100)) + WhiteKernel(0.1)
        with warnings.catch_warnings(action="ignore"):
            self.process = GaussianProcessRegressor(kernel, normalize_y=True).fit(
                [self._place(run._asdict()) for run in runs.itertuples()], runs["mHA"] - of_seed[runs["seed"]]
            )

    def true(self, params: dict[str, Any]) -> float:
        return float(self.process.predict([self._place({**self.default, **params})])[0])

    def _place(self, params: dict[str, Any]) -> list[float]:
        return [dimension.position(params[name]) for name, dimension in self.space.items()]


def _search(world: _World, name: str, sampler: str, budget: int, seed: int) -> tuple[list[Any], list[float]]:
    import optuna

    from czsl.hpo import samplers

    space, random, tried, scores = _ranges(name), np.random.default_rng([seed, budget]), [], []
    shared = world.shared_noise * np.random.default_rng([seed // 2]).normal() * (-1) ** seed  # in pairs, so it cancels
    with samplers.quietly():
        chosen = (
            optuna.samplers.TPESampler(seed=seed)
            if sampler == "stock"
            else samplers.make_sampler(sampler, seed, budget)
        )
        study = optuna.create_study(sampler=chosen, direction="maximize")
        study.enqueue_trial({field: world.default[field] for field in space})
        for _ in range(budget):
            trial = study.ask({field: samplers.distribution(each) for field, each in space.items()})
            tried.append(trial.params)
            scores.append(world.true(trial.params) + shared + world.own_noise * random.normal())
            study.tell(trial, scores[-1])
    return tried, scores


@functools.cache
def _ranges(name: str) -> Any:
    from scripts.benchmarks.real_runs import ranges

    return ranges(name)
