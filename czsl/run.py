"""The one loop: a learner through a stream, a task at a time. Trials and final runs both use it."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from czsl.errors import DivergedError
from czsl.hashing import derive_seed
from czsl.methods import Config, Learner, Problem, Task, learner_class
from czsl.protocol import metrics
from czsl.protocol.calibration import best_offset
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.stream import Stream
from czsl.recipe import Recipe, versions


@dataclass(frozen=True)
class Result:
    """A run so far. Its recipe replays it: the thread count and the seen offset are numbers."""

    recipe: Recipe
    evaluation: Evaluation
    seconds: float
    memory: int  # the most that the learner kept, in feature vectors' worth
    capacity: int  # the most that it could keep, given more images
    device: str

    @property
    def offset(self) -> float:
        return float(self.recipe.config.seen_offset)

    def summary(self) -> dict[str, Any]:
        return {
            **metrics.metrics(self.evaluation, self.offset),
            "seconds": self.seconds,
            "memory": self.memory,
            "capacity": self.capacity,
            "device": self.device,
            "transductive": self.recipe.config.transductive,
            "curves": metrics.curves(self.evaluation, self.offset),
            "config": {**self.recipe.to_dict(), "versions": versions()},
        }

    def accuracy(self) -> list[list[float | None]]:
        """Tasks × classes, with the classes in order of arrival."""
        matrix = metrics.class_accuracies(self.evaluation, self.offset).round(6)
        return np.where(np.isnan(matrix), np.array(None), matrix).tolist()


class Run:
    def __init__(
        self, recipe: Recipe, stream: Stream, device: torch.device | None = None, shared: dict[Any, Any] | None = None
    ) -> None:
        self.recipe = replace(recipe, threads=recipe.threads or torch.get_num_threads())
        self.stream, self.device = stream, device or default_device()
        sizes = (stream.train.features.shape[1], stream.attributes.shape[1], len(stream.attributes))
        problem = Problem(*sizes, stream.schedule.tasks, self.device, {} if shared is None else shared)
        with reproducibly(self.recipe, "start"):
            self.learner: Learner = learner_class(recipe.method)(_fit_buffer(recipe.config, stream), problem)
        self.evaluation = Evaluation.empty(stream.schedule, stream.held_out.labels)
        self.seconds, self.memory = 0.0, 0

    @property
    def finished(self) -> bool:
        return self.evaluation.tasks_done == self.stream.schedule.tasks

    def task(self, number: int) -> Task:
        stream, schedule = self.stream, self.stream.schedule
        rows = stream.train.rows(schedule.new_classes(number))
        unseen = stream.attributes[schedule.unseen_classes(number)]
        return Task(
            number,
            self._tensor(stream.train.features[rows]),
            self._tensor(stream.train.labels[rows]),
            self._tensor(stream.attributes[schedule.seen_classes(number)]),
            self._tensor(unseen) if self.recipe.config.transductive else None,
        )

    def step(self) -> None:
        """Learns the next task, and scores the held-out images."""
        started, number, stream = time.perf_counter(), self.evaluation.tasks_done, self.stream
        with reproducibly(self.recipe, "learn", number):
            self.learner.learn(self.task(number))
        candidates = np.r_[stream.schedule.seen_classes(number), stream.schedule.unseen_classes(number)]
        with reproducibly(self.recipe, "score", number), torch.no_grad():
            scores = self.learner.scores(*map(self._tensor, (stream.held_out.features, stream.attributes[candidates])))
        if scores.shape != (expected := (len(stream.held_out.labels), len(candidates))):
            raise ValueError(f"scores() returned shape {tuple(scores.shape)}, not (images, classes) = {expected}")
        if not scores.isfinite().all():
            raise DivergedError(
                f"Training diverged in task {number + 1}: scores are not finite. Lower the learning rate."
            )
        self.evaluation = self.evaluation.extended(scores.float().cpu().numpy())
        self.memory = max(self.memory, self.learner.memory)
        self.seconds += time.perf_counter() - started

    def finish(self) -> Result:
        while not self.finished:
            self.step()
        return self.result()

    def result(self) -> Result:
        recipe = self.recipe
        if recipe.config.seen_offset == "auto":
            if self.stream.stage != "val":
                raise ValueError("seen_offset is solved on validation images only")
            recipe = recipe.with_params({"seen_offset": best_offset(self.evaluation)})
        classes = round(len(self.stream.attributes) / self.stream.class_share)
        capacity = max(self.memory, recipe.config.capacity(classes))
        return Result(recipe, self.evaluation, self.seconds, self.memory, capacity, self.device.type)

    def state_dict(self) -> dict[str, Any]:
        """Between tasks. The task count is the whole random state, since each task's seed derives from it."""
        outcomes = {name: torch.from_numpy(getattr(self.evaluation, name)) for name in ("gaps", "leads")}
        return {"learner": self.learner.state_dict(), "seconds": self.seconds, "memory": self.memory, **outcomes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        self.evaluation = replace(self.evaluation, **{name: state[name].cpu().numpy() for name in ("gaps", "leads")})
        self.seconds, self.memory = state["seconds"], state["memory"]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)  # a copy: trials share the stream's arrays


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def reproducibly(recipe: Recipe, *purpose: str | int) -> Iterator[None]:
    """Sets all that can change a result: the global generators, the threads, and the treatment of denormals."""
    seed, threads = derive_seed(recipe.seed, *purpose), torch.get_num_threads()
    determinism = torch.get_deterministic_debug_mode()
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(recipe.threads or threads)
    if not determinism and torch.get_num_threads() > 1 and default_device().type == "cpu":
        torch.set_deterministic_debug_mode("warn")  # or threads race to add indexed rows, as in the gradient of x[i]
    torch.set_flush_denormal(True)  # weight decay breeds them, and they are many times slower
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_deterministic_debug_mode(determinism)
        torch.set_num_threads(threads)


def _fit_buffer(config: Config, stream: Stream) -> Config:
    """A stream with a share of the classes gets that share of the buffer."""
    size = getattr(config, "buffer_size", None)
    changes: dict[str, Any] = {"buffer_size": max(1, round(size * stream.class_share))} if size else {}
    return replace(config, **changes)
