"""A method that learns nothing, for as long as it is told to. What else a search of it takes is overhead."""

import time
from dataclasses import dataclass

from torch import Tensor

from czsl.methods import Config, Learner, Task, option


@dataclass(frozen=True)
class IdleConfig(Config):
    seconds: float = option(0.0, "of processor time, over all tasks")
    x: float = option(0.5, "something to search")


class Idle(Learner[IdleConfig]):
    config_class = IdleConfig

    def learn(self, task: Task) -> None:
        end = time.thread_time() + self.config.seconds / self.problem.tasks
        while time.thread_time() < end:
            pass

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return (features[:, : attributes.shape[1]] - self.config.x) @ attributes.T
