"""A user's method that does as the files in its folder say, and notes what it does."""

import ctypes
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from czsl.methods import Config, Learner, option


@dataclass(frozen=True)
class ScriptedConfig(Config):
    x: float = option(0.5, "the score falls as it grows")
    kept: int = option(0, "its memory")
    fail_above: float = option(9.0, "a larger x diverges")
    control: str = option("control", "the folder of its script")
    text: str = option("", "anything")

    def capacity(self, classes):
        return self.kept


def gpu_share():
    import ray

    return ray.get_runtime_context().get_assigned_resources()["GPU"]


def misbehave(how):
    while how == "hangs":
        try:  # noqa: SIM105
            time.sleep(1)
        except Exception:
            pass
    if how == "deadlocks":  # in native code, with the interpreter's lock held
        lock, library = ctypes.create_string_buffer(64), ctypes.PyDLL(None)
        library.pthread_mutex_lock(lock)
        library.pthread_mutex_lock(lock)
    if how == "crashes":
        ctypes.string_at(0)
    if how == "vanishes":
        os._exit(9)
    if how == "asserts":
        sys.ruined = True
    if how == "leaks":  # a process has room for one such trial
        sys.leaked = getattr(sys, "leaked", 0) + 1
        if sys.leaked > 1:
            raise MemoryError


class Scripted(Learner):
    config_class = ScriptedConfig
    resumable = True

    def __init__(self, config, problem):
        super().__init__(config, problem)
        self.features, self.labels = torch.empty(0, problem.width), torch.empty(0, dtype=torch.long)

    def learn(self, task):
        if self.config.text == "too big" or (self.config.text == "needs half a GPU" and gpu_share() < 0.5):
            raise torch.OutOfMemoryError
        if task.number == 1 and self.config.x > 0.5:
            misbehave(self.config.text)
        if hasattr(sys, "ruined"):
            raise torch.AcceleratorError("CUDA error: device-side assert triggered")
        control = Path(self.config.control)
        if control.is_dir():
            with (control / "gpus").open("a") as gpus:
                gpus.write(f"{os.environ.get('CUDA_VISIBLE_DEVICES')}\n")
            with (control / "events").open("a") as events:
                events.write(f"{os.getpid()} {self.config.x!r} {task.number}\n")
            # The size of `hold` is how many first tasks may go by before every trial waits in its second task.
            while task.number == 1 and self._held(control):
                (control / f"held-{os.getpid()}").touch()
                time.sleep(0.05)
        self.features, self.labels = torch.cat([self.features, task.features]), torch.cat([self.labels, task.labels])
        self.map = torch.linalg.pinv(task.attributes[self.labels]) @ (self.features - self.features.mean(dim=0))

    def _held(self, control):
        try:
            return (control / "events").read_text().count(" 0\n") > (control / "hold").stat().st_size
        except OSError:
            return False

    def scores(self, features, attributes):
        rows = (features - self.features.mean(dim=0), attributes @ self.map)
        cosines = torch.nn.functional.normalize(rows[0]) @ torch.nn.functional.normalize(rows[1]).T
        noise = torch.nan if self.config.x > self.config.fail_above else self.config.x**2
        return cosines + noise * torch.randn_like(cosines)


class Weighed(Scripted):
    @property
    def memory(self):
        return self.config.kept
