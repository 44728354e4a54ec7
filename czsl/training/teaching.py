"""Teaches a trained model one more task, without the data of its earlier tasks.

The classes are first reordered, so that the new classes follow the learnt classes, as in a run. A copy of the learner
then learns the new images as its next task. If a rule chooses the model's seen offset, the offset is solved for again
before learning (see `kept_validation.py`).
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from czsl.data.names import few, matched, refuse_lookalikes
from czsl.errors import InputError
from czsl.methods import Task
from czsl.protocol.calibration import RULES, best_over, smoothed_curve_before
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.stream import Schedule
from czsl.training.kept_validation import KeptValidation
from czsl.training.model import ROUNDING, STATE_ADVICE, TrainedModel, probe_rows
from czsl.training.randomness import reproducibly
from czsl.training.scoring import Scorer
from czsl.training.training_rows import attributes_with_rows

log = logging.getLogger(__name__)


def with_candidates(model: TrainedModel, names: Sequence[str], rows: np.ndarray, unnamed: bool) -> TrainedModel:
    """Adds candidate classes to the model. A class that the model has not learnt may get new attributes."""
    rows, places = model.described(names, rows, unnamed)
    attributes = model.attributes.copy()
    is_new = [place is None for place in places]
    for name, row, place in zip(names, rows, places, strict=True):
        if place is not None and place >= model.seen:
            attributes[place] = row
        elif place is not None and np.abs(row - attributes[place]).max() > ROUNDING * np.abs(attributes).max():
            raise InputError(f"The model learnt '{name}' with other attributes. Leave its row out.")
    new_names = [name for name, new in zip(names, is_new, strict=True) if new]
    all_names = [*model.class_names, *new_names]
    refuse_lookalikes(all_names, new_names)
    return replace(model, class_names=all_names, attributes=np.vstack([attributes, rows[is_new]]))


def check_teachable(model: TrainedModel, labels: Sequence[str]) -> None:
    label = model.recipe.method.label
    learnt = matched(list(set(labels)), model.class_names)
    if model.recipe.config.only_setting:
        raise InputError(f"{label} learns all its classes at once, so it cannot go on. Train it again on all the data.")
    lost = model.copy().lost
    if lost:
        raise InputError(f"This model cannot go on learning, since czsl did not keep {'; '.join(lost)}. {STATE_ADVICE}")
    again = sorted(name for name, place in learnt.items() if place < model.seen)
    if again and not model.learner.revisits_classes:
        raise InputError(
            f"The model has learnt {few(again)} already, and {label} takes each class once. Leave those images out, "
            "or train again on all the data. zero-shot, prior-lda, rail and eszsl do take more."
        )


def taught(model: TrainedModel, features: np.ndarray, labels: Sequence[str]) -> TrainedModel:
    """Returns a model that has also learnt these images. Their classes must be among the model's candidates."""
    distinct = list(dict.fromkeys(labels))
    places = matched(distinct, model.class_names)
    unknown = [name for name in distinct if name not in places]
    if unknown:
        refuse_lookalikes(distinct, unknown)
        raise InputError(
            f"The model has no description of {few(unknown)}. "
            "Give each of these classes a row of attributes, with `--attributes FILE`."
        )
    probe = probe_rows(features)
    features = model.as_trained(features)

    new = sorted(place for place in places.values() if place >= model.seen)
    still_unseen = sorted(set(range(model.seen, len(model.class_names))) - set(new))
    order = [*range(model.seen), *new, *still_unseen]
    model = replace(model, class_names=[model.class_names[old] for old in order], attributes=model.attributes[order])
    new_places = np.argsort(order)
    numbers = new_places[[places[label] for label in labels]]
    by_class = np.argsort(numbers, kind="stable")
    features = features[by_class]
    numbers = numbers[by_class]

    model = model.copy()
    if model.recipe.seen_offset in RULES:
        model = _recalibrated(model, features, numbers)
    model = _learn(model, features, numbers)
    with reproducibly(model.recipe, model.learner.problem.device, "probe"), torch.no_grad():
        next(Scorer(model.learner, model.attributes).blocks(features[:2]))  # raises if training has diverged
    if model.row_holders is not None:
        model = replace(model, row_holders=sorted({*model.row_holders, *attributes_with_rows(model.learner, features)}))
    return replace(model, probe=probe, taught=True)


def _learn(model: TrainedModel, features: np.ndarray, labels: np.ndarray) -> TrainedModel:
    """Trains the model's own learner, as the next task of its first run would have."""
    number = len(model.tasks)
    seen = max(model.seen, int(labels.max()) + 1)
    problem = model.learner.problem
    problem.classes = max(problem.classes, len(model.class_names))
    problem.tasks = max(problem.tasks, number + 1)
    arrays = [features, labels, model.attributes[:seen]]
    if model.recipe.config.transductive:
        arrays.append(model.attributes[seen:])
    tensors = [torch.tensor(array, device=problem.device) for array in arrays]
    with reproducibly(model.recipe, problem.device, "learn", number):
        model.learner.learn(Task(number, *tensors))
    task = {"classes": [model.class_names[label] for label in np.unique(labels)], "images": len(labels)}
    return replace(model, seen=seen, tasks=[*model.tasks, task])


def _recalibrated(model: TrainedModel, features: np.ndarray, labels: np.ndarray) -> TrainedModel:
    """Solves for the seen offset by the rule `past`. Call it before the model learns these images."""
    kept = model.validation or KeptValidation.empty(features.shape[1])
    is_new = labels >= model.seen
    if is_new.any() and len(kept.labels):
        arrived = int(labels.max()) + 1
        classes = len(model.class_names)
        schedule = Schedule(np.array([model.seen, arrived]), np.array([[model.seen, classes], [arrived, classes]]), 1)
        evaluation = Evaluation.empty(schedule, np.append(kept.labels, labels[is_new]))
        scores = model.copy().learner_scores(np.vstack([kept.features, features[is_new]]))
        kept = kept.with_curves([smoothed_curve_before(evaluation.extended([scores]), 1)])
        model = replace(model, taught_offset=best_over(kept.curves))
    elif is_new.any():
        log.warning(
            "This model has no validation rows, so its seen offset stays as it was. It keeps rows of the new classes, "
            "and will solve for the offset from the next lesson on."
        )
    return replace(model, validation=kept.with_classes(features, labels, model.recipe.protocol.seed_of_validation))
