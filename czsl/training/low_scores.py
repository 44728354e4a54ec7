"""Warns of a finished run that scored almost nothing, and says what to change."""

from collections.abc import Iterator

import numpy as np

from czsl.training.result import Result

NEAR_CHANCE = 1.3  # an accuracy below this multiple of chance is near chance
LEAST_UNSEEN_SHARE = 0.15  # an mUA below this share of top1 means that seen classes take nearly every image


def warnings(result: Result) -> Iterator[str]:
    assert result.evaluation
    schedule = result.evaluation.schedule
    method = result.recipe.method.label
    scores = result.metrics
    unseen_counts = np.diff(schedule.unseen[: schedule.scored], axis=1)
    chance = np.mean(100 / unseen_counts)
    if chance < 50 and scores["top1"] < NEAR_CHANCE * chance:
        yield (
            f"A run of {method} is near chance even among the unseen classes alone, so it has learnt little from the "
            f"attributes. {_advice(result)}"
        )
    elif (
        not result.recipe.calibrated
        and scores["mUA"] is not None
        and scores["mUA"] < LEAST_UNSEEN_SHARE * scores["top1"]
    ):
        yield (
            f"A run of {method} gives nearly every image to a seen class, so its mHA is near 0 although it can tell "
            "unseen classes apart. Calibrate it with `--set seen_offset=past`."
        )


def _advice(result: Result) -> str:
    if result.recipe.method.needs_one_space:
        return "Check that one model embedded both the images and the classes."
    trains = result.parameters or {"epochs", "steps"} & result.recipe.params.keys()
    fix = "Train it for longer, or search its learning rate." if trains else "Search it, and check the attributes."
    if result.recipe.protocol.scale == "none" and not result.recipe.data.synthetic:
        return f"{fix} If the features' columns have unlike scales, give `--scale standard`."
    return fix
