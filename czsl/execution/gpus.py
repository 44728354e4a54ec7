"""A machine's NVIDIA GPUs, whether torch can use them, and the fix if it cannot."""

import logging
import os
import subprocess
from dataclasses import dataclass, replace

log = logging.getLogger(__name__)

WHEELS = "https://download.pytorch.org/whl"
CONTEXT_BYTES = 768 * 2**20  # what a process holds on a GPU outside torch's allocator; an allowance, not a measurement
EXCLUSIVE, PROHIBITED = "Exclusive_Process", "Prohibited"  # compute modes
_FIELDS = "index,uuid,name,driver_version,compute_cap,memory.used,memory.total,compute_mode"
_QUERY = ["nvidia-smi", f"--query-gpu={_FIELDS}", "--format=csv,noheader,nounits"]


@dataclass(frozen=True)
class Gpu:
    name: str
    driver: int  # its major version
    capability: float
    uuid: str = ""
    used: float = 0  # the share of its memory
    mode: str = "Default"

    @property
    def taken(self) -> bool:
        """Whether someone else is working on it."""
        return self.used > (0.02 if self.mode == EXCLUSIVE else 0.5)


@dataclass(frozen=True)
class Gpus:
    """The driver's view beside torch's. Ray goes by the driver's, so it hands out a GPU that torch cannot use."""

    listed: tuple[Gpu, ...]
    torch: str
    cuda: str | None  # that torch was built for
    available: bool
    built_for: tuple[str, ...] = ()  # as in sm_80 and compute_90
    passed_over: tuple[Gpu, ...] = ()
    all_taken: bool = False

    @classmethod
    def here(cls) -> "Gpus":
        """Makes no CUDA context, which would take memory from the trials."""
        import torch

        listed = _listed()
        if torch.cuda.is_initialized():  # then the memory in use may be this very process's
            listed = tuple(replace(gpu, used=0) for gpu in listed)
        built_for = tuple(torch.cuda.get_arch_list())
        return cls(listed, str(torch.__version__), torch.version.cuda, torch.cuda.is_available(), built_for)

    @property
    def usable(self) -> bool:
        return self.available and not self.all_taken and all(map(self._fits, self.listed))

    def chosen(self, insist: bool = False) -> "Gpus":
        """Keeps the GPUs that torch can use and that nobody else fills. With `insist`, full ones serve if need be."""
        fitting = [*filter(self._fits, self.listed)] if self.available else []
        free = [gpu for gpu in fitting if not gpu.taken]
        if not (kept := free or (fitting if insist else [])):
            return replace(self, all_taken=bool(fitting))
        passed_over = tuple(gpu for gpu in self.listed if gpu not in kept)
        for gpu in passed_over:
            log.info("The %s is left alone: %s.", gpu.name, "it is in use" if gpu in fitting else "torch cannot use it")
        return replace(self, listed=tuple(kept), passed_over=passed_over)

    def _fits(self, gpu: Gpu) -> bool:
        """A binary runs only within its major capability. PTX is compiled on the spot, for any later GPU."""
        builds = [
            (kind, int(number.rstrip("af")) / 10) for kind, _, number in (x.partition("_") for x in self.built_for)
        ]
        runs = (
            least <= gpu.capability and (kind != "sm" or int(least) == int(gpu.capability)) for kind, least in builds
        )
        return gpu.mode != PROHIBITED and (any(runs) or not builds)

    @property
    def build(self) -> str:
        return f"torch {self.torch}, built for {f'CUDA {self.cuda}' if self.cuda else 'CPUs only'}"

    @property
    def names(self) -> str:
        names = [gpu.name for gpu in self.listed]
        return ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)) or "no GPU"

    def error(self, where: str) -> str:
        """Says why the GPU cannot be used there, and how to fix that."""
        if not self.listed:
            cause = f"{where} has no NVIDIA GPU or no driver in reach (nvidia-smi lists none), and has {self.build}."
            fix = "In a container, give it the GPUs and put the driver's libraries on LD_LIBRARY_PATH."
            if not self.cuda:
                fix += f" Then install a CUDA build: `{self._install('cu126')}`."
        elif self.all_taken:
            cause = f"{where} has {self.names}, and someone else is using every GPU that torch can."
            fix = "Wait, or give --device cuda to share them all the same."
        elif any(gpu.mode == PROHIBITED for gpu in self.listed):
            cause, fix = f"{where} has a GPU whose compute mode is Prohibited.", "Ask its administrator."
        else:
            gpu = min(self.listed, key=lambda gpu: (self._fits(gpu), gpu.capability))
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
            Gpu(name, int(driver.partition(".")[0]), float(capability), uuid, _share(*state[:2]), "".join(state[2:]))
            for index, uuid, name, driver, capability, *state in rows
            if _visible(index, uuid)
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()


def _share(used: str = "", total: str = "") -> float:
    return int(used) / max(1, int(total)) if used.isdecimal() and total.isdecimal() else 0  # MIG answers [N/A]


def _visible(index: str, uuid: str) -> bool:
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", index).split(",")
    return any(entry == index or (entry.startswith("GPU-") and uuid.startswith(entry)) for entry in entries)


def select(gpus: Gpus) -> None:
    """Makes the first chosen GPU this process's. torch numbers the GPUs otherwise than nvidia-smi does."""
    import torch

    for number in range(torch.cuda.device_count() if gpus.passed_over else 0):
        if f"GPU-{torch.cuda.get_device_properties(number).uuid}" == gpus.listed[0].uuid:
            torch.cuda.set_device(number)
