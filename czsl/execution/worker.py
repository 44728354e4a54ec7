"""Carries out work orders, one task in each step. The same worker runs in the user's process and on a Ray node.

`begin` takes an order, and each call of `step` then returns a report. If the job asks for an estimate of its time, the
first step makes only that estimate. The first step that learns resumes from a checkpoint if there is one. What the
method prints is recorded and goes into the report, so that the executor can store the output beside the run.
"""

import bdb
import contextlib
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from czsl.execution.guards import TimedOut, timed_out, until
from czsl.execution.jobs import Report, WorkOrder
from czsl.methods.loader.generators import ONE_AT_A_TIME
from czsl.protocol.stream import Stream
from czsl.training.estimate import estimate_seconds
from czsl.training.failure import Failure
from czsl.training.folds import new_run
from czsl.training.loop import TrainingLoop
from czsl.training.low_scores import warnings
from czsl.training.model import STATE_ADVICE

KEPT_CHARACTERS = 32_000  # a long output of one task is cut to this many at its start, and about as many at its end


class Worker:
    def __init__(self, on_start: Callable[[TrainingLoop], None] = lambda run: None) -> None:
        self.on_start = on_start
        self.recorder = Recorder()
        self.run: TrainingLoop | None = None
        # Consecutive runs with the same key share results that do not depend on their hyperparameters.
        self._shared: dict[Any, Any] = {}
        self._shared_key: object = None

    def begin(self, order: WorkOrder, stream: Stream) -> None:
        recipe = order.job.recipe
        self.order = order
        self.stream = stream
        self.run = None
        self.device = torch.device(order.device)
        self._estimating = order.job.estimate_first
        self._saved_at = time.monotonic()
        self._can_checkpoint = order.checkpoints is not None
        self.deadline = time.monotonic() + order.timeout
        protocol = recipe.protocol.for_stage(stream.stage)
        shared_key = (recipe.method, recipe.data, protocol, recipe.threads, recipe.folds, stream.stage)
        if self._shared_key != shared_key:
            self._shared = {}
            self._shared_key = shared_key
        if self.device.type == "cuda":
            gc.collect()
            torch.cuda.empty_cache()

    def step(self) -> Report:
        """Learns one task. A failure is reported, not raised, so that the worker lives to take the next order."""
        self._warnings: list[str] = []
        marker = self.order.crash_marker
        marking_crashes = marker.set() if marker else contextlib.nullcontext()
        with ONE_AT_A_TIME, self.recorder.recording(), marking_crashes:
            try:
                with until(self.deadline):
                    report = self._estimate() if self._estimating else self._next_task()
            except TimedOut as error:
                report = Report(failure=timed_out(self.order.timeout, error))
            except bdb.BdbQuit as error:  # the user has quit the debugger
                raise KeyboardInterrupt from error
            except (Exception, SystemExit) as error:
                report = Report(failure=Failure.of(error))
        files = self.order.job.recipe.method.with_files_so_far().files
        return replace(report, warnings=tuple(self._warnings), output=self.recorder.take(), files=files)

    def _estimate(self) -> Report:
        self._estimating = False
        estimate = None
        with contextlib.suppress(Exception, SystemExit):  # the run itself will report what is wrong
            estimate = estimate_seconds(self.order.job.recipe, self.stream, self.device)
        self.recorder.take()  # discards what the estimate printed, which is no output of the run
        if estimate:
            estimate *= self.order.job.recipe.folds
        return Report(estimate=estimate)

    def _next_task(self) -> Report:
        if self.run is None:
            self.run = self._resumed() or self._new_run()
            self.on_start(self.run)
        run = self.run
        run.step()
        if not run.finished:
            self._checkpoint(run)
        result = run.result() if run.finished or self.order.job.report_scores else None
        self._warnings.extend(run.log.warnings)
        if result and run.finished:
            self._warnings.extend(warnings(result))
        return Report(tasks_done=run.evaluation.tasks_done, result=result, finished=run.finished)

    def _new_run(self) -> TrainingLoop:
        return new_run(self.order.job.recipe, self.stream, self.device, self._shared)

    def _resumed(self) -> TrainingLoop | None:
        """Resumes from the latest valid checkpoint. An earlier checkpoint gives the same result, only later."""
        checkpoints = self.order.checkpoints
        if not checkpoints:
            return None
        for state in checkpoints.states(self.order.run, self.device):
            cause = "it is damaged"
            if state:
                run = self._new_run()
                try:
                    run.restore(state)
                    return run
                except Exception as error:  # restoring may call the user's own load_state_dict
                    cause = f"{type(error).__name__}: {error}"
            self._warnings.append(f"A checkpoint cannot be used ({cause}), so its run goes on from an earlier point.")
        return None

    def _checkpoint(self, run: TrainingLoop) -> None:
        """Saves a checkpoint if one is due."""
        checkpoints = self.order.checkpoints
        if not checkpoints or not self._can_checkpoint:
            return
        method = run.recipe.method
        is_due = time.monotonic() - self._saved_at >= self.order.checkpoint_every
        # A user's method gets a snapshot after its first task, to warn early about state that would be lost.
        is_early_check = run.evaluation.tasks_done == 1 and not method.bundled
        if not is_due and not is_early_check:
            return
        try:
            snapshot = run.snapshot()
            if snapshot.lost:
                self._can_checkpoint = False
                lost = "; ".join(snapshot.lost)
                self._warnings.append(
                    f"A checkpoint of {method.label} cannot keep {lost}. So a run that is cut off starts again from "
                    f"its first task. {STATE_ADVICE}"
                )
            elif is_due:
                checkpoints.save(self.order.run, snapshot.state)
                self._saved_at = time.monotonic()
        except Exception as error:  # from the disk, or from the user's own state_dict
            self._warnings.append(f"A checkpoint could not be written, and the run goes on without it: {error}")
            self._saved_at = time.monotonic()


class Recorder:
    """Keeps a copy of what a method prints. The text still reaches the terminal."""

    def __init__(self) -> None:
        self._thread: int | None = None  # the thread whose output is being recorded
        self._head = ""
        self._tail = ""
        self._dropped = 0  # the number of characters that were left out between the head and the tail

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        self._thread = threading.get_ident()
        stdout = _RecordedStream(sys.stdout, self)
        stderr = _RecordedStream(sys.stderr, self)
        try:
            with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
                yield
        finally:
            self._thread = None

    def note(self, text: str) -> None:
        if threading.get_ident() != self._thread:
            return
        room = KEPT_CHARACTERS - len(self._head)
        self._head += text[:room]
        self._tail += text[room:]
        if len(self._tail) > 2 * KEPT_CHARACTERS:
            self._dropped += len(self._tail) - KEPT_CHARACTERS
            self._tail = self._tail[-KEPT_CHARACTERS:]

    def take(self) -> str:
        """Returns the text that was recorded since the last call."""
        gap = f"\n[{self._dropped:,} characters left out]\n" if self._dropped else ""
        text = self._head + gap + self._tail
        self._head = ""
        self._tail = ""
        self._dropped = 0
        return text


class _RecordedStream:
    def __init__(self, stream: Any, recorder: Recorder) -> None:
        self._stream = stream
        self._recorder = recorder

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._recorder.note(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)  # for example, a debugger asks for the terminal behind the stream
