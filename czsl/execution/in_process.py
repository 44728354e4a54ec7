"""The executor that does one run at a time in this process, where `print` and `breakpoint()` work."""

import math
import threading
from dataclasses import replace

from czsl.errors import CzslError, InputError
from czsl.execution.executor import Executor, stream_key
from czsl.execution.jobs import Job, Queue, Report
from czsl.execution.machines import choose_gpu
from czsl.execution.resources import Resources
from czsl.execution.worker import Worker
from czsl.protocol.stream import Stream
from czsl.storage.runs import Store


class InProcess(Executor):
    def __init__(self, resources: Resources, store: Store) -> None:
        if resources.gpus_per_trial not in (None, 0, 1):
            raise InputError(
                "`--in-process` runs one trial at a time, with the whole GPU. Leave out `--gpus-per-trial`."
            )
        if resources.trial_timeout < math.inf and threading.current_thread() is not threading.main_thread():
            raise InputError(
                "With `--in-process`, `--trial-timeout` works only in the main thread. Leave one of them out."
            )
        gpus = choose_gpu(resources) if resources.may_use_gpus else None
        gpu_count = 1 if gpus and gpus.usable else 0
        node = {**resources.local_node(), "GPU": gpu_count}
        resolved = replace(resources.resolved([node]), gpus_per_trial=gpu_count)
        super().__init__(resolved, store)
        self.gpu_names = gpus.names if gpus else ""
        self.worker = Worker()
        self._streams: dict[object, Stream] = {}

    @property
    def device(self) -> str:
        return "cuda" if self.resources.gpus_per_trial else "cpu"

    def _run(self, queue: Queue) -> None:
        while order := self._next_work_order(queue):
            crash = self._crash_of(order)
            if crash:
                self._handle_report(queue, order, Report(failure=crash))
                continue
            self.worker.begin(order, self.stream(order.job))
            self.timings.began(order.run, order.job)
            ended = False
            while not ended:
                report = self.worker.step()
                ended = self._handle_report(queue, order, report)
            if report.failure and report.failure.ruins_worker:
                raise CzslError(
                    "The last failure has ruined this process's CUDA context, so every further run would fail. Run "
                    "the command again to continue in a new process. Without `--in-process`, czsl replaces such a "
                    "process by itself."
                )

    def release(self) -> None:
        """Frees the memory of the data and of the last run."""
        self.worker = Worker()
        self._streams = {}

    def stream(self, job: Job) -> Stream:
        """Returns the job's stream. Only the latest stream is kept in memory."""
        key = stream_key(job)
        if key not in self._streams:
            self._streams.clear()
            self._streams[key] = self._stream(job)
        return self._streams[key]
