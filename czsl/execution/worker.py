"""Carrying out orders, a task a step. It is the same in this process and on a Ray node."""

import bdb
import contextlib
import gc
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from czsl.execution.guards import TimedOut, timed_out, until
from czsl.execution.jobs import Report, WorkOrder
from czsl.execution.recording import Recorder
from czsl.methods.loader.generators import ONE_AT_A_TIME
from czsl.protocol.stream import Stream
from czsl.training.estimate import estimate_seconds
from czsl.training.failure import Failure
from czsl.training.folds import new_run
from czsl.training.loop import TrainingLoop
from czsl.training.low_scores import warnings
from czsl.training.model import STATE_ADVICE


class Worker:
    def __init__(self, on_start: Callable[[TrainingLoop], None] = lambda run: None) -> None:
        self.on_start, self.recorder = on_start, Recorder()
        self.run: TrainingLoop | None = None
        self._shared: dict[Any, Any] = {}
        self._shared_by: object = None

    def begin(self, order: WorkOrder, stream: Stream) -> None:
        recipe = order.job.recipe
        self.order, self.stream, self.run = order, stream, None
        self.device = torch.device(order.device)
        self._estimating, self._saved_at = order.job.estimate_first, time.monotonic()
        self._keeps_state, self.deadline = order.checkpoints is not None, time.monotonic() + order.timeout
        protocol = recipe.protocol.for_stage(stream.stage)
        sharers = recipe.method, recipe.data, protocol, recipe.threads, recipe.folds, stream.stage
        if self._shared_by != sharers:
            self._shared, self._shared_by = {}, sharers
        if self.device.type == "cuda":
            gc.collect()
            torch.cuda.empty_cache()

    def step(self) -> Report:
        """Learns one task. A failure is reported, not raised, so that the worker lives to take the next order."""
        self._warnings: list[str] = []
        marker = self.order.crash_marker
        with ONE_AT_A_TIME, self.recorder.recording(), marker.set() if marker else contextlib.nullcontext():
            try:
                with until(self.deadline):
                    report = self._estimate() if self._estimating else self._next_task()
            except TimedOut as error:
                report = Report(failure=timed_out(self.order.timeout, error))
            except bdb.BdbQuit as error:
                raise KeyboardInterrupt from error
            except (Exception, SystemExit) as error:
                report = Report(failure=Failure.of(error))
        files = self.order.job.recipe.method.with_files_so_far().files
        return replace(report, warnings=tuple(self._warnings), output=self.recorder.take(), files=files)

    def _estimate(self) -> Report:
        self._estimating, estimate = False, None
        with contextlib.suppress(Exception, SystemExit):  # the run itself will report what is wrong
            estimate = estimate_seconds(self.order.job.recipe, self.stream, self.device)
        self.recorder.take()  # it is not the run's
        return Report(estimate=estimate and estimate * self.order.job.recipe.folds)

    def _next_task(self) -> Report:
        if self.run is None:
            self.run = self._resumed() or self._new_run()
            self.on_start(self.run)
        run = self.run
        run.step()
        if not run.finished:
            self._checkpoint(run)
        result = run.result() if run.finished or self.order.job.report_scores else None
        self._warnings += [*run.log.warnings, *(warnings(result) if result and run.finished else ())]
        return Report(run.evaluation.tasks_done, result, run.finished)

    def _new_run(self) -> TrainingLoop:
        return new_run(self.order.job.recipe, self.stream, self.device, self._shared)

    def _resumed(self) -> TrainingLoop | None:
        """Resumes from the latest valid checkpoint. An earlier one gives the same result, and only takes longer."""
        if not (checkpoints := self.order.checkpoints):
            return None
        for state in checkpoints.states(self.order.run):
            cause = "it is damaged"
            if state:
                run = self._new_run()
                try:
                    run.restore(state)
                    return run
                except Exception as error:  # it may run the user's own load_state_dict
                    cause = f"{type(error).__name__}: {error}"
            self._warnings.append(f"A checkpoint cannot be used ({cause}), so its run goes on from an earlier point.")
        return None

    def _checkpoint(self, run: TrainingLoop) -> None:
        checkpoints, method = self.order.checkpoints, run.recipe.method
        due = time.monotonic() - self._saved_at >= self.order.checkpoint_every
        trying_out = run.evaluation.tasks_done == 1 and not method.bundled  # so that a gap is named before it matters
        if not (checkpoints and self._keeps_state and (due or trying_out)):
            return
        try:
            if (kept := run.snapshot()).lost:
                self._keeps_state = False
                self._warnings.append(
                    f"A checkpoint of {method.label} cannot keep {'; '.join(kept.lost)}. So a run that is cut off "
                    f"starts again from its first task. {STATE_ADVICE}"
                )
            elif due:
                checkpoints.save(self.order.run, kept.state)
                self._saved_at = time.monotonic()
        except Exception as error:  # from the disk, or from the user's own state_dict
            self._warnings.append(f"A checkpoint could not be written, and the run goes on without it: {error}")
            self._saved_at = time.monotonic()
