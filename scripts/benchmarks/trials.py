"""Whole runs on one thread."""

import time
from statistics import mean, stdev

import torch

from czsl.data import xlsa
from czsl.methods.parts.precision import cpu_has_bf16
from czsl.training.randomness import reproducibly
from scripts.benchmarks.datasets import generated, new_run, real_data
from scripts.benchmarks.machine import Figures, in_new_process, multiply_rate, peak_megabytes

BIRDS = {"classes": 50, "tasks": 5, "split": "reference"}


def birds() -> Figures:
    """Birds-50, seeds 1 to 3. Its first four tasks decide the mHA."""
    folder = real_data("mini", "CUB")
    dataset = xlsa.read_folder(folder, "res50", "att") if folder else generated("cub")
    figures: Figures = {"features": "real" if folder else "synthetic"}
    seconds = {}
    for precision in ("float32", "bf16") if cpu_has_bf16() else ("float32",):
        runs = [new_run(dataset, "cub", "icgzsl", BIRDS, epochs=5, precision=precision, seed=s) for s in (1, 2, 3)]
        for run in runs:
            for _ in range(4):
                run.step()
        scores, seconds[precision] = [run.result().metrics["mHA"] for run in runs], min(run.seconds for run in runs)
        figures[f"{precision}: test mHA"] = f"{mean(scores):.1f} ± {stdev(scores):.1f}"
        figures[f"{precision}: seconds"] = seconds[precision]
        figures[f"{precision}: GFLOP of multiplication that take as long"] = seconds[precision] * multiply_rate()
    if "bf16" in seconds:
        figures["speed-up from bf16"] = seconds["float32"] / seconds["bf16"]
    return figures


def classifier_share() -> Figures:
    """CZSL-CA's first task at SUN's size, where its VAE is cheapest: there is nothing to replay yet."""
    run = new_run(generated("sun"), "sun", "czsl-ca", {})
    held_out, attributes = torch.tensor(run.stream.held_out.features), torch.tensor(run.stream.attributes)
    with reproducibly(run.recipe, run.device):
        started = time.perf_counter()
        run.learner.learn(run.task(0))
        learnt = time.perf_counter()
        with torch.no_grad():
            run.learner.scores(held_out, attributes)
    return {"czsl-ca: the classifier's time over the VAE's": (time.perf_counter() - learnt) / (learnt - started)}


def scaling() -> Figures:
    """AWA2's shape with a tenth of its images and of the buffer, and with all: one epoch, hidden width 128."""
    (few_seconds, few_bytes), (many_seconds, many_bytes) = (in_new_process(_scaled_run, factor) for factor in (1, 10))
    return {
        "ten times the images: time": many_seconds / few_seconds,
        "ten times the images: memory": many_bytes / few_bytes,
    }


def sun_memory() -> Figures:
    return {"MB at the peak of a SUN trial, with its own copy of the features": in_new_process(_last_sun_task)}


def _scaled_run(factor: int) -> tuple[float, float]:
    new_run(generated("awa2", 250), "awa2", "icgzsl", {}, epochs=1, hidden=8).step()  # loads what torch loads late
    before = peak_megabytes()
    run = new_run(
        generated("awa2", 3732 * factor), "awa2", "icgzsl", {}, epochs=1, hidden=128, buffer_size=500 * factor
    )
    return run.finish().seconds, peak_megabytes() - before


def _last_sun_task() -> float:
    """The earlier tasks only fill the buffer and the class means, so they pass without training."""
    run = new_run(generated("sun"), "sun", "icgzsl", {}, epochs=1)
    run.learner.stepper = lambda task: lambda features, labels: None  # type: ignore[attr-defined]
    for _ in range(run.stream.schedule.tasks - 1):
        run.step()
    del run.learner.stepper  # type: ignore[attr-defined]
    run.step()
    return peak_megabytes()
