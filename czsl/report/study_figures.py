"""Figures of one search."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from czsl.labels import shown
from czsl.report.drawing import Picture, labelled_below, panels, plain_log_scale, whole_numbers
from czsl.studies.space import Choices, Dimension
from czsl.studies.study import Study

MIN_TRIALS_FOR_IMPORTANCE = 8
MAX_BACKGROUND = 100


def study_pictures(study: Study) -> Iterator[Picture]:
    yield _progress(study)
    yield _effects(study)
    if study.plan.pareto:
        yield _pareto(study)


def seed_noise(study: Study) -> float | None:
    """The standard deviation of a validation score over seeds, pooled over the confirmation's candidates."""
    record = study.confirmation()
    groups = [each.fresh for each in record.candidates if each.fresh and len(each.fresh) > 1] if record else []
    return float(np.sqrt(np.mean([np.var(values, ddof=1) for values in groups]))) if groups else None


def effect_sizes(positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each column, the standard deviation of a random forest's partial dependence on it, in points of score."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(50, min_samples_leaf=2, random_state=0).fit(positions, scores)
    background = positions[:: -(-len(positions) // MAX_BACKGROUND)]
    sizes = []
    for column in range(positions.shape[1]):
        levels = np.linspace(positions[:, column].min(), positions[:, column].max(), 12)
        varied = np.tile(background, (len(levels), 1))
        varied[:, column] = levels.repeat(len(background))
        sizes.append(forest.predict(varied).reshape(len(levels), -1).mean(axis=1).std())
    return np.array(sizes)


def _progress(study: Study) -> Picture:
    plan, default, noise = study.plan, study.default_trial(), seed_noise(study)
    trials = sorted(study.leaders(), key=lambda trial: trial.number)
    numbers, scores = [trial.number for trial in trials], [study.score(trial) for trial in trials]
    figure, (axes,) = panels(1)
    kinds = {trial.outcome.recipe.calibrated for trial in trials}
    for calibrated in sorted(kinds):
        points = [
            (trial.number, study.score(trial)) for trial in trials if trial.outcome.recipe.calibrated == calibrated
        ]
        label, colour = ("a calibrated trial", "C2") if calibrated and len(kinds) > 1 else ("a trial", "C0")
        axes.scatter(*zip(*points, strict=True), s=10, color=colour, alpha=0.6, label=label)
    axes.step(numbers, np.maximum.accumulate(scores), where="post", color="C1", label="best so far")
    if default:
        axes.axhline(level := study.score(default), color="grey", linestyle="--", label="default")
        if noise:
            axes.axhspan(level - noise, level + noise, color="grey", alpha=0.15, lw=0, label="± seed noise")
    axes.set(xlabel="Trial", ylabel=f"Validation {plan.objective}")
    whole_numbers(axes)
    labelled_below(axes, 3)
    return Picture(f"progress-{study.folder.name}", f"Best score against trials: {plan.describe()}.", figure)


def _effects(study: Study) -> Picture:
    plan, trials, noise = study.plan, study.leaders(), seed_noise(study)
    scores, enough = (
        np.array([study.score(trial) for trial in trials]),
        len(trials) >= MIN_TRIALS_FOR_IMPORTANCE,
    )
    figure, plots = panels(len(plan.space) + enough)
    positions = []
    for axes, (name, dimension) in zip(plots, plan.space.items(), strict=False):
        positions.append(_scatter(axes, dimension, [trial.params[name] for trial in trials], scores))
        axes.set(xlabel=name, ylabel=f"Validation {plan.objective}")
        if noise:
            axes.axhspan(scores.max() - 2 * noise, scores.max(), color="grey", alpha=0.15, lw=0)
    caption = f"Each hyperparameter's effect: {plan.describe()}."
    if enough:
        sizes = effect_sizes(np.array(positions).T, scores)
        plots[-1].barh(np.array(list(plan.space))[sizes.argsort()], np.sort(sizes), color="C0")
        plots[-1].set(xlabel=f"Importance: sd of its effect on {plan.objective}")
        if noise is not None:
            plots[-1].axvline(noise, color="C1", label="seed noise")
            plots[-1].legend(loc="lower right", frameon=True, edgecolor="none")
    if noise is None:
        caption += " The seed noise is not known until `czsl confirm` has run."
    else:
        caption += f" The seed noise is {noise:.1f} (sd); the band reaches twice that below the best trial."
    return Picture(f"effects-{study.folder.name}", caption, figure)


def _scatter(axes: Any, dimension: Dimension, values: list[Any], scores: np.ndarray) -> list[float]:
    """Returns the values' positions along the dimension."""
    if isinstance(dimension, Choices):
        positions: list[float] = [dimension.choices.index(value) for value in values]
        axes.set_xticks(range(len(dimension.choices)), list(map(shown, dimension.choices)))
        axes.set_xlim(-0.5, len(dimension.choices) - 0.5)
        axes.scatter(positions, scores, s=10, alpha=0.6)
        return positions
    if dimension.log:
        plain_log_scale(axes, dimension.high / dimension.low)
    axes.scatter(values, scores, s=10, alpha=0.6)
    axes.update_datalim([(dimension.low, scores[0]), (dimension.high, scores[0])])
    return [dimension.position(value) for value in values]


def _pareto(study: Study) -> Picture:
    plan = study.plan
    every, front = (
        np.array([[trial.outcome.capacity, study.score(trial)] for trial in trials]).T
        for trials in (study.leaders(), study.pareto_front())
    )
    figure, (axes,) = panels(1)
    if every[0].min() > 0 and every[0].max() > 10 * every[0].min():
        plain_log_scale(axes, every[0].max() / every[0].min())
    axes.scatter(*every, s=10, alpha=0.6, label="a trial")
    axes.step(*front, where="post", color="C1", marker="o", label="the front")
    axes.set(xlabel="Memory (feature vectors)", ylabel=f"Validation {plan.objective}")
    labelled_below(axes, 2)
    return Picture(f"pareto-{study.folder.name}", f"Accuracy against memory: {plan.describe()}.", figure)
