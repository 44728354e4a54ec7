"""Users' methods with state that no checkpoint holds."""

import os
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from czsl.methods import Learner, Memory

GENERATOR = np.random.default_rng(0)


class Fragile(Learner):
    """It marks a parameter as EWC does, has a gradient hook, keeps a view of a weight, and draws from a global."""

    def __init__(self, config, problem):
        super().__init__(config, problem)
        self.layer = torch.nn.Linear(problem.attributes, problem.width)
        self.kept = {"replay": [Memory("reservoir", 30, problem)]}

    def learn(self, task):
        while task.number == 2 and Path("control/hold").exists():
            Path(f"control/held-{os.getpid()}").touch()
            time.sleep(0.05)
        weight, optimiser = self.layer.weight, torch.optim.SGD(self.layer.parameters(), 0.5)
        if task.number == 0:
            weight.register_hook(lambda gradient: 0.5 * gradient)
            self.view = weight.data[0]
        for _ in range(20):
            rows = GENERATOR.integers(len(task.labels), size=16)
            loss = cross_entropy(self.scores(task.features[rows], task.attributes), task.labels[rows])
            optimiser.zero_grad()
            (loss + (weight - getattr(weight, "old", weight)).square().sum()).backward()
            optimiser.step()
            self.view *= 0.9
        weight.old = weight.detach().clone()
        self.kept["replay"][0].offer(task)

    def scores(self, features, attributes):
        return features @ self.layer(attributes).T


class Boastful(Fragile):
    resumable = True
