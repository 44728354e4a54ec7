"""Prepares a model for other people, by removing its training rows and the paths of this machine.

czsl tries each attribute of the learner that holds training rows. It resets the attribute to its untrained value, and
compares the scores. If the scores are the same, the attribute stays reset. Otherwise scoring needs those rows, and the
model is shared only with `--with-training-rows`.
"""

from dataclasses import replace

import numpy as np

from czsl.errors import InputError
from czsl.training.model import TrainedModel, close_scores
from czsl.training.randomness import reproducibly
from czsl.training.training_rows import feature_rows, has_replay_memory

TRIED_ROWS = 64


def for_sharing(model: TrainedModel, with_training_rows: bool = False) -> TrainedModel:
    """Returns a copy that scores as `model` does, and holds only the training rows that scoring needs.

    Raises:
        InputError: if scoring needs training rows, and `with_training_rows` is false.
    """
    shared = replace(model.copy(), validation=None)
    with shared.recipe.method.running():
        replayed = [name for name in vars(shared.learner) if has_replay_memory(shared.learner, name)]
    holders = sorted({*(model.row_holders or ()), *replayed} & vars(shared.learner).keys())
    features = _features_to_try(shared, holders)
    expected = shared.learner_scores(features)
    needed = []
    for name in holders:
        without = _with_attribute_reset(shared, name)
        if _scores_alike(without, features, expected):
            shared = without
        else:
            needed.append(name)
    if not with_training_rows:
        _refuse_rows(model, needed)
    lost = ["the training rows, which were left out when it was registered"] if holders != needed else []
    recipe = replace(shared.recipe, data=replace(shared.recipe.data, folder=None))
    recipe = replace(recipe, method=replace(recipe.method, file=None))
    return replace(shared, recipe=recipe, probe=model.probe, lost=[*model.lost, *lost])


def _refuse_rows(model: TrainedModel, needed: list[str]) -> None:
    label = model.recipe.method.label
    advice = "If everyone who can read the registry may have those rows, give `--with-training-rows`."
    if needed:
        raise InputError(
            f"{label} cannot score without the training rows that it keeps in {', '.join(needed)}. {advice}"
        )
    if model.row_holders is None:
        raise InputError(
            f"An earlier release saved this model, and did not note whether it holds training rows. {advice}"
        )


def _features_to_try(model: TrainedModel, holders: list[str]) -> np.ndarray:
    """Made-up rows may never reach the code that reads the training rows. So the held rows themselves are tried too."""
    blocks = [np.random.RandomState(0).rand(TRIED_ROWS, model.learner.problem.width)]
    for name in holders:
        rows = np.vstack([blocks[0][:0], *feature_rows(model.learner, name)])
        blocks.append(rows[:: 1 + len(rows) // TRIED_ROWS])
    return np.vstack(blocks).astype(np.float32)


def _with_attribute_reset(model: TrainedModel, name: str) -> TrainedModel:
    """Returns a copy in which one attribute is as it was before the learner had learnt anything."""
    copy = replace(model.copy(), validation=None)
    problem = copy.learner.problem
    recipe = copy.recipe
    with reproducibly(recipe, problem.device, "start"):
        untrained = recipe.method.load()(recipe.config, problem)
    setattr(copy.learner, name, getattr(untrained, name, None))
    return copy


def _scores_alike(model: TrainedModel, features: np.ndarray, expected: np.ndarray) -> bool:
    try:
        return close_scores(expected, model.learner_scores(features), 1e-6)
    except Exception:  # the method's own code missed the attribute
        return False
