"""How long a run will take, from a few batches of it."""

import time
from dataclasses import replace

import numpy as np
import torch

from czsl.methods import Task
from czsl.protocol.stream import Stream
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.run import Run

PROBE_ROWS = 192


def estimate_seconds(recipe: Recipe, stream: Stream, device: torch.device) -> float | None:
    """None for a method that is not trained in epochs."""
    config, schedule = recipe.config, stream.schedule
    if not hasattr(config, "epochs"):
        return None
    arrived = np.searchsorted(stream.train.labels, schedule.seen)
    before = np.append(0, arrived[:-1])
    replayed = [config.replayed(*map(int, past)) for past in zip(before, np.append(0, schedule.seen[:-1]), strict=True)]
    rows = arrived - before + replayed

    # A step's cost grows with the classes seen, so one task with the mean count stands for them all.
    classes = round(np.average(schedule.seen, weights=rows))
    images = np.searchsorted(stream.train.labels, np.arange(max(classes, PROBE_ROWS)) % classes)
    seconds = []
    for epochs in (1, 1, 2):  # the first warms up, and the difference of the others leaves out what is done once
        run = Run(recipe.with_params({"epochs": epochs}), stream, device)
        arrays = stream.train.features[images], stream.train.labels[images], stream.attributes[:classes]
        features, labels, attributes = (torch.tensor(array, device=device) for array in arrays)
        task: Task = replace(run.task(0), features=features, labels=labels, attributes=attributes)
        started = time.perf_counter()
        with reproducibly(run.recipe, "estimate"):
            run.learner.learn(task)
        if device.type == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    epoch = max(seconds[2] - seconds[1], seconds[2] / 10)
    return float(epoch / len(images) * rows.sum() * config.epochs)
