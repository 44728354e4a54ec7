"""Solving for the seen offsets of test runs. Every command does it here."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from czsl.labels import counted
from czsl.training.failure import Failure
from czsl.training.recipe import Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)

Labelled = tuple[str, Recipe]


@dataclass(frozen=True)
class Outcome:
    run: str  # its digest
    result: Result | None = None
    failure: Failure | None = None
    calibration_run: str | None = None  # the digest of the validation run that solved for its offset


def calibrate(
    labelled: Sequence[Labelled], validate: Callable[[Sequence[Labelled]], Sequence[Outcome]]
) -> list[tuple[Recipe, Outcome | None]]:
    """Each recipe with its test run's offset, and the outcome of the validation run that this took, if any.

    An offset fits only the run that it was solved for, so `validate` is given each recipe that lacks its own.
    """
    unsolved = [number for number, (_, recipe) in enumerate(labelled) if recipe.known_offset("test") is None]
    calibrated: list[tuple[Recipe, Outcome | None]] = [(recipe, None) for _, recipe in labelled]
    if not unsolved:
        return calibrated
    log.info("Solving for the seen offset of %s on validation images.", counted(len(unsolved), "run"))
    outcomes = validate([(labelled[number][0], labelled[number][1].for_calibration()) for number in unsolved])
    for number, outcome in zip(unsolved, outcomes, strict=True):
        recipe = labelled[number][1]
        calibrated[number] = recipe.with_solved(outcome.result.offset, "test") if outcome.result else recipe, outcome
    return calibrated
