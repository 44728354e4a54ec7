"""Trials of SUN's size on one GPU."""

import multiprocessing
from typing import Any

import torch

from scripts.benchmarks.datasets import generated, new_run
from scripts.benchmarks.machine import Figures

EPOCHS, SHORT_EPOCHS = 50, 3


def trials() -> Figures:
    if not torch.cuda.is_available():
        return {"skipped": "there is no GPU"}
    figures: Figures = {"GPU": torch.cuda.get_device_name()}
    for label, graphed in (("plain", False), ("graph", True)):
        for count in (1, 2, 4, 8):  # shortened and scaled up, to take minutes
            seconds = max(_together(count, SHORT_EPOCHS, graphed)) * EPOCHS / SHORT_EPOCHS
            figures[f"{label}: trials an hour at {count} a GPU, from {SHORT_EPOCHS} epochs"] = 3600 * count / seconds
    return {**figures, f"graph: seconds for a {EPOCHS}-epoch SUN trial": _together(1, EPOCHS, True)[0]}


def _together(count: int, epochs: int, graphed: bool) -> list[float]:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(count) as pool:
        return pool.starmap(_trial, [(count, epochs, graphed, manager.Barrier(count))] * count, chunksize=1)


def _trial(count: int, epochs: int, graphed: bool, ready: Any) -> float:
    torch.cuda.set_per_process_memory_fraction(1 / count)
    dataset = generated("sun")
    new_run(dataset, "sun", "icgzsl", {}, "cuda", epochs=1).step()
    run = new_run(dataset, "sun", "icgzsl", {}, "cuda", epochs=epochs, cuda_graph=graphed)
    ready.wait()
    return run.finish().seconds
