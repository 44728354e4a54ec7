"""How long a run will take, from a few batches of it."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from czsl.protocol.stream import Stream
from czsl.training.loop import TrainingLoop
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe

PROBE_ROWS = 192


def estimate_seconds(recipe: Recipe, stream: Stream, device: torch.device) -> float | None:
    """Estimates a run's time from above, since ICGZSL speeds up as it trains. None for a method without epochs."""
    config, schedule = recipe.config, stream.schedule
    if not hasattr(config, "epochs"):
        return None
    seen = schedule.seen[: schedule.scored if recipe.skip_last_task else None]
    arrived = np.searchsorted(stream.train.labels, seen)
    before = np.append(0, arrived[:-1])
    replayed = [config.replayed(*map(int, past)) for past in zip(before, np.append(0, seen[:-1]), strict=True)]
    rows = (arrived - before + replayed) * config.epochs
    # A step's cost grows with the classes seen, so their mean stands for all.
    classes = round(np.average(seen, weights=rows))
    images = np.searchsorted(stream.train.labels, np.arange(max(classes, PROBE_ROWS)) % classes)
    # The first warms up, and the difference of the others leaves out what is done once.
    _, once, thrice = (_timed(recipe.with_params({"epochs": n}), stream, device, images, classes) for n in (1, 1, 3))
    return float(max((thrice - once) / 2, thrice / 15) / len(images) * rows.sum())


def rough_seconds(recipe: Recipe, stream: Stream, device: torch.device, threads: int) -> float | None:
    """Estimates the time of any bundled method too. None for a user's method that has no epochs, or that fails."""

    def first_task(**params: int) -> float:
        run = TrainingLoop(recipe.with_params({**params, "seen_offset": 0.0}), stream, device)
        run.step()
        return run.seconds

    recipe = replace(recipe, threads=threads)
    with suppress(Exception, SystemExit):  # the run itself will report what is wrong
        if hasattr(recipe.config, "epochs") or not recipe.method.bundled:
            return estimate_seconds(recipe, stream, device)
        if not (steps := getattr(recipe.config, "steps", None)):
            return first_task() * stream.schedule.tasks
        once, twice = first_task(steps=1), first_task(steps=2)
        return once + max(twice - once, twice / 50) * (steps - 1)
    return None


def _timed(recipe: Recipe, stream: Stream, device: torch.device, images: np.ndarray, classes: int) -> float:
    run, arrays = (
        TrainingLoop(recipe, stream, device),
        (stream.train.features[images], stream.train.labels[images], stream.attributes[:classes]),
    )
    features, labels, attributes = (torch.tensor(array, device=device) for array in arrays)
    with reproducibly(run.recipe, device, "estimate"):
        started = time.perf_counter()
        run.learner.learn(replace(run.task(0), features=features, labels=labels, attributes=attributes))
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
