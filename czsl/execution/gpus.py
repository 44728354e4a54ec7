"""A machine's NVIDIA GPUs, whether torch can use them, and the fix if it cannot."""

import os
import subprocess
from dataclasses import dataclass

WHEELS = "https://download.pytorch.org/whl"
CONTEXT_BYTES = 768 * 2**20  # what a process holds on a GPU outside torch's allocator; an allowance, not a measurement
_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,name,driver_version,compute_cap", "--format=csv,noheader"]


@dataclass(frozen=True)
class Gpu:
    name: str
    driver: int  # its major version
    capability: float


@dataclass(frozen=True)
class Gpus:
    """The driver's view beside torch's. Ray goes by the driver's, so it hands out a GPU that torch cannot use."""

    listed: tuple[Gpu, ...]
    torch: str
    cuda: str | None  # that torch was built for
    available: bool
    least_capability: float

    @classmethod
    def here(cls) -> "Gpus":
        """Makes no CUDA context, which would take memory from the trials."""
        import torch

        built_for = [int(name[3:].rstrip("af")) / 10 for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
        least = min(built_for, default=0)
        return cls(_listed(), str(torch.__version__), torch.version.cuda, torch.cuda.is_available(), least)

    @property
    def usable(self) -> bool:
        return self.available and all(gpu.capability >= self.least_capability for gpu in self.listed)

    @property
    def build(self) -> str:
        return f"torch {self.torch}, built for {f'CUDA {self.cuda}' if self.cuda else 'CPUs only'}"

    @property
    def names(self) -> str:
        names = [gpu.name for gpu in self.listed]
        return ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)) or "no card"

    def error(self, where: str) -> str:
        """Says why the GPU cannot be used there, and how to fix that."""
        if not self.listed:
            cause = f"{where} has no NVIDIA GPU or no driver in reach (nvidia-smi lists none), and has {self.build}."
            fix = "In a container, give it the GPUs and put the driver's libraries on LD_LIBRARY_PATH."
            if not self.cuda:
                fix += f" Then install a CUDA build: `{self._install('cu126')}`."
        else:
            gpu = min(self.listed, key=lambda gpu: gpu.capability)
            cause = (
                f"{where} has {self.names} (driver {gpu.driver}, compute capability {gpu.capability:g}), which "
                f"{self.build}, cannot use."
            )
            fix = self._fix(gpu)
        return f"{cause} {fix} To train on CPUs instead, give --device cpu."

    def _fix(self, gpu: Gpu) -> str:
        if gpu.driver >= 580 and gpu.capability >= 7.5:
            build, cuda = "cu130", "13.0"
        elif gpu.driver >= 525 and gpu.capability < 10:
            build, cuda = "cu126", "12.6"
        else:
            return "Update the NVIDIA driver to 580 or later."
        if self.cuda == cuda:
            return "That build fits the GPU, so the driver's libraries may be missing from LD_LIBRARY_PATH."
        return f"Install a build that fits: `{self._install(build)}`."

    def _install(self, build: str) -> str:
        return f"pip install torch=={self.torch.partition('+')[0]}+{build} --extra-index-url {WHEELS}/{build}"


def allocator_fraction(share: float, gpu_bytes: int) -> float:
    """What torch may allocate, so that shares that sum to 1 leave room for each process's context."""
    return 1.0 if share >= 1 else max(share - CONTEXT_BYTES / gpu_bytes, share / 2)


def _listed() -> tuple[Gpu, ...]:
    try:
        lines = subprocess.run(_QUERY, capture_output=True, text=True, timeout=30, check=True).stdout.splitlines()
        rows = [line.split(", ") for line in lines]
        return tuple(
            Gpu(name, int(driver.partition(".")[0]), float(capability))
            for index, uuid, name, driver, capability in rows
            if _visible(index, uuid)
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()


def _visible(index: str, uuid: str) -> bool:
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", index).split(",")
    return any(entry == index or (entry.startswith("GPU-") and uuid.startswith(entry)) for entry in entries)
