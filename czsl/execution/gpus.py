"""Finds a machine's NVIDIA GPUs, checks whether torch can use them, and names the fix if torch cannot.

Two sources are compared. `nvidia-smi` lists the GPUs that the driver sees, and torch says which generations of GPU it
was built for. Ray asks only the driver, so without this check Ray could hand out a GPU that torch cannot use.
"""

import logging
import os
import subprocess
from collections import Counter
from dataclasses import dataclass, replace

log = logging.getLogger(__name__)

WHEELS = "https://download.pytorch.org/whl"
# The version in scripts/constraints.txt. Advice names this version, because a later torch may have no cu126 build.
TESTED_TORCH = "2.13.0"
CONTEXT_BYTES = 768 * 2**20  # what a process holds on a GPU outside torch's allocator; an allowance, not a measurement
EXCLUSIVE = "Exclusive_Process"  # the compute mode in which a GPU takes one process at a time
PROHIBITED = "Prohibited"  # the compute mode in which a GPU takes no process
_FIELDS = "index,uuid,name,driver_version,compute_cap,memory.used,memory.total,compute_mode"
_QUERY = ["nvidia-smi", f"--query-gpu={_FIELDS}", "--format=csv,noheader,nounits"]


@dataclass(frozen=True)
class Gpu:
    name: str
    driver: int  # the driver's major version
    capability: float
    uuid: str = ""
    used: float = 0  # the share of the GPU's memory that is in use
    mode: str = "Default"

    @property
    def taken(self) -> bool:
        """Whether someone else is working on this GPU."""
        return self.used > (0.02 if self.mode == EXCLUSIVE else 0.5)


@dataclass(frozen=True)
class Gpus:
    """The GPUs that the driver lists, and the build of torch that is to use them."""

    listed: tuple[Gpu, ...]
    torch: str
    cuda: str | None  # the CUDA version that torch was built for
    available: bool
    built_for: tuple[str, ...] = ()  # torch's architectures, such as sm_80 and compute_90
    passed_over: tuple[Gpu, ...] = ()  # the GPUs that `chosen` left out
    all_taken: bool = False

    @classmethod
    def here(cls) -> "Gpus":
        """Examines this machine. This makes no CUDA context, since a context would take memory from the trials."""
        import torch

        listed = _listed()
        if torch.cuda.is_initialized():  # then the memory in use may be this very process's
            listed = tuple(replace(gpu, used=0) for gpu in listed)
        return cls(
            listed=listed,
            built_for=tuple(torch.cuda.get_arch_list()),
            torch=str(torch.__version__),
            cuda=torch.version.cuda,
            available=torch.cuda.is_available(),
        )

    @property
    def usable(self) -> bool:
        return self.available and not self.all_taken and all(map(self._fits, self.listed))

    def chosen(self, insist: bool = False) -> "Gpus":
        """Keeps the free GPUs that torch can use. With `insist`, GPUs that are in use are kept if none is free."""
        fitting = [gpu for gpu in self.listed if self.available and self._fits(gpu)]
        kept = [gpu for gpu in fitting if not gpu.taken]
        if not kept and insist:
            kept = fitting
        if not kept:
            return replace(self, all_taken=bool(fitting))
        passed_over = tuple(gpu for gpu in self.listed if gpu not in kept)
        for gpu in passed_over:
            reason = "it is in use" if gpu in fitting else "torch cannot use it"
            log.info("The %s is left alone: %s.", gpu.name, reason)
        return replace(self, listed=tuple(kept), passed_over=passed_over)

    def _fits(self, gpu: Gpu) -> bool:
        """Returns whether this build of torch can run on the GPU."""
        if gpu.mode == PROHIBITED:
            return False
        if not self.built_for:
            return True
        return any(_runs_on(architecture, gpu) for architecture in self.built_for)

    @property
    def build(self) -> str:
        target = f"CUDA {self.cuda}" if self.cuda else "CPUs only"
        return f"torch {self.torch}, built for {target}"

    @property
    def names(self) -> str:
        counts = Counter(gpu.name for gpu in self.listed)
        return ", ".join(f"{count} × {name}" for name, count in counts.items()) or "no GPU"

    def error(self, where: str) -> str:
        """Says why no GPU can be used, and how to fix that. `where` names the machine, as in `This machine`."""
        if not self.listed:
            cause = f"{where} has no NVIDIA GPU or no driver in reach (nvidia-smi lists none), and has {self.build}."
            fix = "In a container, give it the GPUs and put the driver's libraries on LD_LIBRARY_PATH."
            if not self.cuda:
                fix += f" Then install a CUDA build: `{_install_command('cu126')}`."
        elif self.all_taken:
            cause = f"{where} has {self.names}, and someone else is using every GPU that torch supports."
            fix = "Wait, or give `--device cuda` to share the GPUs with the other user."
        elif any(gpu.mode == PROHIBITED for gpu in self.listed):
            cause = f"{where} has a GPU whose compute mode is Prohibited."
            fix = "Ask the machine's administrator to change the mode."
        else:
            # Name the oldest of the GPUs that do not fit, or the oldest of all if every GPU fits.
            gpu = min(self.listed, key=lambda gpu: (self._fits(gpu), gpu.capability))
            cause = (
                f"{where} has {self.names} (driver {gpu.driver}, compute capability {gpu.capability:g}), which "
                f"{self.build}, cannot use."
            )
            fix = self._fix(gpu)
        return f"{cause} {fix} To use CPUs instead, give `--device cpu`."

    def _fix(self, gpu: Gpu) -> str:
        if gpu.driver >= 580 and gpu.capability >= 7.5:
            cuda = "13.0"
        elif gpu.driver >= 525 and gpu.capability < 10:
            cuda = "12.6"
        else:
            return "Update the NVIDIA driver to 580 or later."
        if self.cuda == cuda:
            return "This build of torch fits the GPU, so the driver's libraries may be missing from LD_LIBRARY_PATH."
        build = "cu" + cuda.replace(".", "")
        return f"Install a build that fits: `{_install_command(build)}`."


