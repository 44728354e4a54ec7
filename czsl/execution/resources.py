"""What trials run on, and how many fit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from czsl.errors import InputError
from czsl.execution.gpus import EXCLUSIVE, Gpus
from czsl.options import ResourceOptions
from czsl.training.checkpoints import Checkpoints

DEFAULT_GPU_SHARE = 0.25
Node = Mapping[str, float]


@dataclass(frozen=True)
class Resources(ResourceOptions):
    def checked(self) -> "Resources":
        """Validates them on the machine that will use them."""
        if self.wait_for_nodes and not self.address:
            raise InputError("--wait-for-nodes waits for a cluster's nodes, so it needs --address.")
        if self.include and not self.address:
            raise InputError("--include sends files to a cluster, so it needs --address.")
        if not self.checkpoints:
            return self
        place = self.checkpoints  # made absolute, since workers start in other folders
        place = place if "://" in place else str(Path(place).expanduser().absolute())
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
            raise InputError(f"--gpus asks for {self.gpus}, and this machine can give {gpus.names}. Lower it.")
        if not any(gpu.mode == EXCLUSIVE for gpu in gpus.listed):
            return replace(self, gpus=self.gpus or len(gpus.listed))
        if (self.gpus_per_trial or 1) < 1:
            raise InputError("A GPU here takes one process at a time (exclusive mode). Leave out --gpus-per-trial.")
        return replace(self, gpus=self.gpus or len(gpus.listed), gpus_per_trial=1)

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
            fitting = _times(self.cpus_per_trial, node.get("CPU", 0))
            if self.gpus_per_trial:
                fitting = min(fitting, int(node.get("GPU", 0)) * _times(self.gpus_per_trial, 1))
            total += fitting
        return min(total, self.max_concurrent or total)

    def slots_with_any_cpus(self, gpus: int) -> int:
        """The trials that a node's GPUs hold."""
        share = self.gpus_per_trial or DEFAULT_GPU_SHARE
        return replace(self, gpus_per_trial=share).slots([{"CPU": 1e9, "GPU": gpus}]) if self.may_use_gpus else 0

    def spread(self, nodes: Sequence[Node], runs: int) -> float:
        """The largest share at which as many of the runs still fit at once.

        Ray fills one GPU before it starts on the next, so only a larger share moves runs to the idle GPUs.
        """
        least, at_once = self.gpus_per_trial or 0, min(runs, self.slots(nodes))
        if not least or sum(node.get("GPU", 0) for node in nodes) < 2:
            return least
        shares = (1 / sharers for sharers in range(1, _times(least, 1) + 1))
        return next((x for x in shares if replace(self, gpus_per_trial=x).slots(nodes) >= at_once), least)

    def resolved(self, nodes: list[Node], where: str = "this machine has", advice: str = "") -> "Resources":
        """Decides the GPU share, and refuses a request that no node can meet. Ray would wait for ever on it."""
        cpus, gpus = (max((node.get(kind, 0) for node in nodes), default=0) for kind in ("CPU", "GPU"))
        share = self.gpus_per_trial
        if share is None:
            share = DEFAULT_GPU_SHARE if self.device == "cuda" or (self.device == "auto" and gpus) else 0
        resolved = replace(self, gpus_per_trial=share)
        if not resolved.slots(nodes):
            fix = "Leave out --device cuda" if self.device == "cuda" else "Give --gpus-per-trial 0 to run on CPUs"
            fix = "Lower --cpus-per-trial" if cpus < self.cpus_per_trial else fix
            raise InputError(
                f"A trial asks for {self.cpus_per_trial:g} CPUs and {share:g} GPUs, but {where} {cpus:g} CPUs and "
                f"{gpus:g} GPUs. {fix}.{advice}"
            )
        return resolved


def _times(part: float, whole: float) -> int:
    return math.floor(whole / part + 1e-9)
