"""One run of ICGZSL on all of CUB at its paper's budget, watched while it trains.

The run gives two measurements besides its score.

- Speed. A dense step costs the same whatever the weights are. So after each task we time a few dense steps, and
  multiply their time by the task's number of steps. The two paths take turns, and so meet the same machine.
- The best epoch. Some released code of related methods reports each task's best epoch on the test images. czsl never
  does that. We score the test images after every epoch here, only to measure how much such a choice would add.
"""

import math
import sys
import time
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
import torch

from czsl.data import xlsa
from czsl.methods.learner import Task
from czsl.methods.parts.graphs import Step
from czsl.protocol.metrics import curves
from czsl.training.loop import TrainingLoop
from czsl.training.scoring import Scorer
from scripts.benchmarks.datasets import new_run, real_data
from scripts.benchmarks.machine import Figures

FIRST_TEST_SEED = 184367915  # the seed of an experiment's first repeat
TIMED_DENSE_STEPS = 8


def paper_run() -> Figures:
    folder = real_data("full", "CUB")
    if not folder:
        return {"skipped": "this part needs all of CUB, and CZSL_TEST_DATA does not have it"}
    dataset = xlsa.read_folder(folder, "res50", "att")
    fields: dict[str, Any] = {"hallucination": "dictionary", "seed": FIRST_TEST_SEED}
    run = new_run(dataset, "cub", "icgzsl", {"split": "reference"}, **fields)
    dense_run = new_run(dataset, "cub", "icgzsl", {"split": "reference"}, sparse=False, **fields)
    watch = _Watch(run)

    dense_seconds = 0.0
    for number in range(run.tasks):
        steps_before = watch.steps
        run.step()
        steps = watch.steps - steps_before
        dense_seconds += steps * _seconds_of_a_dense_step(dense_run, run, number)
        print(f"  task {number + 1}: {watch.seconds:.0f} s, dense {dense_seconds:.0f} s", file=sys.stderr, flush=True)

    figures: Figures = {
        "seconds": watch.seconds,
        "speed-up over the dense path": dense_seconds / watch.seconds,
        "median density of D": float(np.median(watch.densities_d)),
        "median density of G": float(np.median(watch.densities_g)),
    }
    for name in ("mSA", "mUA", "mHA"):
        figures[f"test {name}"] = run.result().metrics[name]
    best_epochs = [max(epochs) for epochs in watch.harmonic_means[: run.stream.schedule.scored]]
    figures["test mHA of each task's best epoch, which is tuning on test images"] = fmean(best_epochs)
    return figures


class _Watch:
    """Times each step of a run, and scores the test images after each epoch. The run's result does not change."""

    def __init__(self, run: TrainingLoop) -> None:
        self.run = run
        learner: Any = run.learner
        self.learner = learner
        self.steps = 0
        self.seconds = 0.0
        self.densities_d: list[float] = []
        self.densities_g: list[float] = []
        self.harmonic_means: list[list[float]] = []  # for each task, the harmonic mean after each epoch
        self._stepper: Callable[[Task], Step] = learner.stepper
        learner.stepper = self._watched_stepper

    def _watched_stepper(self, task: Task) -> Step:
        step = self._stepper(task)
        rows = len(task.labels) + len(self.learner.buffer)
        steps_per_epoch = math.ceil((rows - 1) / self.learner.config.batch_size)  # a batch of one row is dropped
        steps_before = self.steps
        self.harmonic_means.append([])

        def watched_step(features: torch.Tensor, labels: torch.Tensor) -> None:
            started = time.thread_time()  # waiting for a core does not count
            step(features, labels)
            self.seconds += time.thread_time() - started
            self.steps += 1
            self.densities_d.append(self.learner.discriminator.density)
            self.densities_g.append(self.learner.generator.density)
            ends_an_epoch = (self.steps - steps_before) % steps_per_epoch == 0
            if ends_an_epoch and task.number < self.run.stream.schedule.scored:
                self.harmonic_means[-1].append(self._harmonic_mean())

        return watched_step

    @torch.no_grad()
    def _harmonic_mean(self) -> float:
        stream = self.run.stream
        blocks = Scorer(self.learner, stream.attributes).blocks(stream.held_out.features)
        return curves(self.run.evaluation.extended(blocks), 0.0)["harmonic"][-1]


def _seconds_of_a_dense_step(dense_run: TrainingLoop, run: TrainingLoop, number: int) -> float:
    """Returns the time of one dense step in the task that `run` has just learnt."""
    learner: Any = dense_run.learner
    trained: Any = run.learner
    learner.means = trained.means
    step = learner.stepper(run.task(number))
    features, labels = trained.buffer.sample(learner.config.batch_size)
    step(features, labels)  # a warm-up
    started = time.thread_time()
    for _ in range(TIMED_DENSE_STEPS):
        step(features, labels)
    return (time.thread_time() - started) / TIMED_DENSE_STEPS
