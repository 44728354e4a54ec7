"""Estimates how long a run will take.

A temporary learner trains on a few rows, once for one epoch and once for three epochs. The difference gives the time
for one row. That time is multiplied by the number of rows that the whole run trains on, replayed rows included.
"""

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
    """Estimates a run's time. Returns None for a method without epochs.

    The estimate tends to be too high for ICGZSL, which gets faster as it trains.
    """
    config = recipe.config
    schedule = stream.schedule
    if not hasattr(config, "epochs"):
        return None
    # Each of these arrays has one entry for each task.
    seen = schedule.seen[: schedule.scored] if recipe.skip_last_task else schedule.seen
    arrived = np.searchsorted(stream.train.labels, seen)
    images_before = np.append(0, arrived[:-1])
    classes_before = np.append(0, seen[:-1])
    pasts = zip(images_before.tolist(), classes_before.tolist(), strict=True)
    replayed = [config.replayed(images, classes) for images, classes in pasts]
    rows = (arrived - images_before + replayed) * config.epochs

    # A step's cost grows with the number of seen classes, so the probe has the mean number.
    classes = round(np.average(seen, weights=rows))
    probe_labels = np.arange(max(classes, PROBE_ROWS)) % classes
    images = np.searchsorted(stream.train.labels, probe_labels)

    def seconds_of(epochs: int) -> float:
        return _seconds_to_learn(recipe.with_params({"epochs": epochs}), stream, device, images, classes)

    seconds_of(epochs=1)  # a warm-up
    once = seconds_of(epochs=1)
    thrice = seconds_of(epochs=3)
    # The difference leaves out the work that is done only once. The lower limit guards against noise in the timings.
    seconds_per_epoch = max((thrice - once) / 2, thrice / 15)
    return float(seconds_per_epoch / len(images) * rows.sum())


def rough_seconds(recipe: Recipe, stream: Stream, device: torch.device, threads: int) -> float | None:
    """Like `estimate_seconds`, but also covers bundled methods without epochs. Returns None if the method fails."""

    def first_task(**params: int) -> float:
        run = TrainingLoop(recipe.with_params({**params, "seen_offset": 0.0}), stream, device)
        run.step()
        return run.seconds

    recipe = replace(recipe, threads=threads)
    with suppress(Exception, SystemExit):  # the run itself will report what is wrong
        if hasattr(recipe.config, "epochs") or not recipe.method.bundled:
            return estimate_seconds(recipe, stream, device)
        steps = getattr(recipe.config, "steps", None)
        if not steps:
            return first_task() * stream.schedule.tasks
        once = first_task(steps=1)
        twice = first_task(steps=2)
        return once + max(twice - once, twice / 50) * (steps - 1)
    return None


def _seconds_to_learn(recipe: Recipe, stream: Stream, device: torch.device, images: np.ndarray, classes: int) -> float:
    run = TrainingLoop(recipe, stream, device)
    features = torch.tensor(stream.train.features[images], device=device)
    labels = torch.tensor(stream.train.labels[images], device=device)
    attributes = torch.tensor(stream.attributes[:classes], device=device)
    with reproducibly(run.recipe, device, "estimate"):
        started = time.perf_counter()
        run.learner.learn(replace(run.task(0), features=features, labels=labels, attributes=attributes))
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started
