"""Why a finished run scored next to nothing, and the fix."""

from collections.abc import Iterator

import numpy as np

from czsl.training.result import Result

NEAR_CHANCE, SMOTHERED = 1.3, 0.15


def warnings(result: Result) -> Iterator[str]:
    assert result.evaluation
    schedule, method, scores = result.evaluation.schedule, result.recipe.method.label, result.metrics
    chance = np.mean(100 / np.diff(schedule.unseen[: schedule.scored], axis=1))
    if chance < 50 and scores["top1"] < NEAR_CHANCE * chance:
        yield (
            f"A run of {method} is near chance even among the unseen classes alone, so it has learnt little from the "
            f"attributes. {_fix(result)}"
        )
    elif not result.recipe.calibrated and scores["mUA"] is not None and scores["mUA"] < SMOTHERED * scores["top1"]:
        yield (
            f"A run of {method} gives nearly every image to a seen class, so its mHA is near 0 although it can tell "
            "unseen classes apart. Calibrate it with --set seen_offset=past."
        )


def _fix(result: Result) -> str:
    if result.recipe.method.needs_one_space:
        return "Check that one model embedded both the images and the classes."
    trains = result.parameters or {"epochs", "steps"} & result.recipe.params.keys()
    fix = "Train it for longer, or search its learning rate." if trains else "Search it, and check the attributes."
    if result.recipe.protocol.scale == "none" and not result.recipe.data.synthetic:
        return f"{fix} If the features' columns have unlike scales, give --scale standard."
    return fix
