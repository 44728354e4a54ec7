"""What runs on a Ray node: a worker, with one run through the entire task sequence for each trial."""

import faulthandler
import math
import os
import pickle
import sys
import time
from dataclasses import replace
from typing import Any

import ray
from ray import tune

from czsl.errors import CzslError, MethodError
from czsl.execution.gpus import Gpus, allocator_fraction
from czsl.execution.jobs import Report, WorkOrder
from czsl.execution.ray.messages import WORN_OUT
from czsl.lazy import quick_imports
from czsl.methods.loader.method import Method
from czsl.methods.loader.program import LoadedProgram, Program
from czsl.methods.loader.sources import Sources
from czsl.training.failure import Failure

GRACE_SECONDS = 5  # for a run that has timed out, before its worker is ended


class TaskSequence(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        return (
            tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}]) if "cpus" in config else None
        )

    def setup(self, config: dict[str, Any]) -> None:
        if config["home"]:
            os.environ["HOME"] = config["home"]
        sys.path += [path for path in config["path"].split(os.pathsep) if path and path not in sys.path]
        with quick_imports():  # only here, since the Tune driver imports this module too, and has no use for torch
            import torch

            from czsl.execution.worker import Worker

        order: WorkOrder = pickle.loads(config["order"])
        if not order.gpu_share:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or torch's optimisers would take memory on a GPU all the same
        self.error = _take_share(order.gpu_share) if order.device == "cuda" else None
        torch.set_num_threads(order.job.recipe.threads or 1)
        self.runs, self.ruined = 0, False
        self.worker, self.programs = Worker(), dict[Method, Program | None]()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.assignment: dict[str, Any] | None = new_config
        return True

    def step(self) -> dict[str, Any]:
        """Learns one task.

        A failure is reported, not raised: Tune would discard the actor, and a new one takes seconds to start.
        """
        if self.error:
            return {"report": pickle.dumps(Report(error=self.error))}
        if self.ruined:
            raise RuntimeError(f"{WORN_OUT}: a run has ruined its CUDA context")
        try:
            if self.assignment:
                with self.worker.recorder.recording():  # a logger that the method's module makes will then be heard
                    self._begin(self.assignment)
            report = self._step_or_exit()
        except CzslError as error:
            report = Report(failure=replace(Failure.of(error), blame="method"))
        if self.runs > 1 and report.failure and report.failure.lacks_memory:
            raise RuntimeError(f"{WORN_OUT}: it ran out of memory, which earlier runs may have leaked")
        self.ruined = bool(report.failure and report.failure.ruins_worker)
        return {**_metrics(report), "report": pickle.dumps(report)}

    def _step_or_exit(self) -> Report:
        """A run that hangs in native code cannot be interrupted, so its worker exits."""
        if (seconds := self.worker.deadline - time.monotonic()) < math.inf:
            faulthandler.dump_traceback_later(max(0, seconds) + GRACE_SECONDS, exit=True, file=2)
        try:
            return self.worker.step()
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _begin(self, assignment: dict[str, Any]) -> None:
        order: WorkOrder = pickle.loads(assignment["order"])
        recipe, self.assignment = order.job.recipe.with_params(assignment["params"]), None
        self.runs += 1
        if not (program := self.programs.get(recipe.method)) or not program.sources:  # a class gets fresh globals too
            program = self.programs[recipe.method] = _program(recipe.method, ray.get(assignment["learner"]))
        job = replace(order.job, recipe=replace(recipe, method=replace(recipe.method, program=program)))
        self.worker.begin(replace(order, job=job), ray.get(assignment["stream"]))


def _metrics(report: Report) -> dict[str, float]:
    """What Tune is told of a task: its number, the accuracies after it, and the metrics so far."""
    if not (result := report.result):
        return {"task": report.tasks_done}
    latest = {name: values[-1] for name, values in result.curves.items() if len(values) == report.tasks_done}
    return {"task": report.tasks_done, **latest, **{name: x for name, x in result.metrics.items() if x is not None}}


def _take_share(share: float) -> str | None:
    """Limits this worker to its GPU share, or returns why it cannot.

    A node may have joined after the search's checks.
    """
    import torch

    if not (gpus := Gpus.here()).usable:
        return gpus.error(f"Node {ray.util.get_node_ip_address()}")
    size = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(allocator_fraction(share, size))
    return None


def _program(method: Method, code: Sources | bytes | None) -> Program | None:
    if isinstance(code, Sources):
        return LoadedProgram(code.on_this_machine(), method.name)
    try:
        return Program(pickle.loads(code)) if code else None
    except Exception as error:  # it imports what the class refers to
        raise MethodError(f"A worker cannot load {method.label}: {type(error).__name__}: {error}") from error
