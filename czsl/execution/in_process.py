"""One run at a time, in this process, where `print` and `breakpoint()` work."""

from dataclasses import replace

import torch

from czsl.errors import InputError
from czsl.execution.executor import Executor, stream_key
from czsl.execution.jobs import Job, Queue
from czsl.execution.resources import Resources
from czsl.execution.worker import Worker
from czsl.protocol.stream import Stream
from czsl.studies.store import Store


class InProcess(Executor):
    def __init__(self, resources: Resources, store: Store) -> None:
        if resources.gpus_per_trial not in (None, 0, 1):
            raise InputError("--in-process runs one trial at a time, with the whole GPU. Leave out --gpus-per-trial.")
        if (resources.device == "cuda" or resources.gpus or resources.gpus_per_trial) and not torch.cuda.is_available():
            raise InputError("A GPU was asked for, and torch finds none that it can use. Give --device cpu.")
        settled = resources.settled([resources.local_node()])
        on_gpu = bool(settled.gpus_per_trial) and torch.cuda.is_available()
        super().__init__(replace(settled, gpus_per_trial=int(on_gpu)), store)
        self.worker = Worker()
        self._streams: dict[object, Stream] = {}

    def run(self, queue: Queue) -> None:
        while order := self._next_order(queue):
            self.worker.begin(order, self.stream(order.job))
            while not self._hear(queue, order, self.worker.step()):
                pass

    def release(self) -> None:
        """Lets go of the data and the last run."""
        self.worker, self._streams = Worker(), {}

    def stream(self, job: Job) -> Stream:
        if (key := stream_key(job)) not in self._streams:
            self._streams.clear()
            self._streams[key] = self._stream(job)
        return self._streams[key]
