"""The path that every run takes: from a queue to a worker, and from the worker to the store.

A queue, such as a search, hands out jobs. For each job the executor first looks for a stored run with the same digest,
and gives that result to the queue if there is one. Otherwise the executor turns the job into a work order, which also
holds the device and the place for checkpoints. A worker sends a report after each task. The executor passes each report
on to the queue, and stores the final result. The subclasses `InProcess` and `OnRay` decide only where the workers run.
"""

import logging
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl.data import source as sources
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.execution.guards import CrashMarker
from czsl.execution.jobs import Job, Progress, Queue, Report, WorkOrder
from czsl.execution.resources import Resources
from czsl.execution.timings import Timings
from czsl.methods.loader.method import Method
from czsl.protocol.stream import Stream, build_stream
from czsl.spelling import as_flags
from czsl.storage.runs import Store, name_apart
from czsl.training.checkpoints import Checkpoints
from czsl.training.failure import Failure
from czsl.training.recipe import Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)


class Executor(AbstractContextManager, ABC):
    def __init__(self, resources: Resources, store: Store) -> None:
        self.resources = resources
        self.store = store
        self.progress: Progress = lambda done, total: None
        self.slots = 1  # how many runs fit at once
        self.gpu_names = ""
        self.timings = Timings()
        self.notes: list[str] = []  # what the reader of a table must know about the runs so far
        self._shares_done: dict[int, float] = {}  # by the `id` of a running order, the share of its tasks that is done
        self._logged_warnings: set[str] = set()
        self._retries: list[WorkOrder] = []
        self._device_is_logged = False
        self._reported_crashes: list[CrashMarker] = []
        self._tested: set[tuple[Method, Source]] = set()

    def run(self, queue: Queue) -> None:
        """Runs the queue's jobs, and returns when the queue has no job left."""
        with self.timings.watching():
            self._run(queue)

    @abstractmethod
    def _run(self, queue: Queue) -> None: ...

    def time_left(self) -> str:
        return self.timings.time_left(self.slots)

    def start(self) -> None:
        """Starts the workers' processes now, instead of when the first job needs them."""

    def __exit__(self, *exception: object) -> None:
        """Removes the markers of the crashes that were reported.

        The markers stay until the end, because another crash could cut this command off before it has finished.
        """
        for marker in self._reported_crashes:
            marker.clear()

    def _crash_of(self, order: WorkOrder) -> Failure | None:
        """Returns the failure of an order whose last attempt crashed the interpreter."""
        if not order.crash_marker:
            return None
        crash = order.crash_marker.earlier_crash()
        if crash:
            self._reported_crashes.append(order.crash_marker)
        return crash

    @property
    @abstractmethod
    def device(self) -> str:
        """`cpu` or `cuda`. The two devices round differently, so the device is part of a run's digest."""

    def _gpu_share(self) -> float:
        return self.resources.gpus_per_trial or 0

    def _next_work_order(self, queue: Queue) -> WorkOrder | None:
        """Returns the next order for a worker, if any can start now. Jobs whose run is stored finish on the way."""
        if self._retries:
            return self._retries.pop(0)
        while job := queue.next():
            recipe = replace(job.recipe, threads=job.recipe.threads or self.resources.threads)
            job = replace(job, recipe=recipe)
            run = self._run_name(job)
            queue.named(job, run)
            if job.stage == "test" and job.stores:
                self._count_tested_versions(recipe)
            stored = self.store.find(run, recipe) if job.reuses else None
            if stored:
                queue.finished(job, stored, reused=True)
                continue
            if job.stores and not job.reuses:
                self.store.output_path(run).unlink(missing_ok=True)
            self._log_device_once()
            self._show_progress(queue)
            return self._work_order(queue, job, run)
        return None

    def _run_name(self, job: Job) -> str:
        """Returns the name under which the job's run is stored, or will be stored."""
        run = self.store.name_of(job.recipe, job.stage, self.device)
        if not job.apart:
            return run
        if job.reuses and self.store.path(run).exists():
            return run
        return name_apart(run)

    def _log_device_once(self) -> None:
        if self._device_is_logged:
            return
        self._device_is_logged = True
        device = f"cuda ({self.gpu_names})" if self.device == "cuda" else "cpu"
        log.info("Device: %s.", device)

    def _work_order(self, queue: Queue, job: Job, run: str) -> WorkOrder:
        checkpoints = None
        if job.resumes and job.recipe.method.resumable:
            checkpoints = self._checkpoints(queue.folder_of(job))
        return WorkOrder(
            job=job,
            run=run,
            device=self.device,
            gpu_share=self._gpu_share(),
            checkpoints=checkpoints,
            checkpoint_every=self.resources.checkpoint_every,
            timeout=self.resources.trial_timeout,
            crash_marker=self._crash_marker(run) if queue.outlives_crashes else None,
        )

    def _crash_marker(self, run: str) -> CrashMarker:
        path = self.store.path(run).with_suffix(".running").resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        return CrashMarker(path)

    def _count_tested_versions(self, recipe: Recipe) -> None:
        """Warns an author who edits a method and tests it again. Doing so slowly tunes the method on test images."""
        method = recipe.method
        data = recipe.data
        if method.bundled or (method, data) in self._tested:
            return
        self._tested.add((method, data))
        count = self.store.versions.note_tested(method, str(data.fingerprint))
        if count > 1:
            note = (
                f"{count} versions of {method.label} have now been scored on the test images of {data.label}. Keeping "
                "the version that scores best there is tuning on test images. While you edit, give `--on val`."
            )
            self.notes.append(note)
            log.warning("%s", note)

    def _stream(self, job: Job) -> Stream:
        """Builds the only data that a worker gets, so that no test image can reach a trial."""
        dataset, _ = sources.load(job.recipe.data, warn=False)
        return build_stream(dataset, job.recipe.protocol, job.stage)

    def _handle_report(self, queue: Queue, order: WorkOrder, report: Report) -> bool:
        """Passes a worker's report on to the queue and the store. Returns whether the order has ended."""
        job = order.job
        if report.error:
            raise InputError(report.error)
        changed_files = self.store.versions.note(job.recipe.method, report.files)
        if changed_files:
            names = ", ".join(changed_files)
            message = f"{names} changed while {job.recipe.method.label} was running. Run the command again."
            report = replace(report, failure=Failure(message, "method", "a changed file"))
        if report.failure and report.failure.lacks_gpu_memory and 0 < order.gpu_share < 1:
            self._retry_with_larger_share(order)
            return True
        self._log_new_warnings(report)
        self._store_output(order, report)

        if report.failure:
            queue.failed(job, report.failure)
        elif report.finished and report.result:
            method = replace(job.recipe.method, files=report.files)
            recipe = replace(report.result.recipe, method=method)
            result = replace(report.result, recipe=recipe)
            try:
                self._store_result(order, result)
            finally:  # a disk that is too full for the result may still have room for the queue's record of the score
                queue.finished(job, result, reused=False)
        elif not queue.stops(job, report, self.slots):
            self._shares_done[id(order)] = report.tasks_done / job.recipe.protocol.task_count
            self._show_progress(queue)
            return False

        self._stop_tracking(order)
        if order.checkpoints:
            order.checkpoints.remove(order.run)
        self._show_progress(queue)
        return True

    def _log_new_warnings(self, report: Report) -> None:
        for warning in set(report.warnings) - self._logged_warnings:
            self._logged_warnings.add(warning)
            log.warning("%s", warning)

    def _store_output(self, order: WorkOrder, report: Report) -> None:
        text = report.output
        if report.failure:
            text += f"{as_flags(report.failure.message)}\n"
        if text and order.job.stores:
            self.store.note_output(order.run, text)

    def _store_result(self, order: WorkOrder, result: Result) -> None:
        job = order.job
        if not job.stores:
            return
        self.store.save(order.run, result)
        if not job.apart:
            self.store.versions.note_run(job.recipe.method, str(job.recipe.data.fingerprint), order.run)

    def _retry_with_larger_share(self, order: WorkOrder) -> None:
        """Runs a job again with at least twice the GPU share, up to a whole GPU. The queue counts no failure."""
        runs_per_gpu = max(1, int(1 / (2 * order.gpu_share)))
        larger = 1 / runs_per_gpu
        log.info("A run outgrew %.3g of a GPU, so it runs again with %.3g.", order.gpu_share, larger)
        self._retry(order, gpu_share=larger)

    def _retry(self, order: WorkOrder, **changes: Any) -> None:
        self._stop_tracking(order)
        job = replace(order.job, estimate_first=False)
        self._retries.append(replace(order, job=job, **changes))

    def _stop_tracking(self, order: WorkOrder) -> None:
        self._shares_done.pop(id(order), None)
        self.timings.ended(order.run)

    def _show_progress(self, queue: Queue) -> None:
        self.progress(queue.done + sum(self._shares_done.values()), queue.total)

    def _checkpoints(self, folder: Path) -> Checkpoints | None:
        if self.resources.checkpoints:
            return Checkpoints(self.resources.checkpoints)
        if self.resources.address:  # a cluster's nodes may not share this machine's folders
            return None
        return Checkpoints(str(folder.resolve() / "checkpoints"))


def stream_key(job: Job) -> tuple[object, ...]:
    """Returns a key that is equal for jobs that learn from the same stream."""
    return job.recipe.data.fingerprint, job.recipe.protocol.for_stage(job.stage), job.stage
