"""The commands, as a user runs them, with MLflow tracking."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from scripts.benchmarks.datasets import generated
from scripts.benchmarks.machine import Figures, fastest
from tests.builders import write_xlsa

CZSL = [sys.executable, "-m", "czsl"]
STOCK = "scripts.benchmarks.stock"
TRIVIAL_TRIALS, BUSY_SECONDS = 1000, 10


def commands() -> Figures:
    cases = {"--help": ["--help"], "an input error": ["search", "--dataset", "demo", "--set", "lamda_c=1"]}
    return {
        f"seconds for {label}": fastest(lambda words=words: subprocess.run(CZSL + words, capture_output=True), 3)  # type: ignore[misc]
        for label, words in cases.items()
    }


def overhead() -> Figures:
    cores = min(os.cpu_count() or 1, 8)
    began, _, trials, _ = _search(6 * cores, BUSY_SECONDS, cores)
    first_step = min(trial.ended.timestamp() - trial.result.seconds for trial in trials)
    working = max(trial.ended.timestamp() for trial in trials) - first_step

    _, ended, trivial, memory = _search(TRIVIAL_TRIALS, 0, cores)
    ends = sorted(trial.ended.timestamp() for trial in trivial)[cores - 1 :]
    first, last = ends[100] - ends[0], ends[-1] - ends[-101]
    early, late = (
        median(size for at, size in memory if ends[i] <= at <= ends[i + 100]) for i in (100, len(ends) - 101)
    )
    return {
        "seconds until the first trial starts": first_step - began,
        f"share of {cores} cores kept busy by {BUSY_SECONDS} s trials": len(trials) * BUSY_SECONDS / cores / working,
        "seconds a trivial trial, until MLflow has them all": (ended - ends[0]) / TRIVIAL_TRIALS,
        "the last hundred's time over the first hundred's": last / first,
        "driver's MB in the second hundred": early,
        "driver's MB in the last hundred": late,
    }


def executors() -> Figures:
    """Forty trials of gp-lda on demo, from the shell to an empty folder."""

    def seconds(*flags: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            started, search = time.perf_counter(), ["search", "--dataset=demo", "--method=gp-lda", f"--out={folder}"]
            subprocess.run([*CZSL, *search, *flags], capture_output=True, check=True)
            return time.perf_counter() - started

    in_process, on_ray = map(min, zip(*[(seconds("--in-process"), seconds()) for _ in range(2)], strict=True))
    return {"seconds in process": in_process, "seconds on Ray": on_ray, "in process over Ray": in_process / on_ray}


def peer() -> Figures:
    """Forty trials of gp-lda on demo, against a stock Tuner with OptunaSearch and Ray's MLflow callback."""
    from czsl.tracking.sync import QUIET

    def seconds(*words: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            started, environment = time.perf_counter(), os.environ | QUIET | {"RAY_USAGE_STATS_ENABLED": "0"}
            subprocess.run([*words, folder], capture_output=True, check=True, env=environment)
            return time.perf_counter() - started

    ours, stock = [*CZSL, "search", "--dataset=demo", "--method=gp-lda", "--out"], [sys.executable, "-m", STOCK]
    czsl, theirs = map(min, zip(*[(seconds(*ours), seconds(*stock)) for _ in range(2)], strict=True))
    return {"seconds, czsl": czsl, "seconds, the stock stack": theirs, "speed-up": theirs / czsl}


def listing() -> Figures:
    """Listing and reporting a sweep of 20 runs and one of 200, without the time that importing takes."""
    import czsl

    def seconds(values: int) -> list[float]:
        with tempfile.TemporaryDirectory() as out:
            vary = {"ridge": [0.01 * (1 + number) for number in range(values)]}
            czsl.sweep("demo", "gp-lda", vary=vary, seeds=2, classes=12, tasks=3, in_process=True, out=out)
            calls = lambda: czsl.load(out).runs, lambda: czsl.load(out).report(Path(out, "report"))
            return [fastest(call, 2) for call in calls]

    few, many = seconds(10), seconds(100)
    return {
        f"ten times the runs: time to {what}": after / before
        for what, before, after in zip(("list", "report"), few, many, strict=True)
    }


def copies() -> Figures:
    """What a search with four workers holds on AWA2's features beyond what it holds on the demo's."""
    dataset = generated("awa2")
    with tempfile.TemporaryDirectory() as folder:
        sizes = []
        for name in ("demo", str(write_xlsa(Path(folder, "large"), dataset))):
            _, _, trials, memory = _search(4, BUSY_SECONDS / 2, 4, name, _all_megabytes)
            end = min(trial.ended.timestamp() for trial in trials)
            sizes.append(median(size for at, size in memory if end - BUSY_SECONDS / 2 <= at <= end))
    return {"copies of the features on a node": (sizes[1] - sizes[0]) / (dataset.features.nbytes / 1e6)}


def _driver_megabytes(driver: Any) -> float:
    """With its helpers, the Tune driver and the MLflow sync."""
    return sum(process.memory_info().rss for process in (driver, *driver.children())) / 1e6


def _all_megabytes(driver: Any) -> float:
    """A shared page counts once, divided among the processes that map it."""
    return sum(process.memory_full_info().pss for process in (driver, *driver.children(recursive=True))) / 1e6


def _search(
    trials: int,
    seconds: float,
    cores: int,
    dataset: str = "demo",
    megabytes: Callable[[Any], float] = _driver_megabytes,
) -> tuple[float, float, list[Any], list[tuple[float, float]]]:
    """When it began and ended, its trials, and its memory over time."""
    import psutil

    from czsl.storage.study import stored_studies

    with tempfile.TemporaryDirectory() as folder:
        space, out = Path(folder, "space.yaml"), Path(folder, "runs")
        space.write_text(f"x: {{low: 0, high: 1}}\nseconds: {seconds}\n")
        flags = {"dataset": dataset, "method": "scripts.benchmarks.idle:Idle", "space": space, "out": out}
        words = [f"--{flag}={value}" for flag, value in {**flags, "trials": trials, "cpus": cores}.items()]
        began, memory = time.time(), []
        driver = psutil.Popen([*CZSL, "search", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):  # a process has just ended
                memory.append((time.time(), megabytes(driver)))
            time.sleep(0.2)
        if driver.returncode:
            raise RuntimeError(f"The search exited with {driver.returncode}")
        return began, time.time(), stored_studies(out)[0].journal.trials(), memory
