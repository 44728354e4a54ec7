"""ICGZSL's sparse path against its dense one. They take turns, so that both meet the same machine."""

import time
from typing import Any

import numpy as np
import torch

from czsl.data import xlsa
from czsl.data.dataset import Dataset
from czsl.protocol.stream import build_stream
from czsl.training.estimate import estimate_seconds
from czsl.training.loop import TrainingLoop
from scripts.benchmarks.datasets import generated, new_run, real_data
from scripts.benchmarks.machine import Figures, in_new_process, peak_megabytes
from scripts.benchmarks.steps import last_step, thin_out
from scripts.benchmarks.trials import BIRDS

NO_LEARNING: dict[str, Any] = {"lr_d": 1e-12, "lr_g": 1e-12}  # so that the density stays as it was set


def worst_cases() -> Figures:
    """Where little is sparse, the sparse path must lose nothing."""
    folder = real_data("full", "CUB")
    birds = xlsa.read_folder(folder, "res50", "att") if folder else generated("cub")
    signed = Dataset(**{**vars(birds), "features": birds.features - np.mean(birds.features, axis=0)})
    cases = {
        "a short run": _both(birds, "cub", BIRDS, epochs=5),
        "signed features": _both(signed, "cub", BIRDS, epochs=3),
        "a learning rate of 1e-4": _both(birds, "cub", BIRDS, epochs=3, lr_d=1e-4, lr_g=1e-4),
    }
    figures = {f"{name}: speed-up": _speed_up(dense, sparse, 4) for name, (dense, sparse) in cases.items()}
    peaks = [in_new_process(_peak, each) for each in (False, True)]
    return figures | {"peak memory at SUN's size, sparse over dense": peaks[1] / peaks[0]}


def sun_cost() -> Figures:
    """What a search would estimate for one default trial on SUN. The features are generated, and no run is finished."""
    recipe = new_run(sun := generated("sun"), "sun", "icgzsl", {}).recipe
    seconds = estimate_seconds(recipe, build_stream(sun, recipe.protocol, "val"), torch.device("cpu"))
    return {"core-hours": (seconds or 0) / 3600}


def _both(dataset: Dataset, name: str, protocol: dict[str, Any], **fields: Any) -> list[TrainingLoop]:
    return [new_run(dataset, name, "icgzsl", protocol, sparse=each, **fields) for each in (False, True)]


def _speed_up(dense: TrainingLoop, sparse: TrainingLoop, tasks: int) -> float:
    new_run(generated("awa2", 250), "awa2", "icgzsl", {}, epochs=1, hidden=8).step()  # loads what torch loads late
    for _ in range(tasks):
        for run in (dense, sparse):
            before, started = run.seconds, time.thread_time()
            run.step()
            run.seconds = before + time.thread_time() - started  # waiting for a core does not count
    return dense.seconds / sparse.seconds


def _peak(sparse: bool) -> float:
    torch.set_num_threads(1)
    sun = generated("sun")
    step, _ = last_step(
        sun, "sun", lambda learner, rows: thin_out(learner, rows, 0.03, 0.03), sparse=sparse, **NO_LEARNING
    )
    for _ in range(20):
        step()
    return peak_megabytes()
