"""One run at a time, in this process, where `print` and `breakpoint()` work."""

import logging
import math
import threading
from dataclasses import replace

from czsl.errors import CzslError, InputError
from czsl.execution.executor import Executor, stream_key
from czsl.execution.gpus import Gpus, select
from czsl.execution.jobs import Job, Queue, Report
from czsl.execution.resources import Resources
from czsl.execution.worker import Worker
from czsl.protocol.stream import Stream
from czsl.storage.runs import Store

log = logging.getLogger(__name__)


class InProcess(Executor):
    def __init__(self, resources: Resources, store: Store) -> None:
        if resources.gpus_per_trial not in (None, 0, 1):
            raise InputError("--in-process runs one trial at a time, with the whole GPU. Leave out --gpus-per-trial.")
        if resources.trial_timeout < math.inf and threading.current_thread() is not threading.main_thread():
            raise InputError("With --in-process, --trial-timeout works only in the main thread. Leave one of them out.")
        gpus = Gpus.here().chosen(resources.insists_on_gpus) if resources.may_use_gpus else None
        if gpus and not gpus.usable:
            if resources.device == "cuda" or resources.gpus or resources.gpus_per_trial:
                raise InputError(gpus.error("This machine"))
            if gpus.listed:
                log.warning("%s", gpus.error("This machine"))
        on_gpu = bool(gpus and gpus.usable)
        if gpus and on_gpu:
            select(gpus)
        node = {**resources.local_node(), "GPU": int(on_gpu)}
        super().__init__(replace(resources.resolved([node]), gpus_per_trial=int(on_gpu)), store)
        self.gpu_names = gpus.names if gpus else ""
        self.worker = Worker()
        self._streams: dict[object, Stream] = {}

    @property
    def device(self) -> str:
        return "cuda" if self.resources.gpus_per_trial else "cpu"

    def _run(self, queue: Queue) -> None:
        while order := self._next_work_order(queue):
            if crash := self._crash_of(order):
                self._hear(queue, order, Report(failure=crash))
                continue
            self.worker.begin(order, self.stream(order.job))
            self.timings.began(order.run, order.job)
            while not self._hear(queue, order, report := self.worker.step()):
                pass
            if report.failure and report.failure.ruins_worker:
                raise CzslError(
                    "That failure has ruined this process's CUDA context, so every further run would fail. Run the "
                    "command again to go on, in a new process. Without --in-process, workers are replaced."
                )

    def release(self) -> None:
        """Lets go of the data and the last run."""
        self.worker, self._streams = Worker(), {}

    def stream(self, job: Job) -> Stream:
        if (key := stream_key(job)) not in self._streams:
            self._streams.clear()
            self._streams[key] = self._stream(job)
        return self._streams[key]
