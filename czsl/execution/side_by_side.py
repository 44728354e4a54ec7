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
    """The next job comes from the queue with the lowest `priority`. Among equals, the fewest running jobs decide.

    A job's key here is a pair: the number of its queue, and its key in that queue.
    """

    def __init__(self, queues: Sequence[Q], priority: Callable[[Q], int]) -> None:
        self.queues = queues
        self.priority = priority
        self.running = [0] * len(queues)
        self.done = sum(queue.done for queue in queues)
        self.total = sum(queue.total for queue in queues)

    def next(self) -> Job | None:
        def rank(number: int) -> tuple[int, int]:
            return self.priority(self.queues[number]), self.running[number]

        for number in sorted(range(len(self.queues)), key=rank):
            if job := self.queues[number].next():
                self.running[number] += 1
                return replace(job, key=(number, job.key))
        return None

    def folder_of(self, job: Job) -> Path:
        queue, own_job = self._owner(job)
        return queue.folder_of(own_job)

    def named(self, job: Job, run: str) -> None:
        queue, own_job = self._owner(job)
        queue.named(own_job, run)

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        queue, own_job = self._owner(job)
        stopped = queue.stops(own_job, report, slots)
        if stopped:
            self._ended(job)
        return stopped

    def finished(self, job: Job, result: Result, reused: bool) -> None:
        queue, own_job = self._owner(job)
        queue.finished(own_job, result, reused)
        self._ended(job)

    def failed(self, job: Job, failure: Failure) -> None:
        queue, own_job = self._owner(job)
        queue.failed(own_job, failure)
        self._ended(job)

    def _owner(self, job: Job) -> tuple[Queue, Job]:
        number, own_key = job.key
        return self.queues[number], replace(job, key=own_key)

    def _ended(self, job: Job) -> None:
        number, _ = job.key
        self.running[number] -= 1
        self.done = sum(queue.done for queue in self.queues)
