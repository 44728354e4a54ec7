"""The estimate of a run's time. The learner advances a pretend clock, so the machine's speed does not matter."""

from dataclasses import dataclass

import pytest
import torch

from czsl.methods import Config, Learner, option
from czsl.training.estimate import estimate_seconds
from tests.builders import new_run

CLOCK = {"now": 0.0}


@dataclass(frozen=True)
class CostlyConfig(Config):
    epochs: int = option(20, "passes over a task's images", low=1)
    buffer_size: int = option(0, "the most rows that an epoch replays", low=0)
    per_task: float = option(0.0, "seconds that a task takes besides its epochs", low=0)
    per_score: float = option(0.0, "seconds that scoring takes", low=0)
    with_a_past: float = option(1.0, "how many times as long a row takes after the first task", low=1)

    def capacity(self, classes):
        return self.buffer_size


class Costly(Learner):
    config_class = CostlyConfig
    images = 0

    def learn(self, task):
        config = self.config
        rows = len(task.labels) + min(self.images, config.buffer_size)
        per_row = 0.01 * (config.with_a_past if task.number else 1)
        CLOCK["now"] += config.per_task + config.epochs * rows * per_row
        self.images += len(task.labels)

    def scores(self, features, attributes):
        CLOCK["now"] += self.config.per_score
        return torch.zeros(len(features), len(attributes))


@pytest.fixture(autouse=True)
def pretend_clock(monkeypatch):
    monkeypatch.setattr("time.perf_counter", lambda: CLOCK["now"])


def estimate_over_true_time(dataset, **fields):
    run = new_run(dataset, method=Costly, **fields)
    return estimate_seconds(run.recipe, run.stream, run.device) / run.finish().seconds


@pytest.mark.parametrize("fields", [{}, {"buffer_size": 100}, {"per_task": 5}, {"per_score": 30}])
def test_the_estimate_counts_every_cost_of_a_run(dataset, fields):
    assert estimate_over_true_time(dataset, **fields) == pytest.approx(1)


def test_the_estimate_times_a_task_that_has_a_past(dataset):
    ratio = estimate_over_true_time(dataset, with_a_past=3)
    assert 1 < ratio < 1.3  # only the first task is cheaper than the estimate assumes
