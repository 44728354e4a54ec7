"""What trials run on, and how many fit."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from czsl.errors import InputError

DEFAULT_GPU_SHARE = 0.25
Node = Mapping[str, float]


@dataclass(frozen=True)
class Resources:
    cpus_per_trial: float = 1
    gpus_per_trial: float | None = None  # None: a share of a GPU if there is one
    max_concurrent: int | None = None
    cpus: int | None = None  # of this machine, for a local Ray
    gpus: int | None = None
    address: str | None = None
    wait_for_nodes: float = 0
    checkpoints: str | None = None
    checkpoint_every: float = 300

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus_per_trial))

    def local_node(self) -> Node:
        import joblib  # its count respects the limits of a container or a Slurm job
        import torch

        return {
            "CPU": self.cpus or joblib.cpu_count(),
            "GPU": torch.cuda.device_count() if self.gpus is None else self.gpus,
        }

    def slots(self, nodes: Iterable[Node]) -> int:
        """A trial lies on one node, and on one card."""
        total = 0
        for node in nodes:
            fitting = _times(self.cpus_per_trial, node.get("CPU", 0))
            if self.gpus_per_trial:
                fitting = min(fitting, int(node.get("GPU", 0)) * _times(self.gpus_per_trial, 1))
            total += fitting
        return min(total, self.max_concurrent or total)

    def settled(self, nodes: list[Node], where: str = "this machine has", advice: str = "") -> "Resources":
        """With the share of a GPU decided. Ray would wait for ever on a request that no node can meet."""
        cpus, gpus = (max((node.get(kind, 0) for node in nodes), default=0) for kind in ("CPU", "GPU"))
        share = (DEFAULT_GPU_SHARE if gpus else 0) if self.gpus_per_trial is None else self.gpus_per_trial
        settled = replace(self, gpus_per_trial=share)
        if not settled.slots(nodes):
            cure = "Lower --cpus-per-trial" if cpus < self.cpus_per_trial else "Give --gpus-per-trial 0 to run on CPUs"
            raise InputError(
                f"A trial asks for {self.cpus_per_trial:g} CPUs and {share:g} GPUs, but {where} {cpus:g} CPUs and "
                f"{gpus:g} GPUs. {cure}.{advice}"
            )
        return settled


def _times(part: float, whole: float) -> int:
    return math.floor(whole / part + 1e-9)