def _install_command(build: str) -> str:
    return f"pip install torch=={TESTED_TORCH}+{build} --extra-index-url {WHEELS}/{build}"


def allocator_fraction(share: float, gpu_bytes: int) -> float:
    """Returns the fraction of a GPU's memory that torch may allocate for a run with this share.

    The fraction is smaller than the share, to leave room for the CUDA context of each process on the GPU.
    """
    if share >= 1:
        return 1.0
    return max(share - CONTEXT_BYTES / gpu_bytes, share / 2)


def take_gpu(*, insist: bool = False) -> Gpus:
    """Makes the first usable GPU, if there is one, this process's device. Returns the result of `Gpus.chosen`."""
    gpus = Gpus.here().chosen(insist=insist)
    if gpus.usable:
        _select(gpus)
    return gpus


def _select(gpus: Gpus) -> None:
    """Makes the first chosen GPU this process's device. Its UUID finds it, as torch has its own numbering."""
    import torch

    if not gpus.passed_over:
        return
    for number in range(torch.cuda.device_count()):
        uuid = f"GPU-{torch.cuda.get_device_properties(number).uuid}"
        if uuid == gpus.listed[0].uuid:
            torch.cuda.set_device(number)


def _runs_on(architecture: str, gpu: Gpu) -> bool:
    """Returns whether code that was built for an architecture, such as sm_80 or compute_90, runs on the GPU."""
    kind, _, number = architecture.partition("_")
    least_capability = int(number.rstrip("af")) / 10
    if gpu.capability < least_capability:
        return False
    if kind == "sm":  # a binary runs only on GPUs of the same major capability
        return int(least_capability) == int(gpu.capability)
    return True  # PTX code is compiled when it is first used, so it runs on any later GPU


def _listed() -> tuple[Gpu, ...]:
    """Returns the GPUs that nvidia-smi lists and that CUDA_VISIBLE_DEVICES allows, or none if nvidia-smi fails."""
    gpus = []
    try:
        answer = subprocess.run(_QUERY, capture_output=True, text=True, timeout=30, check=True)
        for line in answer.stdout.splitlines():
            index, uuid, name, driver, capability, *memory_and_mode = line.split(", ")
            if not _is_visible(index, uuid):
                continue
            gpu = Gpu(
                name=name,
                driver=int(driver.partition(".")[0]),
                capability=float(capability),
                uuid=uuid,
                used=_used_share(*memory_and_mode[:2]),
                mode="".join(memory_and_mode[2:]),
            )
            gpus.append(gpu)
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()
    return tuple(gpus)


def _used_share(used: str = "", total: str = "") -> float:
    if not (used.isdecimal() and total.isdecimal()):  # a GPU that is split by MIG answers [N/A]
        return 0
    return int(used) / max(1, int(total))


def _is_visible(index: str, uuid: str) -> bool:
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", index).split(",")
    uuid_prefixes = tuple(entry for entry in entries if entry.startswith("GPU-"))
    return index in entries or uuid.startswith(uuid_prefixes)
