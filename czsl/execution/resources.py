"""The CPUs and GPUs that trials run on, and how many trials fit at once."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from czsl.errors import InputError
from czsl.execution.gpus import EXCLUSIVE, Gpus
from czsl.options import ResourceOptions
from czsl.training.checkpoints import Checkpoints

DEFAULT_GPU_SHARE = 0.25
Node = Mapping[str, float]  # what one machine offers, in Ray's form: {"CPU": 8, "GPU": 1}


@dataclass(frozen=True)
class Resources(ResourceOptions):
    def checked(self) -> "Resources":
        """Validates the options. Call this on the machine that will use them."""
        if self.wait_for_nodes and not self.address:
            raise InputError("`--wait-for-nodes` waits for a cluster's nodes, so it needs `--address`.")
        if self.include and not self.address:
            raise InputError("`--include` sends files to a cluster, so it needs `--address`.")
        if not self.checkpoints:
            return self
        place = self.checkpoints
        if "://" not in place:
            place = str(Path(place).expanduser().absolute())  # because workers start in other folders
        Checkpoints(place).check()
        return replace(self, checkpoints=place)

    @property
    def may_use_gpus(self) -> bool:
        return self.device != "cpu" and 0 not in (self.gpus, self.gpus_per_trial)

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus_per_trial))

    @property
    def insists_on_gpus(self) -> bool:
        return self.device == "cuda" or bool(self.gpus)

    def fitted_to(self, gpus: Gpus) -> "Resources":
        """Fits the request to the GPUs that were chosen on this machine."""
        if (self.gpus or 0) > len(gpus.listed):
            raise InputError(f"`--gpus` asks for {self.gpus}, and this machine can give {gpus.names}. Lower `--gpus`.")
        gpu_count = self.gpus or len(gpus.listed)
        if not any(gpu.mode == EXCLUSIVE for gpu in gpus.listed):
            return replace(self, gpus=gpu_count)
        if (self.gpus_per_trial or 1) < 1:
            raise InputError("A GPU here takes one process at a time (exclusive mode). Leave out `--gpus-per-trial`.")
        return replace(self, gpus=gpu_count, gpus_per_trial=1)

    def local_node(self) -> Node:
        import joblib  # its count respects the limits of a container or a Slurm job
        import torch

        return {
            "CPU": self.cpus or joblib.cpu_count(),
            "GPU": torch.cuda.device_count() if self.gpus is None else self.gpus,
        }

    def slots(self, nodes: Iterable[Node]) -> int:
        """Counts the trials that fit at once. A trial cannot span nodes or GPUs."""
        total = 0
        for node in nodes:
            fitting = _times_fitting(self.cpus_per_trial, node.get("CPU", 0))
            if self.gpus_per_trial:
                trials_per_gpu = _times_fitting(self.gpus_per_trial, 1)
                fitting = min(fitting, int(node.get("GPU", 0)) * trials_per_gpu)
            total += fitting
        return min(total, self.max_concurrent or total)

    def slots_with_any_cpus(self, gpus: int) -> int:
        """Counts the trials that fit on this many GPUs, if CPUs are no limit."""
        if not self.may_use_gpus:
            return 0
        share = self.gpus_per_trial or DEFAULT_GPU_SHARE
        node = {"CPU": 1e9, "GPU": gpus}
        return replace(self, gpus_per_trial=share).slots([node])

    def spread(self, nodes: Sequence[Node], runs: int) -> float:
        """Returns the largest GPU share that lets as many of the runs work at once as the requested share does.

        For example, four runs on four GPUs get a whole GPU each. Ray fills one GPU before it starts on the next, so
        only a larger share moves runs to the idle GPUs.
        """
        requested = self.gpus_per_trial or 0
        at_once = min(runs, self.slots(nodes))
        gpu_count = sum(node.get("GPU", 0) for node in nodes)
        if not requested or gpu_count < 2:
            return requested
        for runs_per_gpu in range(1, _times_fitting(requested, 1) + 1):
            share = 1 / runs_per_gpu
            if replace(self, gpus_per_trial=share).slots(nodes) >= at_once:
                return share
        return requested

    def resolved(self, nodes: list[Node], where: str = "this machine has", advice: str = "") -> "Resources":
        """Decides the GPU share, and refuses a request that no node can meet, for which Ray would wait for ever."""
        cpus = max((node.get("CPU", 0) for node in nodes), default=0)
        gpus = max((node.get("GPU", 0) for node in nodes), default=0)
        share = self.gpus_per_trial
        if share is None:
            uses_gpus = self.device == "cuda" or (self.device == "auto" and gpus > 0)
            share = DEFAULT_GPU_SHARE if uses_gpus else 0
        resolved = replace(self, gpus_per_trial=share)
        if resolved.slots(nodes):
            return resolved

        if cpus < self.cpus_per_trial:
            fix = "Lower `--cpus-per-trial`"
        elif self.device == "cuda":
            fix = "Leave out `--device cuda`"
        else:
            fix = "Give `--gpus-per-trial 0` to run on CPUs"
        raise InputError(
            f"A trial asks for {self.cpus_per_trial:g} CPUs and {share:g} GPUs, but {where} {cpus:g} CPUs and "
            f"{gpus:g} GPUs. {fix}.{advice}"
        )


def _times_fitting(part: float, whole: float) -> int:
    """Counts how many times `part` fits into `whole`. The margin allows for rounding errors, as in 0.3 / 0.1."""
    return math.floor(whole / part + 1e-9)
