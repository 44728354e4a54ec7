"""Samplers and the expected score, on surfaces fitted to real runs of ICGZSL, with the noise that those runs had."""

import csv
import functools
import warnings
from collections.abc import Callable
from statistics import mean, stdev, variance
from typing import Any

import numpy as np

from scripts.benchmarks.machine import Figures

REPEATS, BUDGETS = 40, (10, 20, 40)
Truth = Callable[[dict[str, Any]], float]


def searchers() -> Figures:
    """A pick's true score is given as its gain over the default."""
    figures: Figures = {}
    errors, covered, flattery = [], [], []
    for dataset in ("cub", "sun"):
        truth, noise, default = _surface(dataset)
        figures[f"{dataset}: seed noise"] = noise
        for space, sampler in (
            ("wide", "random"),
            ("wide", "stock"),
            ("wide", "tpe"),
            ("focused", "stock"),
            ("focused", "tpe"),
        ):
            gains = []
            for budget in BUDGETS:
                found = [_search(truth, noise, default, space, sampler, budget, seed) for seed in range(REPEATS)]
                picks = [each["pick"] - truth(default) for each in found]
                gains.append(f"{mean(picks):.1f} ± {stdev(picks) / REPEATS**0.5:.1f}")
                errors += [each["error"] for each in found if "error" in each]
                covered += [each["covered"] for each in found if "covered" in each]
                flattery += [each["flattery"] for each in found if "flattery" in each]
            name = {"tpe": "czsl", "stock": "stock TPE"}.get(sampler, sampler)
            figures[f"{dataset}, {space}, {name}: true gain at {BUDGETS} trials"] = "; ".join(gains)
    figures["bias of the best trial's score"] = mean(flattery)
    figures["bias of the expected score"] = mean(errors)
    figures["share of intervals that cover the true score"] = float(np.mean(covered, axis=0)[0])
    figures["share that cover a fresh seed's"] = float(np.mean(covered, axis=0)[1])
    return figures


def _surface(dataset: str) -> tuple[Truth, float, dict[str, Any]]:
    """By plain likelihood and another kernel than czsl's own model has. It is still a Gaussian process."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    from czsl.methods import IcgzslConfig
    from scripts.benchmarks.real_runs import RUNS, ranges

    space: dict[str, Any] = ranges("wide") | ranges("focused")
    with RUNS.open() as file:
        rows = [row for row in csv.DictReader(file) if row["dataset"] == dataset]

    def place(params: dict[str, Any]) -> list[float]:
        return [dimension.position(float(params[name])) for name, dimension in space.items()]

    repeated: dict[str, list[float]] = {}
    for row in rows:
        if row["seed"] != "0":
            repeated.setdefault(str(place(row)), []).append(float(row["mHA"]))
    kernel = ConstantKernel() * RBF(np.ones(len(space)), (0.2, 100)) + WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(
            [*map(place, rows)], [float(row["mHA"]) for row in rows]
        )
    config = IcgzslConfig(**IcgzslConfig.published(dataset, {}))
    default = {name: getattr(config, name) for name in space}
    return (
        lambda params: float(process.predict([place({**default, **params})])[0]),
        mean(map(variance, repeated.values())) ** 0.5,
        default,
    )


def _search(
    truth: Truth, noise: float, default: dict[str, Any], name: str, sampler: str, budget: int, seed: int
) -> dict[str, Any]:
    import optuna

    from czsl.studies import samplers
    from czsl.studies.surface import Surface

    space, random, tried, scores = _ranges(name), np.random.RandomState(seed), [], []
    with samplers.quietly():
        chosen = (
            optuna.samplers.TPESampler(seed=seed)
            if sampler == "stock"
            else samplers.make_sampler(sampler, seed, budget)
        )
        study = optuna.create_study(sampler=chosen, direction="maximize")
        study.enqueue_trial({field: default[field] for field in space})
        for _ in range(budget):
            trial = study.ask({field: samplers.distribution(each) for field, each in space.items()})
            tried.append(trial.params)
            scores.append(truth(trial.params) + noise * random.randn())
            study.tell(trial, scores[-1])
    best = tried[int(np.argmax(scores))]
    if sampler != "tpe":
        return {"pick": truth(best)}
    expected, true = Surface(space, tried, scores).expected(best), truth(best)
    covered = [expected.low <= score <= expected.high for score in (true, true + noise * random.randn())]
    return {"pick": true, "error": expected.mean - true, "covered": covered, "flattery": max(scores) - true}


@functools.cache
def _ranges(name: str) -> Any:
    from scripts.benchmarks.real_runs import ranges

    return ranges(name)
