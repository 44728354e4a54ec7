"""The commands, as a user runs them, with MLflow tracking."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from scripts.benchmarks.machine import Figures, fastest

CZSL = [sys.executable, "-m", "czsl"]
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
    first_step = min(trial.ended.timestamp() - trial.result["seconds"] for trial in trials)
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


def _search(trials: int, seconds: float, cores: int) -> tuple[float, float, list[Any], list[tuple[float, float]]]:
    """When it began and ended, its trials, and the driver's memory over time."""
    import psutil

    from czsl.search.study import Study, study_folders

    with tempfile.TemporaryDirectory() as folder:
        space, out = Path(folder, "space.yaml"), Path(folder, "runs")
        space.write_text(f"x: {{low: 0, high: 1}}\nseconds: {seconds}\n")
        flags = {"dataset": "demo", "method": "scripts.benchmarks.idle:Idle", "space": space, "out": out}
        words = [f"--{flag}={value}" for flag, value in {**flags, "trials": trials, "cpus": cores}.items()]
        began, memory = time.time(), []
        driver = psutil.Popen([*CZSL, "search", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while driver.poll() is None:
            memory.append((time.time(), driver.memory_info().rss / 1e6))
            time.sleep(0.2)
        if driver.returncode:
            raise RuntimeError(f"The search exited with {driver.returncode}")
        return began, time.time(), Study(study_folders(out)[0]).journal.trials(), memory
