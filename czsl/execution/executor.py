"""The one path of every run: from a queue to a worker, unless it is stored, and from there to the store."""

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
from czsl.storage.runs import Store, name_apart
from czsl.training.checkpoints import Checkpoints
from czsl.training.failure import Failure
from czsl.training.recipe import Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)


class Executor(AbstractContextManager, ABC):
    def __init__(self, resources: Resources, store: Store) -> None:
        self.resources, self.store = resources, store
        self.progress: Progress = lambda done, total: None
        self.slots, self.gpu_names, self.timings = 1, "", Timings()
        self._shares_done: dict[int, float] = {}  # of each running order
        self._warned: set[str] = set()
        self._retries: list[WorkOrder] = []
        self._announced = False
        self._crashes: list[CrashMarker] = []
        self._tested: set[tuple[Method, Source]] = set()
        self.notes: list[str] = []  # what the reader of a table must know about the runs so far

    def run(self, queue: Queue) -> None:
        """Returns when the queue has ended."""
        with self.timings.watching():
            self._run(queue)

    @abstractmethod
    def _run(self, queue: Queue) -> None: ...

    def time_left(self) -> str:
        return self.timings.time_left(self.slots)

    def start(self) -> None:
        """Gets ready ahead of the first job."""

    def __exit__(self, *exception: object) -> None:
        """Forgets the crashes that were reported. Until now, a further crash could have cut this command off."""
        for marker in self._crashes:
            marker.clear()

    def _crash_of(self, order: WorkOrder) -> Failure | None:
        """Returns the failure of an order whose last attempt crashed the interpreter."""
        crash = order.crash_marker.earlier_crash() if order.crash_marker else None
        if crash and order.crash_marker:
            self._crashes.append(order.crash_marker)
        return crash

    @property
    @abstractmethod
    def device(self) -> str:
        """`cpu` or `cuda`. Each rounds differently, so the device is part of a run's digest."""

    def _gpu_share(self) -> float:
        return self.resources.gpus_per_trial or 0

    def _next_work_order(self, queue: Queue) -> WorkOrder | None:
        if self._retries:
            return self._retries.pop(0)
        while job := queue.next():
            recipe = replace(job.recipe, threads=job.recipe.threads or self.resources.threads)
            job, run = replace(job, recipe=recipe), self.store.name_of(recipe, job.stage, self.device)
            if job.apart and not (job.reuses and self.store.path(run).exists()):
                run = name_apart(run)
            queue.named(job, run)
            if job.stage == "test" and job.stores:
                self._count_tested_versions(recipe)
            if job.reuses and (stored := self.store.find(run, recipe)):
                queue.finished(job, stored, reused=True)
                continue
            if job.stores and not job.reuses:
                self.store.output_path(run).unlink(missing_ok=True)
            if not self._announced:
                self._announced = True
                log.info("Device: %s.", f"cuda ({self.gpu_names})" if self.device == "cuda" else "cpu")
            self._show(queue)
            checkpoints = self._checkpoints(queue.folder_of(job)) if job.resumes and recipe.method.resumable else None
            times = self.resources.checkpoint_every, self.resources.trial_timeout
            order = WorkOrder(job, run, self.device, self._gpu_share(), checkpoints, *times)
            return replace(order, crash_marker=self._crash_marker(run) if queue.outlives_crashes else None)
        return None

    def _crash_marker(self, run: str) -> CrashMarker:
        path = self.store.path(run).with_suffix(".running").resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        return CrashMarker(path)

    def _count_tested_versions(self, recipe: Recipe) -> None:
        """Warns an author who edits a method and scores it on test images again, which slowly tunes it on them."""
        method, data = recipe.method, recipe.data
        if method.bundled or (method, data) in self._tested:
            return
        self._tested.add((method, data))
        count = self.store.versions.note_tested(method, str(data.fingerprint))
        if count > 1:
            note = (
                f"{count} versions of {method.label} have now been scored on the test images of {data.label}. Keeping "
                "the version that scores best there is tuning on test images. While you edit, give --on val."
            )
            self.notes.append(note)
            log.warning("%s", note)

    def _stream(self, job: Job) -> Stream:
        """Builds the only data that a worker gets, so that no test image can reach a trial."""
        dataset, _ = sources.load(job.recipe.data, warn=False)
        return build_stream(dataset, job.recipe.protocol, job.stage)

    def _hear(self, queue: Queue, order: WorkOrder, report: Report) -> bool:
        """Whether the order has ended."""
        job = order.job
        if report.error:
            raise InputError(report.error)
        if changed := self.store.versions.note(job.recipe.method, report.files):
            cause = f"{', '.join(changed)} changed while {job.recipe.method.label} was running. Run the command again."
            report = replace(report, failure=Failure(cause, "method", "a changed file"))
        if report.failure and report.failure.lacks_gpu_memory and 0 < order.gpu_share < 1:
            self._retry_with_more(order)
            return True
        for warning in set(report.warnings) - self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)
        text = report.output + (f"{report.failure.message}\n" if report.failure else "")
        if text and job.stores:
            self.store.note_output(order.run, text)
        if report.failure:
            queue.failed(job, report.failure)
        elif report.finished and report.result:
            method = replace(job.recipe.method, files=report.files)
            result = replace(report.result, recipe=replace(report.result.recipe, method=method))
            try:
                self._store(order, result)
            finally:  # a full disk may still have room for the score
                queue.finished(job, result, reused=False)
        elif not queue.stops(job, report, self.slots):
            self._shares_done[id(order)] = report.tasks_done / job.recipe.protocol.task_count
            self._show(queue)
            return False
        self._forget(order)
        if order.checkpoints:
            order.checkpoints.remove(order.run)
        self._show(queue)
        return True

    def _store(self, order: WorkOrder, result: Result) -> None:
        job = order.job
        if job.stores:
            self.store.save(order.run, result)
        if job.stores and not job.apart:
            self.store.versions.note_run(job.recipe.method, str(job.recipe.data.fingerprint), order.run)

    def _retry_with_more(self, order: WorkOrder) -> None:
        """Runs a job again with a larger GPU share. Its queue is not told, so it does not count as a failure."""
        larger = 1 / max(1, int(1 / (2 * order.gpu_share)))
        log.info("A run outgrew %.3g of a GPU, so it runs again with %.3g.", order.gpu_share, larger)
        self._retry(order, gpu_share=larger)

    def _retry(self, order: WorkOrder, **changes: Any) -> None:
        self._forget(order)
        self._retries.append(replace(order, job=replace(order.job, estimate_first=False), **changes))

    def _forget(self, order: WorkOrder) -> None:
        self._shares_done.pop(id(order), None)
        self.timings.ended(order.run)

    def _show(self, queue: Queue) -> None:
        self.progress(queue.done + sum(self._shares_done.values()), queue.total)

    def _checkpoints(self, folder: Path) -> Checkpoints | None:
        if self.resources.checkpoints:
            return Checkpoints(self.resources.checkpoints)
        return None if self.resources.address else Checkpoints(str(folder.resolve() / "checkpoints"))


def stream_key(job: Job) -> tuple[object, ...]:
    return job.recipe.data.fingerprint, job.recipe.protocol.for_stage(job.stage), job.stage
