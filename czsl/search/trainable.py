"""What runs on a worker: one run through the entire task sequence, a task a step."""

import contextlib
import gc
import os
import time
import traceback
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray import tune

from czsl.errors import CzslError
from czsl.hashing import digest
from czsl.protocol.stream import Stream
from czsl.recipe import Recipe
from czsl.run import Run
from czsl.search.checkpoints import Checkpoints
from czsl.search.estimate import estimate_seconds
from czsl.search.jobs import Job, Report


@dataclass(frozen=True)
class Workplace:
    """What the jobs of one tuner have in common."""

    stream: Any  # a reference into the object store, where a node's trials share one copy
    stage: str
    gpu_share: float
    threads: int
    checkpoints: Checkpoints | None
    checkpoint_every: float
    home: str | None

    def checkpoint_name(self, job: Job) -> str:
        return digest([{**job.recipe, "data": job.recipe["data"]["fingerprint"]}, self.stage, self.threads])


class TaskSequence(tune.Trainable):
    def setup(self, config: dict[str, Any], workplace: Workplace) -> None:  # type: ignore[override]
        self.workplace = workplace
        if workplace.home:
            os.environ["HOME"] = workplace.home
        self.stream: Stream = ray.get(workplace.stream)
        self.shared: dict[Any, Any] = {}
        # A logical GPU on a machine without one is only bookkeeping.
        self.device = torch.device("cuda" if workplace.gpu_share and torch.cuda.is_available() else "cpu")
        if self.device.type == "cuda":
            torch.cuda.set_per_process_memory_fraction(float(workplace.gpu_share))
        torch.set_num_threads(workplace.threads)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.job: Job = new_config["job"]
        self.run: Run | None = None
        self.estimating, self.saved_at = self.job.estimate_first, time.monotonic()
        if self.device.type == "cuda":
            gc.collect()
            torch.cuda.empty_cache()
        return True

    def step(self) -> dict[str, Any]:
        """A failure is reported, not raised: Tune would discard the actor, and a new one takes seconds to start."""
        try:
            report = self._estimate() if self.estimating else self._next_task()
        except torch.OutOfMemoryError:
            report = Report(
                error=f"Out of GPU memory within a share of {self.workplace.gpu_share:g}. "
                "Raise --gpus-per-trial, or lower the widths or the batch size."
            )
        except CzslError as error:
            report = Report(error=str(error))
        except Exception as error:
            report = Report(error=f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        return {"report": report}

    def _recipe(self) -> Recipe:
        return Recipe.from_dict({**self.job.recipe, "threads": self.workplace.threads})

    def _estimate(self) -> Report:
        self.estimating = False
        with contextlib.suppress(Exception):  # the run itself will report what is wrong
            return Report(estimate=estimate_seconds(self._recipe(), self.stream, self.device))
        return Report()

    def _next_task(self) -> Report:
        checkpoints, name = self.workplace.checkpoints, self.workplace.checkpoint_name(self.job)
        if self.run is None:
            self.run = Run(self._recipe(), self.stream, self.device, self.shared)
            if checkpoints and (state := checkpoints.load(name, self.device)):
                self.run.load_state_dict(state)
        run, warning = self.run, None
        run.step()
        tasks_done = run.evaluation.tasks_done
        if run.finished:
            result = run.result()
            evaluation = result.evaluation.arrays() if self.job.keep_evaluation else None
            return Report(tasks_done, None, result.summary(), True, result.accuracy(), evaluation)
        if checkpoints and time.monotonic() - self.saved_at >= self.workplace.checkpoint_every:
            try:
                checkpoints.save(name, run.state_dict())
            except (OSError, RuntimeError) as error:
                warning = f"A checkpoint could not be written, and the trial goes on without it: {error}"
            self.saved_at = time.monotonic()
        return Report(tasks_done, summary=run.result().summary() if self.job.report_scores else None, warning=warning)
