"""Teaching a trained model one more task, with none of its earlier data."""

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
from czsl.training.model import PROBE_IMAGES, ROUNDING, STATE_ADVICE, TrainedModel
from czsl.training.randomness import reproducibly
from czsl.training.scoring import Scorer
from czsl.training.training_rows import attributes_with_rows

log = logging.getLogger(__name__)


def with_candidates(model: TrainedModel, names: Sequence[str], rows: np.ndarray, unnamed: bool) -> TrainedModel:
    """Adds classes to those that it chooses among. One that it has not learnt may get a new description."""
    rows, places = model.described(names, rows, unnamed)
    attributes, further = model.attributes.copy(), [place is None for place in places]
    for name, row, place in zip(names, rows, places, strict=True):
        if place is not None and place >= model.seen:
            attributes[place] = row
        elif place is not None and np.abs(row - attributes[place]).max() > ROUNDING * np.abs(attributes).max():
            raise InputError(f"The model learnt '{name}' with other attributes. Leave its row out.")
    every = [*model.class_names, *(name for name, new in zip(names, further, strict=True) if new)]
    refuse_lookalikes(every, every[len(model.class_names) :])
    return replace(model, class_names=every, attributes=np.vstack([attributes, rows[further]]))


def check_teachable(model: TrainedModel, labels: Sequence[str]) -> None:
    label, learnt = model.recipe.method.label, matched([*{*labels}], model.class_names)
    if model.recipe.config.only_setting:
        raise InputError(f"{label} learns all its classes at once, so it cannot go on. Train it again on all the data.")
    if lost := model.copy().lost:
        raise InputError(f"This model cannot go on learning, since czsl did not keep {'; '.join(lost)}. {STATE_ADVICE}")
    again = sorted(name for name, place in learnt.items() if place < model.seen)
    if again and not model.learner.revisits_classes:
        raise InputError(
            f"The model has learnt {few(again)} already, and {label} takes each class once. Leave those images out, "
            "or train again on all the data. prior-lda, rail and eszsl do take more."
        )


def taught(model: TrainedModel, features: np.ndarray, labels: Sequence[str]) -> TrainedModel:
    """Returns a model that has learnt these images too. Their classes are among its candidates."""
    places = matched(distinct := [*dict.fromkeys(labels)], model.class_names)
    if unknown := [name for name in distinct if name not in places]:
        refuse_lookalikes(distinct, unknown)
        raise InputError(f"The model has no description of {few(unknown)}. Give each a row, with --attributes FILE.")
    probe, features = features[:: -(-len(features) // PROBE_IMAGES)].copy(), model.as_trained(features)
    new = sorted(place for place in places.values() if place >= model.seen)
    order = [*range(model.seen), *new, *sorted({*range(model.seen, len(model.class_names))} - {*new})]
    model = replace(model, class_names=[model.class_names[old] for old in order], attributes=model.attributes[order])
    numbers = np.argsort(order)[[places[label] for label in labels]]
    features, numbers = features[by_class := np.argsort(numbers, kind="stable")], numbers[by_class]

    model = model.copy()
    if model.recipe.seen_offset in RULES:
        model = _recalibrated(model, features, numbers)
    model = _learn(model, features, numbers)
    with reproducibly(model.recipe, model.learner.problem.device, "probe"), torch.no_grad():
        next(Scorer(model.learner, model.attributes).blocks(features[:2]))  # which raises if it has diverged
    if model.row_holders is not None:
        model = replace(model, row_holders=sorted({*model.row_holders, *attributes_with_rows(model.learner, features)}))
    return replace(model, probe=probe, taught=True)


def _learn(model: TrainedModel, features: np.ndarray, labels: np.ndarray) -> TrainedModel:
    """Trains the model's own learner, as the next task of its first run would have."""
    problem, number, seen = model.learner.problem, len(model.tasks), max(model.seen, int(labels.max()) + 1)
    problem.classes, problem.tasks = max(problem.classes, len(model.class_names)), max(problem.tasks, number + 1)
    arrays = [features, labels, model.attributes[:seen], model.attributes[seen:]]
    tensors = [torch.tensor(each, device=problem.device) for each in arrays[: 3 + model.recipe.config.transductive]]
    with reproducibly(model.recipe, problem.device, "learn", number):
        model.learner.learn(Task(number, *tensors))
    task = {"classes": [model.class_names[label] for label in np.unique(labels)], "images": len(labels)}
    return replace(model, seen=seen, tasks=[*model.tasks, task])


def _recalibrated(model: TrainedModel, features: np.ndarray, labels: np.ndarray) -> TrainedModel:
    """Solves for the seen offset by the rule `past`. Call it before the model learns these images."""
    kept = model.validation or KeptValidation.empty(features.shape[1])
    is_new = labels >= model.seen
    if is_new.any() and len(kept.labels):
        arrived, classes = int(labels.max()) + 1, len(model.class_names)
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
