"""Confirms a search: selects among its best trials on fresh seeds, then tests that config against the default."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from czsl.errors import CzslError
from czsl.execution.executor import Executor
from czsl.hashing import derive_seed
from czsl.labels import counted
from czsl.options import ConfirmOptions
from czsl.protocol.calibration import RULES
from czsl.protocol.gain import Gain
from czsl.protocol.samples import paired_gain
from czsl.protocol.stream import Stage
from czsl.storage.confirmation import Calibration, Candidate, StoredConfirmation, scores_of
from czsl.storage.journal import Trial
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params
from czsl.training.result import Result
from czsl.workflows.batch import run_all
from czsl.workflows.calibrate import Outcome

log = logging.getLogger(__name__)

DEFAULT, CALIBRATED_DEFAULT = "the default", "the calibrated default"


def confirm(study: StoredStudy, executor: Executor, options: ConfirmOptions) -> StoredConfirmation:
    objective, trials = study.spec.objective, _candidates(study, options.top)
    seeds = [derive_seed(study.spec.seed, "confirmation", number) for number in range(options.seeds)]
    leaders, fresh_seeds = counted(len(trials) - 1, "leader"), counted(len(seeds), "fresh seed")
    log.info("Rerunning the default and %s on %s, on validation.", leaders, fresh_seeds)
    params = {
        label: trial.outcome.recipe.params if trial else study.spec.default.params for label, trial in trials.items()
    }
    fresh = _run(study, executor, params, seeds, "val")
    _results(fresh[DEFAULT], "The default configuration failed, so there is nothing to measure a gain against.")
    valid = {label: _results(outcomes) for label, outcomes in fresh.items() if all(each.result for each in outcomes)}
    values = {label: [result.metrics[objective] for result in results] for label, results in valid.items()}
    best_label = max(values, key=lambda label: np.mean(values[label]))
    # The validation run that each one's config replays, with the seen offset that it solved for.
    replayed = {label: trial.outcome if trial else valid[label][0] for label, trial in trials.items() if label in valid}

    sides = {best_label: replayed[best_label].recipe.params, DEFAULT: replayed[DEFAULT].recipe.params}
    selected, default = replayed[best_label].recipe, replayed[DEFAULT].recipe
    if selected.calibrated and selected.offset_rule != default.offset_rule:
        log.info("The default is not calibrated as the selected config is, so it is also tested calibrated.")
        rule = selected.seen_offset if selected.seen_offset in RULES else "past"  # the winner's number would not fit it
        sides[CALIBRATED_DEFAULT] = {**default.params, "seen_offset": rule}
    # Neither these seeds nor these images had a say in the choice, so its score is not biased upwards.
    test_seeds = [derive_seed(study.spec.seed, "test", number) for number in range(options.test_seeds)]
    log.info("Selected %s. Training on train + validation, and testing over %d seeds.", best_label, len(test_seeds))
    tested = _run(study, executor, sides, test_seeds, "test")
    error = "A test run failed, so nothing is confirmed. Leaving out its seed would bias the result."
    results = {label: _results(outcomes, error) for label, outcomes in tested.items()}

    labels = {"winner": best_label, "default": DEFAULT}
    calibration = None
    if calibrated := results.get(CALIBRATED_DEFAULT):
        labels["calibrated default"] = CALIBRATED_DEFAULT
        parts = gain(objective, calibrated, results[DEFAULT]), gain(objective, results[best_label], calibrated)
        calibration = Calibration(scores_of(calibrated), *parts)
    runs = {side: [outcome.run for outcome in tested[label]] for side, label in labels.items()}
    runs["validation"] = [outcome.run for label in valid for outcome in fresh[label]]
    runs["calibration"] = [each.calibration_run for side in tested.values() for each in side if each.calibration_run]
    winner = trials[best_label]
    confirmation = StoredConfirmation(
        objective=objective,
        trial=winner.number if winner else None,
        result=replayed[best_label],
        trials=sum(study.counts().values()),
        candidates=[
            Candidate(
                label, study.score(trial) if trial else None, values.get(label), params[label]["seen_offset"] != 0
            )
            for label, trial in trials.items()
        ],
        picked=best_label,
        seeds=seeds,
        test_seeds=test_seeds,
        test=scores_of(results[best_label]),
        default=scores_of(results[DEFAULT]),
        gain=gain(objective, results[best_label], results[DEFAULT]),
        runs=runs,
        rules={side: sides[label]["seen_offset"] for side, label in labels.items()},
        offsets={side: [result.offset for result in results[label]] for side, label in labels.items()},
        calibration=calibration,
        own_splits=True,
    )
    study.save_confirmation(confirmation)
    return confirmation


def gain(metric: str, results: Sequence[Result], baselines: Sequence[Result]) -> Gain:
    return paired_gain(metric, [result.scored for result in results], [result.scored for result in baselines])


def _candidates(study: StoredStudy, top: int) -> dict[str, Trial | None]:
    """Returns the trials to rerun. The default comes first, so that it wins a tie."""
    default = study.default_trial()
    candidates: dict[str, Trial | None] = {DEFAULT: default}
    taken = [default.outcome.recipe.params if default else study.spec.default.params]
    for leader in study.leaders():
        if len(candidates) <= top and leader.outcome.recipe.params not in taken:
            candidates[f"trial {leader.number}"] = leader
            taken.append(leader.outcome.recipe.params)
    return candidates


def _run(
    study: StoredStudy, executor: Executor, params: Mapping[str, Params], seeds: Sequence[int], stage: Stage
) -> dict[str, list[Outcome]]:
    """Runs each configuration on each seed.

    The validation runs share the search's validation images. Each test seed draws its own, so that the interval of
    the gain covers the noise of the solved offset.
    """
    labelled = []
    for seed in seeds:  # the runs of one seed follow each other, since a worker holds one stream at a time
        for label, values in params.items():
            recipe = study.spec.default.with_params(values).with_latest_rule()
            recipe = recipe.as_repeat(seed) if stage == "test" else replace(recipe, seed=seed)
            labelled.append((f"{label}, seed {seed}", recipe))
    outcomes = run_all(executor, study.folder, labelled, stage, study.spec.objective)
    return {label: outcomes[number :: len(params)] for number, label in enumerate(params)}


def _results(outcomes: Sequence[Outcome], error: str = "") -> list[Result]:
    if failure := next((outcome.failure for outcome in outcomes if outcome.failure), None):
        raise CzslError(f"{error} The error: {failure.message}") from failure.cause
    return [outcome.result for outcome in outcomes if outcome.result]
