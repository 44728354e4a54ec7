"""What passes between the driver and the workers. A search and a confirmation are each a queue of jobs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Progress = Callable[[float, int], None]  # takes the runs done, in fractions, and their total


@dataclass(frozen=True)
class Job:
    key: Any
    recipe: dict[str, Any]
    estimate_first: bool = False
    report_scores: bool = False  # after every task
    keep_evaluation: bool = False


@dataclass(frozen=True)
class Report:
    """What a step did."""

    tasks_done: int = 0
    estimate: float | None = None
    summary: dict[str, Any] | None = None
    finished: bool = False
    accuracy: list[list[float | None]] | None = None
    evaluation: dict[str, Any] | None = None
    error: str | None = None
    warning: str | None = None


class Queue(ABC):
    done: int
    total: int

    @abstractmethod
    def next(self) -> Job | None:
        """None once there is no more to start."""

    @abstractmethod
    def finished(self, job: Job, report: Report) -> None: ...

    @abstractmethod
    def failed(self, job: Job, error: str) -> None: ...

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        """Hears of every step but a job's last, and may end the job there."""
        return False
