"""What runs on a Ray node: Tune's Trainable, which wraps a `Worker`.

Tune keeps one `TaskSequence` in each worker process, and reuses it for many trials. `reset_config` only notes the next
trial's assignment. The first `step` after that loads the method and the data, so an error in loading is reported like
any other failure. `step` raises an error only when the process itself is no longer fit for use, because Tune answers an
error by replacing the process.
"""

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
from czsl.methods.loader.method import Method
from czsl.methods.loader.program import LoadedProgram, Program
from czsl.methods.loader.sources import Sources
from czsl.training.failure import Failure

GRACE_SECONDS = 5  # how long a run may go on after its timeout, before its worker exits


class TaskSequence(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
        if "cpus" not in config:
            return None
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        if config["home"]:
            os.environ["HOME"] = config["home"]
        sys.path += [path for path in config["path"].split(os.pathsep) if path and path not in sys.path]
        # torch is imported only here, because the Tune driver also imports this module and does not need torch.
        import torch

        from czsl.execution.worker import Worker

        order: WorkOrder = pickle.loads(config["order"])
        if not order.gpu_share:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or torch's optimisers would take memory on a GPU all the same
        self.error = _take_share(order.gpu_share) if order.device == "cuda" else None
        torch.set_num_threads(order.job.recipe.threads or 1)
        self.runs = 0  # how many runs this process has begun
        self.ruined = False
        self.worker = Worker()
        self.programs: dict[Method, Program | None] = {}
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.assignment: dict[str, Any] | None = new_config
        return True

    def step(self) -> dict[str, Any]:
        """Learns one task.

        A failure is reported, not raised: Tune would discard the actor, and a new actor takes seconds to start.
        """
        if self.error:
            return {"report": pickle.dumps(Report(error=self.error))}
        if self.ruined:
            raise RuntimeError(f"{WORN_OUT}: a run has ruined the worker's CUDA context")
        try:
            if self.assignment:
                # A logger that the method's module creates as it loads then writes to the recorded streams.
                with self.worker.recorder.recording():
                    self._begin(self.assignment)
            report = self._step_or_exit()
        except CzslError as error:
            report = Report(failure=replace(Failure.of(error), blame="method"))
        if self.runs > 1 and report.failure and report.failure.lacks_memory:
            raise RuntimeError(f"{WORN_OUT}: the worker ran out of memory, which earlier runs may have leaked")
        self.ruined = bool(report.failure and report.failure.ruins_worker)
        return {**_metrics(report), "report": pickle.dumps(report)}

    def _step_or_exit(self) -> Report:
        """Runs a step. A run that hangs in native code cannot be interrupted, so at the timeout the process exits."""
        seconds = self.worker.deadline - time.monotonic()
        if seconds < math.inf:
            faulthandler.dump_traceback_later(max(0, seconds) + GRACE_SECONDS, exit=True, file=2)
        try:
            return self.worker.step()
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _begin(self, assignment: dict[str, Any]) -> None:
        order: WorkOrder = pickle.loads(assignment["order"])
        recipe = order.job.recipe.with_params(assignment["params"])
        self.assignment = None
        self.runs += 1
        program = self.programs.get(recipe.method)
        # A method that came as a pickled class is unpickled for every run, so that the class gets fresh globals.
        if not program or not program.sources:
            program = _program(recipe.method, ray.get(assignment["learner"]))
            self.programs[recipe.method] = program
        method = replace(recipe.method, program=program)
        job = replace(order.job, recipe=replace(recipe, method=method))
        stream = ray.get(assignment["stream"])
        self.worker.begin(replace(order, job=job), stream)


def _metrics(report: Report) -> dict[str, float]:
    """Returns what Tune is told of a task: its number, the accuracies after the task, and the metrics so far."""
    result = report.result
    if not result:
        return {"task": report.tasks_done}
    accuracies = {name: values[-1] for name, values in result.curves.items() if len(values) == report.tasks_done}
    metrics = {name: value for name, value in result.metrics.items() if value is not None}
    return {"task": report.tasks_done, **accuracies, **metrics}


def _take_share(share: float) -> str | None:
    """Limits this worker to its GPU share, or returns why the GPU cannot be used.

    The GPU is checked again here, because a node may have joined after the search examined the cluster.
    """
    import torch

    gpus = Gpus.here()
    if not gpus.usable:
        return gpus.error(f"Node {ray.util.get_node_ip_address()}")
    gpu_bytes = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(allocator_fraction(share, gpu_bytes))
    return None


def _program(method: Method, code: Sources | bytes | None) -> Program | None:
    """Loads a method from its source files or from its pickled class. A bundled method needs neither."""
    if isinstance(code, Sources):
        return LoadedProgram(code.on_this_machine(), method.name)
    try:
        return Program(pickle.loads(code)) if code else None
    except Exception as error:  # unpickling imports whatever the class refers to
        raise MethodError(f"A worker cannot load {method.label}: {type(error).__name__}: {error}") from error
