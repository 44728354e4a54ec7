"""What trials run on, and how many fit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from czsl.errors import InputError
from czsl.fields import Seconds, option
from czsl.training.checkpoints import Checkpoints

DEFAULT_GPU_SHARE = 0.25
Node = Mapping[str, float]


@dataclass(frozen=True)
class Resources:
    in_process: bool = option(False, "one run at a time in this process, without Ray")
    device: Literal["auto", "cpu", "cuda"] = option("auto", "auto is a GPU if there is one")
    cpus_per_trial: float = option(1, "also a run's thread count", low=0.001)
    gpus_per_trial: float | None = option(
        None, "a share of a GPU; by default a quarter, if there is one", low=0, high=1
    )
    max_concurrent: int | None = option(None, "the most runs at a time", low=1)
    cpus: int | None = option(None, "of this machine", low=1, high=4096)
    gpus: int | None = option(None, "of this machine", low=0, high=64)
    address: str | None = option(None, "of a Ray cluster")
    wait_for_nodes: Seconds = option(0, "for one that fits a run")
    checkpoints: str | None = option(None, "a folder or bucket that every node reaches")
    checkpoint_every: Seconds = option(300, "the least time between a run's checkpoints")
    include: list[str] = option([], "further files and folders that the method needs on a cluster")

    def __post_init__(self) -> None:
        if self.address and (self.cpus, self.gpus) != (None, None):
            raise InputError("--cpus and --gpus describe this machine, and --address a cluster. Use --max-concurrent.")
        if self.address and self.in_process:
            raise InputError("--in-process runs here, without Ray, and --address joins a Ray cluster. Keep one.")
        if self.device == "cpu" and (self.gpus_per_trial or self.gpus):
            raise InputError("--device cpu uses no GPU. Leave out --gpus and --gpus-per-trial.")
        if self.device == "cuda" and 0 in (self.gpus_per_trial, self.gpus):
            raise InputError("--device cuda needs a GPU, so --gpus and --gpus-per-trial cannot be 0.")

    def checked(self) -> "Resources":
        """On the machine that will use them."""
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

    def spread(self, nodes: Sequence[Node], runs: int) -> float:
        """The largest share at which as many of the runs still fit at once.

        Ray fills one card before it starts on the next, so only a larger share moves runs to the idle cards.
        """
        least, at_once = self.gpus_per_trial or 0, min(runs, self.slots(nodes))
        if not least or sum(node.get("GPU", 0) for node in nodes) < 2:
            return least
        shares = (1 / sharers for sharers in range(1, _times(least, 1) + 1))
        return next((x for x in shares if replace(self, gpus_per_trial=x).slots(nodes) >= at_once), least)

    def settled(self, nodes: list[Node], where: str = "this machine has", advice: str = "") -> "Resources":
        """With the share of a GPU decided. Ray would wait for ever on a request that no node can meet."""
        cpus, gpus = (max((node.get(kind, 0) for node in nodes), default=0) for kind in ("CPU", "GPU"))
        share = self.gpus_per_trial
        if share is None:
            share = DEFAULT_GPU_SHARE if self.device == "cuda" or (self.device == "auto" and gpus) else 0
        settled = replace(self, gpus_per_trial=share)
        if not settled.slots(nodes):
            cure = "Leave out --device cuda" if self.device == "cuda" else "Give --gpus-per-trial 0 to run on CPUs"
            cure = "Lower --cpus-per-trial" if cpus < self.cpus_per_trial else cure
            raise InputError(
                f"A trial asks for {self.cpus_per_trial:g} CPUs and {share:g} GPUs, but {where} {cpus:g} CPUs and "
                f"{gpus:g} GPUs. {cure}.{advice}"
            )
        return settled


def _times(part: float, whole: float) -> int:
    return math.floor(whole / part + 1e-9)
