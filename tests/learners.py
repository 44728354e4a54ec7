"""Users' methods: one that keeps every ordinary kind of state, and others that each have one fault."""

import copy
import os
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from czsl.methods import Config, Learner, option


@dataclass(frozen=True)
class HoarderConfig(Config):
    lr: float = option(0.02, "the learning rate", above=0)
    fault: str = option("", "what goes wrong")
    above: float = option(0.0, "it goes wrong only where lr is larger")


class Hoarder(Learner):
    config_class = HoarderConfig
    resumable = True
    search_space = {"lr": {"low": 0.005, "high": 0.05, "log": True}}  # noqa: RUF012

    def __init__(self, config, problem):
        super().__init__(config, problem)
        self.network = network = nn.Linear(problem.attributes, problem.width)
        self.embed = lambda attributes: normalize(network(attributes))
        self.optimiser = torch.optim.Adam(network.parameters(), config.lr)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimiser, 25, 0.8)
        self.batches, self.by_class, self.total = [], defaultdict(list), np.zeros(problem.width)
        self.random, self.teacher, self.scale = np.random.default_rng(0), None, np.float64(10)

    def learn(self, task):
        print(f"task {task.number} at lr {self.config.lr}")
        self.wait_if_held(task)
        self.batches.append({"pair": (task.features, task.labels)})
        self.total += task.features.numpy().mean(axis=0)
        for label in task.labels.unique().tolist():
            self.by_class[label].append(task.features[task.labels == label].mean(dim=0))
        features, labels = map(torch.cat, zip(*(batch["pair"] for batch in self.batches), strict=True))
        for _ in range(40):
            rows = self.random.integers(len(labels), size=64)
            loss = cross_entropy(
                self.scale * self.centred(features[rows]) @ self.embed(task.attributes).T, labels[rows]
            )
            if self.teacher:
                loss = loss + (self.network.weight - self.teacher.weight).square().mean()
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            self.schedule.step()
            self.log(loss=loss)
        self.teacher, self.scale = copy.deepcopy(self.network).requires_grad_(False), self.scale * 1.1

    def centred(self, features):
        return normalize(features - torch.tensor(self.total / len(self.batches), dtype=torch.float32))

    def scores(self, features, attributes):
        return self.centred(features) @ self.embed(attributes).T * len(self.by_class)

    def wait_if_held(self, task):
        """In the third task of any trial but the default."""
        while task.number == 2 and self.config.lr != 0.02 and Path("control/hold").exists():
            Path(f"control/held-{os.getpid()}").touch()
            time.sleep(0.05)


class Faulty(Hoarder):
    def learn(self, task):
        fault = self.config.fault if self.config.lr > self.config.above else ""
        if fault == "typo":
            self.netwrok.train()
        if fault == "import":
            import no_such_library  # noqa: F401
        if fault == "shape":
            task.features @ task.attributes
        if fault == "exit":
            sys.exit(0)
        if fault == "memory":
            torch.empty(10**15)
        if fault == "machine" and not Path("control/mended").exists():
            raise RuntimeError("the GPU fell off the bus")
        super().learn(task)


class Opaque(Hoarder):
    """Its scores depend on an object whose state cannot be read."""

    resumable = True

    def __init__(self, config, problem):
        super().__init__(config, problem)
        self.parts = {"countdown": iter(range(9))}

    def learn(self, task):
        self.scale = 5.0 + 5 * next(self.parts["countdown"])
        super().learn(task)

    def scores(self, features, attributes):
        return super().scores(features, attributes) * self.parts["countdown"].__length_hint__()


class Blind(Hoarder):
    """It tells classes apart by their numbers, and makes nothing of their attributes."""

    def learn(self, task):
        self.seen = task.attributes
        for label in task.labels.unique().tolist():
            self.by_class[label] = task.features[task.labels == label].mean(dim=0)

    def scores(self, features, attributes):
        known = {tuple(row.tolist()): self.by_class[label] for label, row in enumerate(self.seen)}
        means = [known.get(tuple(row.tolist()), torch.rand(features.shape[1])) for row in attributes]
        return normalize(features) @ normalize(torch.stack(means)).T


class Unseeded(Hoarder):
    def __init__(self, config, problem):
        super().__init__(config, problem)
        self.random = np.random.default_rng()


class Peeking(Hoarder):
    def scores(self, features, attributes):
        return super().scores(features - features.mean(dim=0), attributes)


class Transposed(Hoarder):
    def scores(self, features, attributes):
        return super().scores(features, attributes).T
