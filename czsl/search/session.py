"""An open study, with all that it takes to run jobs for it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from czsl.data import source as sources
from czsl.protocol.stream import Stage, Stream, build_stream
from czsl.search.checkpoints import Checkpoints
from czsl.search.jobs import Progress, Queue
from czsl.search.runtime import Runtime
from czsl.search.study import Study


@dataclass(frozen=True)
class Session:
    study: Study
    runtime: Runtime
    data_root: Path | None
    progress: Progress
    changed: Callable[[], None]  # called when the journal has news

    def run(self, queue: Queue, stage: Stage) -> None:
        """The workers get this stage's stream and nothing else, so no test image can reach a trial."""
        self.runtime.start()
        from czsl.search.tuner import run_jobs  # only now, when Ray's settings are in place

        def load() -> Stream:
            dataset, _ = sources.load(self.study.plan.source, self.data_root, warn=False)
            return build_stream(dataset, self.study.plan.protocol, stage)

        self.progress(queue.done, queue.total)
        run_jobs(queue, load, self.runtime, self._checkpoints(), self.progress)

    def _checkpoints(self) -> Checkpoints | None:
        resources = self.runtime.resources
        if resources.checkpoints:
            return Checkpoints(resources.checkpoints)
        return None if resources.address else Checkpoints(str(self.study.folder.resolve() / "checkpoints"))
