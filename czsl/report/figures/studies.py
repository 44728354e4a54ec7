"""Figures of one search."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from czsl.hpo.space import Choices, Dimension
from czsl.labels import shown
from czsl.report.figures.drawing import Picture, labelled_below, panels, plain_log_scale, whole_numbers
from czsl.storage.study import StoredStudy


def study_pictures(study: StoredStudy) -> Iterator[Picture]:
    if len(study.leaders()) < 2:  # each would be one point
        return
    yield _progress(study)
    yield _effects(study)
    if study.spec.pareto:
        yield _pareto(study)


def seed_noise(study: StoredStudy) -> float | None:
    """The standard deviation of a validation score over seeds, pooled over the confirmation's candidates."""
    record = study.confirmation()
    groups = [each.fresh for each in record.candidates if each.fresh and len(each.fresh) > 1] if record else []
    return float(np.sqrt(np.mean([np.var(values, ddof=1) for values in groups]))) if groups else None


def _subject(study: StoredStudy) -> str:
    return f"{study.spec.describe()}, on validation images"


def _progress(study: StoredStudy) -> Picture:
    spec, default, noise = study.spec, study.default_trial(), seed_noise(study)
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
    axes.set(xlabel="Trial", ylabel=f"Validation {spec.objective} (%)")
    whole_numbers(axes)
    labelled_below(axes, 3)
    return Picture(f"progress-{study.folder.name}", "Each trial's score, and the best so far.", figure, _subject(study))


def _effects(study: StoredStudy) -> Picture:
    spec, trials, noise = study.spec, study.leaders(), seed_noise(study)
    scores = np.array([study.score(trial) for trial in trials])
    importances = study.importances() if len(spec.space) > 1 else None
    figure, plots = panels(len(spec.space) + bool(importances))
    for axes, (name, dimension) in zip(plots, spec.space.items(), strict=False):
        having = [name in trial.params for trial in trials]
        _scatter(axes, dimension, [trial.params[name] for trial in compress(trials, having)], scores[having])
        axes.set(xlabel=name, ylabel=f"Validation {spec.objective} (%)")
        if noise:
            axes.axhspan(scores.max() - 2 * noise, scores.max(), color="grey", alpha=0.15, lw=0)
    caption = "Each hyperparameter's effect, a dot for each trial."
    if importances:
        plots[-1].barh(*zip(*reversed(importances.items()), strict=True), color="C0")
        plots[-1].set(xlabel="Importance, by Optuna")
    if noise is None:
        caption += " The seed noise is not known until `czsl confirm` has run."
    elif noise:
        caption += f" The seed noise is {noise:.1f} (sd); the band reaches twice that below the best trial."
    return Picture(f"effects-{study.folder.name}", caption, figure, _subject(study))


def _scatter(axes: Any, dimension: Dimension, values: list[Any], scores: np.ndarray) -> None:
    if isinstance(dimension, Choices):
        positions = [dimension.choices.index(value) for value in values]
        axes.set_xticks(range(len(dimension.choices)), list(map(shown, dimension.choices)))
        axes.set_xlim(-0.5, len(dimension.choices) - 0.5)
        axes.scatter(positions, scores, s=10, alpha=0.6)
        return
    if dimension.log:
        plain_log_scale(axes, dimension.high / dimension.low)
    axes.scatter(values, scores, s=10, alpha=0.6)
    axes.update_datalim([(dimension.low, 0), (dimension.high, 0)], updatey=False)


def _pareto(study: StoredStudy) -> Picture:
    spec = study.spec
    every, front = (
        np.array([[trial.outcome.capacity, study.score(trial)] for trial in trials]).T
        for trials in (study.leaders(), study.pareto_front())
    )
    figure, (axes,) = panels(1)
    if every[0].min() > 0 and every[0].max() > 10 * every[0].min():
        plain_log_scale(axes, every[0].max() / every[0].min())
    axes.scatter(*every, s=10, alpha=0.6, label="a trial")
    axes.step(*front, where="post", color="C1", marker="o", label="the front")
    axes.set(xlabel="Memory (feature vectors)", ylabel=f"Validation {spec.objective} (%)")
    labelled_below(axes, 2)
    return Picture(f"pareto-{study.folder.name}", "Accuracy against memory.", figure, _subject(study))
