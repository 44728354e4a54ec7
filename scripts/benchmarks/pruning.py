"""The product's pruner, replayed on real runs. A selected config is judged on the seed that did not select it."""

import csv
from statistics import mean

import numpy as np

from scripts.benchmarks.machine import Figures

SEARCHES, TRIALS = 100, 20
Curves = dict[str, list[float]]


def pruning() -> Figures:
    from scripts.benchmarks.task_curves import CURVES

    runs: dict[str, dict[int, list[Curves]]] = {}
    with CURVES.open() as file:
        for row in csv.DictReader(file):
            curves = {name: [*map(float, row[name].split())] for name in ("seconds", "past", "uncalibrated")}
            points = runs.setdefault(f"{row['space']}, mini-{row['dataset'].upper()}", {})
            points.setdefault(int(row["point"]), []).append(curves)
    figures: Figures = {"each entry": f"cost over that of {TRIALS} whole trials; mHA less theirs"}
    for offset in ("past", "uncalibrated"):
        ratios = {name: _against_whole(points, offset, TRIALS, TRIALS) for name, points in runs.items()}
        ratios["mean"] = tuple(map(mean, zip(*ratios.values(), strict=True)))
        figures |= {f"{offset}: {name}": "{:.2f}; {:+.1f}".format(*found) for name, found in ratios.items()}
    costs, gains = zip(*(_against_whole(points, "past", 24, 8) for points in runs.values()), strict=True)
    return figures | {"past: 24 trials with pruning against 8 whole, mean": f"{mean(costs):.2f}; {mean(gains):+.1f}"}


def _against_whole(points: dict[int, list[Curves]], offset: str, pruned: int, whole: int) -> tuple[float, ...]:
    random, outcomes = np.random.RandomState(0), []
    for search in range(SEARCHES):
        order = [points[number] for number in (0, *(1 + random.permutation(len(points) - 1)))]
        trials = [seeds[::-1] if search % 2 else seeds for seeds in order]
        outcomes.append([*_search(trials[:pruned], offset, "asha"), *_search(trials[:whole], offset, "none")])
    cost, score, whole_cost, whole_score = np.mean(outcomes, axis=0)
    return cost / whole_cost, score - whole_score


def _search(trials: list[list[Curves]], offset: str, pruner: str) -> tuple[float, float]:
    """Returns the seconds spent, and the selected configuration's score on its other seed."""
    import optuna

    from czsl.hpo.pruning import make_pruner
    from czsl.hpo.samplers import quietly

    with quietly():
        study, seconds = optuna.create_study(direction="maximize", pruner=make_pruner(pruner)), 0.0
        for curves, *_ in trials:
            trial, values = study.ask(), curves[offset]
            for task, value in enumerate(values, start=1):
                trial.report(value, task)
                if stopped := trial.should_prune() and trial.number > 0 and task < len(values):
                    break
            seconds += curves["seconds"][task - 1]
            study.tell(trial, state=optuna.trial.TrialState.PRUNED) if stopped else study.tell(trial, value)
    return seconds, trials[study.best_trial.number][-1][offset][-1]
