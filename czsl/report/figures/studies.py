"""Figures of one search."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from czsl.hpo.space import Choices, Dimension
from czsl.labels import shown
from czsl.report.figures.drawing import (
    Picture,
    labelled_below,
    name_panel,
    name_ticks,
    panels,
    plain_log_scale,
    whole_numbers,
)
from czsl.report.tables.numbers import without_rounding_error
from czsl.storage.journal import Trial
from czsl.storage.study import StoredStudy


def study_pictures(study: StoredStudy) -> Iterator[Picture]:
    if len(study.leaders()) < 2:  # each figure would show at most one point
        return
    yield _progress(study)
    yield _effects(study)
    if study.spec.pareto:
        yield _pareto(study)


def seed_noise(study: StoredStudy) -> float | None:
    """The standard deviation of a validation score over seeds, pooled over the confirmation's candidates."""
    record = study.confirmation()
    if not record:
        return None
    variances = []
    for candidate in record.candidates:
        if candidate.fresh and len(candidate.fresh) > 1:
            variances.append(np.var(candidate.fresh, ddof=1))
    if not variances:
        return None
    return without_rounding_error(float(np.sqrt(np.mean(variances))), scale=100)


def _subject(study: StoredStudy) -> str:
    return f"{study.spec.describe()}, on validation images"


def _progress(study: StoredStudy) -> Picture:
    spec = study.spec
    default = study.default_trial()
    noise = seed_noise(study)
    trials = sorted(study.leaders(), key=lambda trial: trial.number)
    figure, (axes,) = panels(1)
    kinds = {trial.outcome.recipe.calibrated for trial in trials}
    for calibrated in sorted(kinds):
        if calibrated and len(kinds) > 1:
            label = "a calibrated trial"
            colour = "C2"
        else:
            label = "a trial"
            colour = "C0"
        group = [trial for trial in trials if trial.outcome.recipe.calibrated == calibrated]
        numbers = [trial.number for trial in group]
        scores = [study.score(trial) for trial in group]
        axes.scatter(numbers, scores, s=10, color=colour, alpha=0.6, label=label)
    best_so_far = np.maximum.accumulate([study.score(trial) for trial in trials])
    axes.step([trial.number for trial in trials], best_so_far, where="post", color="C1", label="best so far")
    if default:
        level = study.score(default)
        axes.axhline(level, color="grey", linestyle="--", label="default")
        if noise:
            axes.axhspan(level - noise, level + noise, color="grey", alpha=0.15, lw=0, label="± seed noise")
    axes.set(xlabel="Trial", ylabel=f"Validation {spec.objective} (%)")
    whole_numbers(axes)
    labelled_below(axes, columns=3)
    return Picture(f"progress-{study.folder.name}", "Each trial's score, and the best so far.", figure, _subject(study))


def _effects(study: StoredStudy) -> Picture:
    spec = study.spec
    trials = study.leaders()
    noise = seed_noise(study)
    scores = np.array([study.score(trial) for trial in trials])
    importances = study.importances() if len(spec.space) > 1 else None
    panel_count = len(spec.space) + 1 if importances else len(spec.space)
    figure, plots = panels(panel_count)
    for axes, (name, dimension) in zip(plots, spec.space.items(), strict=False):
        has_value = [name in trial.params for trial in trials]
        values = [trial.params[name] for trial in trials if name in trial.params]
        _scatter(axes, dimension, values, scores[has_value])
        name_panel(axes, x=name, y=f"{spec.objective} (%)")
        if noise:
            axes.axhspan(scores.max() - 2 * noise, scores.max(), color="grey", alpha=0.15, lw=0)
    caption = "The validation score against each hyperparameter, with a dot for each trial."
    if importances:
        names = list(reversed(importances))  # `barh` draws from the bottom upwards
        plots[-1].barh(names, [importances[name] for name in names], color="C0")
        plots[-1].set(xlabel="Importance")
    if noise:
        caption += (
            f" Between seeds, the score has a standard deviation of {noise:.1f}. The band reaches two such deviations "
            "below the best trial."
        )
    return Picture(f"effects-{study.folder.name}", caption, figure, _subject(study))


def _scatter(axes: Any, dimension: Dimension, values: list[Any], scores: np.ndarray) -> None:
    if isinstance(dimension, Choices):
        positions = [dimension.choices.index(value) for value in values]
        name_ticks(axes, range(len(dimension.choices)), [shown(choice) for choice in dimension.choices])
        axes.set_xlim(-0.5, len(dimension.choices) - 0.5)
        axes.scatter(positions, scores, s=10, alpha=0.6)
        return
    if dimension.log:
        plain_log_scale(axes, dimension.high / dimension.low)
    axes.scatter(values, scores, s=10, alpha=0.6)
    axes.update_datalim([(dimension.low, 0), (dimension.high, 0)], updatey=False)


def _pareto(study: StoredStudy) -> Picture:
    spec = study.spec
    memory, scores = _memory_and_scores(study, study.leaders())
    front_memory, front_scores = _memory_and_scores(study, study.pareto_front())
    figure, (axes,) = panels(1)
    if memory.min() > 0 and memory.max() > 10 * memory.min():
        plain_log_scale(axes, memory.max() / memory.min())
    axes.scatter(memory, scores, s=10, alpha=0.6, label="a trial")
    axes.step(front_memory, front_scores, where="post", color="C1", marker="o", label="the front")
    axes.set(xlabel="Memory (feature vectors)", ylabel=f"Validation {spec.objective} (%)")
    labelled_below(axes, columns=2)
    return Picture(f"pareto-{study.folder.name}", "Accuracy against memory.", figure, _subject(study))


def _memory_and_scores(study: StoredStudy, trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
    memory = np.array([trial.outcome.capacity for trial in trials], dtype=float)
    scores = np.array([study.score(trial) for trial in trials])
    return memory, scores
