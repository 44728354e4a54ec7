"""How long a run will take, from a few batches of it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from czsl.methods import Task
from czsl.methods.parts.prototype_gan import PrototypeGan
from czsl.protocol.stream import Stream
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.run import Run

PROBE_ROWS = 192
# The prototype GAN's hidden layers empty as it trains. At its published rate they are sparse after about this many
# steps, and then hold about this share of non-zeros.
DENSE_STEPS, AT_RATE, LATER_DENSITY = 500, 0.005, 0.03


def estimate_seconds(recipe: Recipe, stream: Stream, device: torch.device) -> float | None:
    """None for a method that is not trained in epochs."""
    config, schedule = recipe.config, stream.schedule
    if not hasattr(config, "epochs"):
        return None
    seen = schedule.seen[: schedule.scored if recipe.skip_last_task else None]
    arrived = np.searchsorted(stream.train.labels, seen)
    before = np.append(0, arrived[:-1])
    replayed = [config.replayed(*map(int, past)) for past in zip(before, np.append(0, seen[:-1]), strict=True)]
    rows = (arrived - before + replayed) * config.epochs
    probe = _Probe(recipe, stream, device)
    if not probe.skips_zeros:
        return probe.seconds(seen, rows)
    dense_rows = DENSE_STEPS * probe.config.batch_size * AT_RATE / min(probe.config.lr_d, probe.config.lr_g, AT_RATE)
    dense = np.diff(np.minimum(rows.cumsum(), dense_rows), prepend=0)
    return probe.seconds(seen, dense) + probe.seconds(seen, rows - dense, LATER_DENSITY)


def rough_seconds(recipe: Recipe, stream: Stream, device: torch.device, threads: int) -> float | None:
    """For the other bundled methods too. None for a user's own that is not trained in epochs, or that fails."""

    def first_task(**params: int) -> float:
        run = Run(recipe.with_params({**params, "seen_offset": 0.0}), stream, device)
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


class _Probe:
    def __init__(self, recipe: Recipe, stream: Stream, device: torch.device) -> None:
        self.recipe, self.stream, self.device = recipe, stream, device
        self.config: Any = recipe.config
        self.skips_zeros = (
            issubclass(recipe.method.load(), PrototypeGan)
            and getattr(self.config, "sparse", False)
            and device.type == "cpu"
        )

    def seconds(self, seen: np.ndarray, rows: np.ndarray, density: float | None = None) -> float:
        """For that many rows in each task. A step's cost grows with the classes seen, so their mean stands for all."""
        if not rows.sum():
            return 0.0
        classes = round(np.average(seen, weights=rows))
        images = np.searchsorted(self.stream.train.labels, np.arange(max(classes, PROBE_ROWS)) % classes)
        # The first warms up, and the difference of the others leaves out what is done once.
        _, once, thrice = (self._timed(epochs, images, classes, density) for epochs in (1, 1, 3))
        return float(max((thrice - once) / 2, thrice / 15) / len(images) * rows.sum())

    def _timed(self, epochs: int, images: np.ndarray, classes: int, density: float | None) -> float:
        held_still = {"lr_d": 1e-12, "lr_g": 1e-12} if density else {}  # or the density would not stay
        run, stream = (
            Run(self.recipe.with_params({"epochs": epochs, **held_still}), self.stream, self.device),
            self.stream,
        )
        arrays = stream.train.features[images], stream.train.labels[images], stream.attributes[:classes]
        features, labels, attributes = (torch.tensor(array, device=self.device) for array in arrays)
        task: Task = replace(run.task(0), features=features, labels=labels, attributes=attributes)
        with reproducibly(run.recipe, "estimate"):
            if density and isinstance(run.learner, PrototypeGan):
                run.learner.thin_out(attributes, density, density)
            started = time.perf_counter()
            run.learner.learn(task)
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started
