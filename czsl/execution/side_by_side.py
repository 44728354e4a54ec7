"""Several queues as one, so that many short searches fill a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from czsl.execution.jobs import Job, Queue, Report
from czsl.training.failure import Failure
from czsl.training.result import Result

Q = TypeVar("Q", bound=Queue)


class SideBySide(Queue, Generic[Q]):
    """The next job comes from the queue of the lowest `priority`, and then of the fewest running."""

    def __init__(self, queues: Sequence[Q], priority: Callable[[Q], int]) -> None:
        self.queues, self.running, self.priority = queues, [0] * len(queues), priority
        self.done, self.total = sum(queue.done for queue in queues), sum(queue.total for queue in queues)

    def next(self) -> Job | None:
        ranks = [(self.priority(queue), running) for queue, running in zip(self.queues, self.running, strict=True)]
        for number in sorted(range(len(ranks)), key=ranks.__getitem__):
            if job := self.queues[number].next():
                self.running[number] += 1
                return replace(job, key=(number, job.key))
        return None

    def folder_of(self, job: Job) -> Path:
        queue, own = self._owner(job)
        return queue.folder_of(own)

    def named(self, job: Job, run: str) -> None:
        queue, own = self._owner(job)
        queue.named(own, run)

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        queue, own = self._owner(job)
        if stopped := queue.stops(own, report, slots):
            self._ended(job)
        return stopped

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        queue, own = self._owner(job)
        queue.finished(own, result, reused)
        self._ended(job)

    def failed(self, job: Job, failure: Failure) -> None:
        queue, own = self._owner(job)
        queue.failed(own, failure)
        self._ended(job)

    def _owner(self, job: Job) -> tuple[Queue, Job]:
        return self.queues[job.key[0]], replace(job, key=job.key[1])

    def _ended(self, job: Job) -> None:
        self.running[job.key[0]] -= 1
        self.done = sum(queue.done for queue in self.queues)
