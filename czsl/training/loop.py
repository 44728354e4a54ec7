"""The training loop, which takes one learner through a stream of tasks.

Each `step` learns one task, and then scores the held-out images. Every call of the learner gets its own seed, which is
derived from the recipe's seed and the task's number. So a run that resumes between two tasks needs no random state.
"""

import platform
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from czsl.errors import CzslError, DivergedError
from czsl.libraries import other_libraries
from czsl.methods import Config, Learner, Problem, Task
from czsl.methods.learner import declares_memory
from czsl.methods.log import Log
from czsl.methods.state.snapshot import Snapshot, held, restore, snapshot
from czsl.protocol.calibration import best_over, curve_before
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.stream import REHEARSAL_TASKS, Stream, rehearsal_stream
from czsl.training.randomness import reproducibly
from czsl.training.recipe import Recipe
from czsl.training.result import Result
from czsl.training.scoring import Scorer
from czsl.version import __version__

OUTCOMES = "gaps", "leads", "best"


class TrainingLoop:
    def __init__(
        self, recipe: Recipe, stream: Stream, device: torch.device, shared: dict[Any, Any] | None = None
    ) -> None:
        recipe = replace(recipe, method=recipe.method.for_a_run(), threads=recipe.threads or torch.get_num_threads())
        self.recipe = recipe
        self.stream = stream
        self.device = device
        self.config = recipe.config
        if device.type == "cuda":
            torch.cuda.init()
        self.log = Log(stream.schedule.tasks)
        self._shared = {} if shared is None else shared
        problem = Problem(
            width=stream.train.features.shape[1],
            attributes=stream.attributes.shape[1],
            classes=len(stream.attributes),
            tasks=stream.schedule.tasks,
            device=device,
            shared=self._shared.setdefault("stream", {}),
            log=self.log,
        )
        with reproducibly(self.recipe, self.device, "start") as draws:
            learner_class = recipe.method.load()
            self.learner: Learner = learner_class(_with_scaled_buffer(self.config, stream), problem)
        self.evaluation = Evaluation.empty(
            stream.schedule, stream.held_out.labels, stream.held_out.ids, stream.class_names
        )
        self.seconds = 0.0
        self.seeded = draws.made  # whether the learner has drawn a random number, so that the seed matters
        self.memory: int | None = None
        self.first_offset: float | None = None

    @property
    def tasks(self) -> int:
        """The number of tasks that the run learns."""
        return self.stream.schedule.scored if self.recipe.skip_last_task else self.stream.schedule.tasks

    @property
    def finished(self) -> bool:
        return self.evaluation.tasks_done == self.tasks

    def task(self, number: int) -> Task:
        stream = self.stream
        schedule = stream.schedule
        rows = stream.train.rows(schedule.new_classes(number))
        unseen = stream.attributes[schedule.unseen_classes(number)]
        return Task(
            number,
            self._tensor(stream.train.features[rows]),
            self._tensor(stream.train.labels[rows]),
            self._tensor(stream.attributes[schedule.seen_classes(number)]),
            self._tensor(unseen) if self.config.transductive else None,
        )

    def step(self) -> None:
        """Learns the next task, and scores the held-out images."""
        started = time.perf_counter()
        number = self.evaluation.tasks_done
        stream = self.stream
        if self.first_offset is None and self.recipe.needs_rehearsal(stream.stage):
            self.first_offset = self._rehearse()
        with reproducibly(self.recipe, self.device, "learn", number) as learning:
            self.learner.learn(self.task(number))
        classes = np.r_[stream.schedule.seen_classes(number), stream.schedule.unseen_classes(number)]
        candidates = stream.attributes[classes]
        try:
            with reproducibly(self.recipe, self.device, "score", number) as scoring, torch.no_grad():
                blocks = Scorer(self.learner, candidates).blocks(stream.held_out.features)
                self.evaluation = self.evaluation.extended(blocks)
        except DivergedError as error:
            raise DivergedError(f"Training diverged in task {number + 1}: {error}. Lower the learning rate.") from None
        self.seeded = self.seeded or learning.made or scoring.made
        self.log.end_task(number + 1)
        with self.recipe.method.running():
            kept = self.learner.memory
            if kept or declares_memory(self.learner):
                self.memory = max(self.memory or 0, int(kept))
        self.seconds += time.perf_counter() - started

    def finish(self) -> Result:
        while not self.finished:
            self.step()
        return self.result()

    def result(self) -> Result:
        classes = round(len(self.stream.attributes) / self.stream.class_share)
        result = Result(
            replace(self.recipe, method=self.recipe.method.with_files_so_far()),
            self.stream.stage,
            self.seconds,
            self.memory,
            max(self.memory or 0, int(self.config.capacity(classes))),
            self.device.type,
            bool(self.config.transductive),
            versions(self.device),
            seeded=self.seeded,
            parameters=sum(each.numel() for each in held(self.learner, torch.nn.Parameter)),
            evaluation=self.evaluation,
            logs={name: list(points) for name, points in self.log.points.items()},
            first_offset=self.first_offset,
        )
        return result.as_run_of(result.recipe)

    def snapshot(self) -> Snapshot:
        """Returns the state of the run between two tasks."""
        with self.recipe.method.running():
            learner = snapshot(self.learner)
        arrays = self.evaluation.arrays()
        outcomes = {name: torch.from_numpy(array) for name, array in arrays.items() if name in OUTCOMES}
        state = {
            "learner": learner.state,
            "seconds": self.seconds,
            "memory": self.memory,
            "log": self.log.points,
            "seeded": self.seeded,
            "first_offset": self.first_offset,
            "versions": versions(self.device),
        }
        return Snapshot({**state, **outcomes}, learner.lost)

    def restore(self, state: dict[str, Any]) -> None:
        other = other_libraries(state.get("versions", {}))
        if other:
            raise CzslError(f"it was written with {other}")
        with self.recipe.method.running():
            restore(self.learner, state["learner"])
        outcomes: dict[str, Any] = {name: state[name].cpu().numpy() if name in state else None for name in OUTCOMES}
        self.evaluation = replace(self.evaluation, **outcomes)
        self.seconds = state["seconds"]
        self.memory = state["memory"]
        self.log.points = state["log"]
        self.seeded = state.get("seeded", True)
        self.first_offset = state.get("first_offset")
        self.log.forget_task()

    def _rehearse(self) -> float:
        """Solves for the first task's offset.

        The first task has no earlier task to calibrate on. So we split its classes into three small tasks, and
        calibrate a temporary learner on those.
        """
        stream = rehearsal_stream(self.stream)
        if not stream:
            return 0.0
        uncalibrated = self.recipe.with_params({"seen_offset": 0.0})
        rehearsal = TrainingLoop(uncalibrated, stream, self.device, self._shared.setdefault("rehearsal", {}))
        try:
            for _ in range(REHEARSAL_TASKS - 1):
                rehearsal.step()
        except Exception as error:
            error.add_note("This was in the short run on the first task's classes that seen_offset=past makes.")
            raise
        return best_over([curve_before(rehearsal.evaluation, REHEARSAL_TASKS - 1)])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)  # a copy: runs share the stream's arrays


def versions(device: torch.device) -> dict[str, str]:
    libraries = {"torch": str(torch.__version__), "numpy": np.__version__}
    gpu = {"card": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}
    return {"czsl": __version__, "python": platform.python_version(), **libraries, "device": device.type, **gpu}


def _with_scaled_buffer(config: Config, stream: Stream) -> Config:
    """Scales the buffer. A stream with a share of the classes gets that share of the buffer."""
    size = getattr(config, "buffer_size", None)
    changes: dict[str, Any] = {"buffer_size": max(1, round(size * stream.class_share))} if size else {}
    return replace(config, **changes)
