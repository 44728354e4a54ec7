"""What passes between an executor and its workers. A search, a confirmation and `train` are each a queue of jobs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from czsl.execution.guards import CrashMarker
from czsl.protocol.stream import Stage
from czsl.training.checkpoints import Checkpoints
from czsl.training.failure import Failure
from czsl.training.recipe import Recipe
from czsl.training.result import Result

Progress = Callable[[float, int], None]  # takes the runs done, in fractions, and their total


@dataclass(frozen=True)
class Job:
    key: Any  # by which its queue knows it
    recipe: Recipe
    stage: Stage
    estimate_first: bool = False
    report_scores: bool = False  # after every task
    reuses: bool = True  # a stored run
    resumes: bool = True  # from a checkpoint
    stores: bool = True  # its result. A replay is only compared with the stored one.
    apart: bool = False  # stores it under a name of its own, so that no search or comparison reuses it
    label: str = "The run"  # for messages
    group: str = ""  # runs of one group are expected to take about as long as each other


@dataclass(frozen=True)
class WorkOrder:
    """A job, with all that the executor has resolved for it."""

    job: Job
    run: str  # its digest
    device: str
    gpu_share: float
    checkpoints: Checkpoints | None
    checkpoint_every: float
    timeout: float = math.inf
    restarts: int = 0  # after its worker died
    crash_marker: CrashMarker | None = None


@dataclass(frozen=True)
class Report:
    """What a step did."""

    tasks_done: int = 0
    result: Result | None = None
    finished: bool = False
    failure: Failure | None = None
    error: str | None = None  # why its node can run no trial
    estimate: float | None = None
    warnings: tuple[str, ...] = ()
    output: str = ""  # what the method printed
    files: Mapping[str, str] = field(default_factory=dict)  # the record of those that it has read


class Queue(ABC):
    folder: Path  # where its checkpoints go
    done: int
    total: int
    outlives_crashes = True  # whether a run that once killed the interpreter is failed, and not tried again

    @abstractmethod
    def next(self) -> Job | None:
        """Returns the next job, or None if none can start now. If none is running either, the queue has ended."""

    @abstractmethod
    def finished(self, job: Job, result: Result, reused: bool) -> None: ...

    @abstractmethod
    def failed(self, job: Job, failure: Failure) -> None: ...

    def folder_of(self, job: Job) -> Path:
        return self.folder

    def named(self, job: Job, run: str) -> None:  # noqa: B027
        """Hears of a job's digest, before anything else."""

    def stops(self, job: Job, report: Report, slots: int) -> bool:
        """Hears of every step but a job's last, and may end the job there."""
        return False
