"""Confirms a search: selects among its best trials on fresh seeds, then tests that config against the default."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from czsl.errors import CzslError, InputError
from czsl.execution.executor import Executor
from czsl.hashing import derive_seed
from czsl.hpo.planning import with_data
from czsl.hpo.study_spec import StudySpec
from czsl.labels import counted
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import reopened
from czsl.options import ConfirmOptions
from czsl.protocol.calibration import RULES
from czsl.protocol.gain import Gain
from czsl.protocol.samples import paired_gain
from czsl.protocol.stream import Stage
from czsl.storage.confirmation import Calibration, Candidate, StoredConfirmation, scores_of
from czsl.storage.journal import Trial
from czsl.storage.opening import Destination, resumption
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params, Recipe
from czsl.training.result import Result
from czsl.workflows.batch import Outcome, run_all
from czsl.workflows.code_versions import resolve_versions
from czsl.workflows.datasets import with_present_folder

log = logging.getLogger(__name__)

DEFAULT = "the default"
CALIBRATED_DEFAULT = "the calibrated default"


def reopen_to_confirm(
    opened: StoredStudy, given: Method | None, data_root: Path | None, store: Store
) -> tuple[Destination, StudySpec]:
    """Returns where a study goes on, and its spec with its method and its data as they are now.

    `given` is the method, if the user has said where it is now.
    """
    in_memory = opened.spec.method
    if given is None and in_memory.program and not in_memory.sources:  # it was given as a class in this process
        given = Method.of(in_memory.load())
    study = StoredStudy(opened.folder)
    stored = study.spec.method
    loaded = reopened(stored, given, "study", store.out, store.harmless_edit)
    current = resolve_versions(store, [loaded], stored.code or "")[loaded]
    # A class runs as it is now, under a code of its own, and the trials only say which configurations to try.
    is_a_class = not current.bundled and not current.sources
    destination = resumption(study, replace(current, code=stored.code) if is_a_class else current, store.harmless_edit)
    default = replace(destination.spec.default, data=with_present_folder(destination.spec.source, store.out))
    [spec] = with_data([replace(destination.spec, default=default)], data_root)
    if spec.source.identity != study.spec.source.identity:
        raise InputError(
            f"In {study.folder.name}, copies of training images were also scored, so the scores are too high. "
            "Run the search again."
        )
    return replace(destination, spec=spec), spec.with_method(current)


@dataclass(frozen=True)
class _Selection:
    label: str  # of the selected configuration
    trial: int | None
    selected: Result  # the validation run that its config replays, with the seen offset that the run solved for
    default: Result  # the same for the default
    seeds: Sequence[int]
    candidates: Sequence[Candidate]
    runs: Sequence[str]


def confirm(study: StoredStudy, executor: Executor, options: ConfirmOptions) -> StoredConfirmation:
    objective = study.spec.objective
    selection = _select(study, executor, options)
    sides = _sides_to_test(selection)
    # Neither these seeds nor the test images had a say in the choice, so the winner's score is not biased upwards.
    test_seeds = [derive_seed(study.spec.seed, "test", number) for number in range(options.test_seeds)]
    log.info(
        "Selected %s. Now training on the training and validation images, and scoring on test images with %s.",
        selection.label,
        counted(len(test_seeds), "seed"),
    )
    tested = _run(study, executor, sides, test_seeds, "test")
    error = "A test run failed, so the gain is not tested. Leaving out that run's seed would bias the result."
    results = {label: _results(outcomes, error) for label, outcomes in tested.items()}
    winner = results[selection.label]
    default = results[DEFAULT]

    labels = {"winner": selection.label, "default": DEFAULT}
    calibration = None
    if calibrated := results.get(CALIBRATED_DEFAULT):
        labels["calibrated default"] = CALIBRATED_DEFAULT
        from_calibration = gain(objective, calibrated, default)
        from_tuning = gain(objective, winner, calibrated)
        calibration = Calibration(scores_of(calibrated), from_calibration, from_tuning)
    runs = {side: [outcome.run for outcome in tested[label]] for side, label in labels.items()}
    runs["validation"] = list(selection.runs)
    runs["calibration"] = [each.calibration_run for side in tested.values() for each in side if each.calibration_run]
    confirmation = StoredConfirmation(
        objective=objective,
        trial=selection.trial,
        result=selection.selected,
        trials=sum(study.counts().values()),
        candidates=selection.candidates,
        picked=selection.label,
        seeds=selection.seeds,
        test_seeds=test_seeds,
        test=scores_of(winner),
        default=scores_of(default),
        gain=gain(objective, winner, default),
        runs=runs,
        rules={side: sides[label]["seen_offset"] for side, label in labels.items()},
        offsets={side: [result.offset for result in results[label]] for side, label in labels.items()},
        calibration=calibration,
        own_splits=_default_to_test(study).protocol.validation_seed is None,
        pooled_tasks=winner[0].recipe.pooled_tasks,
    )
    study.save_confirmation(confirmation)
    return confirmation


def _select(study: StoredStudy, executor: Executor, options: ConfirmOptions) -> _Selection:
    """Reruns the best trials and the default on fresh seeds, and selects the one with the highest mean."""
    trials = _candidates(study, options.top)
    seeds = [derive_seed(study.spec.seed, "confirmation", number) for number in range(options.seeds)]
    leaders = counted(len(trials) - 1, "leading trial")
    log.info(
        "Running the default and %s again with %s, on validation images.", leaders, counted(len(seeds), "fresh seed")
    )
    params = {
        label: trial.outcome.recipe.params if trial else study.spec.default.params for label, trial in trials.items()
    }
    fresh = _run(study, executor, params, seeds, "val")
    _results(fresh[DEFAULT], "The default configuration failed, so there is nothing to measure a gain against.")
    valid = {label: _results(outcomes) for label, outcomes in fresh.items() if all(each.result for each in outcomes)}
    values = {label: [result.metrics[study.spec.objective] for result in results] for label, results in valid.items()}
    best = max(values, key=lambda label: np.mean(values[label]))
    replayed = {label: trial.outcome if trial else valid[label][0] for label, trial in trials.items() if label in valid}
    candidates = []
    for label, trial in trials.items():
        score_in_search = study.score(trial) if trial else None
        is_calibrated = params[label]["seen_offset"] != 0
        candidates.append(Candidate(label, score_in_search, values.get(label), is_calibrated))
    winner = trials[best]
    return _Selection(
        label=best,
        trial=winner.number if winner else None,
        selected=replayed[best],
        default=replayed[DEFAULT],
        seeds=seeds,
        candidates=candidates,
        runs=[outcome.run for label in valid for outcome in fresh[label]],
    )


def _sides_to_test(selection: _Selection) -> dict[str, Params]:
    selected = selection.selected.recipe
    default = selection.default.recipe
    sides = {selection.label: selected.params, DEFAULT: default.params}
    if selected.calibrated and selected.offset_rule != default.offset_rule:
        log.info("The selected configuration is calibrated, so the default is also tested with that calibration.")
        rule = selected.seen_offset if selected.seen_offset in RULES else "past"  # the winner's number would not fit
        sides[CALIBRATED_DEFAULT] = {**default.params, "seen_offset": rule}
    return sides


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
    the gain covers the noise of the solved offset, unless the user has fixed the validation images.
    """
    default = _default_to_test(study) if stage == "test" else study.spec.default
    labelled = []
    for seed in seeds:  # the runs of one seed follow each other, since a worker holds one stream at a time
        for label, values in params.items():
            recipe = default.with_params(values).with_latest_rule()
            recipe = recipe.as_repeat(seed) if stage == "test" else replace(recipe, seed=seed)
            labelled.append((f"{label}, seed {seed}", recipe))
    outcomes = run_all(executor, study.folder, labelled, stage, study.spec.objective)
    return {label: outcomes[number :: len(params)] for number, label in enumerate(params)}


def _default_to_test(study: StoredStudy) -> Recipe:
    """Returns the study's default, with a validation seed only if the user has fixed the validation images.

    A comparison gives each of its searches that search's own seed as the validation seed, which fixes nothing.
    """
    default = study.spec.default
    if default.protocol.validation_seed == default.seed:
        return replace(default, protocol=default.protocol.shared_by_repeats())
    return default


def _results(outcomes: Sequence[Outcome], error: str = "") -> list[Result]:
    if failure := next((outcome.failure for outcome in outcomes if outcome.failure), None):
        raise CzslError(f"{error} The error: {failure.message}") from failure.cause
    return [outcome.result for outcome in outcomes if outcome.result]
