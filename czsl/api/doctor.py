"""`czsl.doctor`: what a search would use, and what is wrong with it."""

from dataclasses import asdict, dataclass
from typing import Any, Unpack

from czsl.api.arguments import for_caller, takes
from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import DoctorKeywords
from czsl.execution.machines import Machine
from czsl.execution.ray.executor import OnRay
from czsl.execution.resources import Resources
from czsl.files import nearest_existing
from czsl.labels import MISSING
from czsl.report.tables.table import Table
from czsl.request import DoctorRequest
from czsl.storage.runs import Store
from czsl.tracking import database
from czsl.tracking.server_check import server_fault

GIB = 2**30
LEAST_MEMORY = 4 * GIB
LEAST_SHARED_MEMORY = GIB // 2
LEAST_DISK = GIB


@dataclass(frozen=True, repr=False)
class Diagnosis(Shown):
    """The result of `czsl.doctor`, which describes the machines that a search would use.

    Example:
        >>> diagnosis = czsl.doctor(device="cpu")
        >>> [machine.device for machine in diagnosis.machines]
        ['cpu']
    """

    machines: list[Machine]  # each machine's device, cores, memory and free disk space
    store: str  # a description of where MLflow stores its records
    problems: list[str]  # the problems that you must fix before a search
    advice: list[str]  # suggestions that you may ignore

    def parts(self) -> list[Table | str]:
        facts = [self._facts(machine) for machine in self.machines]
        rows = [[name, *(each[name] for each in facts)] for name in facts[0]] if facts else []
        table = Table("doctor", "A search would use:", ["", *(machine.name for machine in self.machines)], rows)
        found = [*(f"Problem: {text}" for text in self.problems), *(f"Note: {text}" for text in self.advice)]
        return [table, f"MLflow store: {self.store}", "\n".join(found) or "Nothing is wrong."]

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        found = {"passed": not self.problems, "problems": self.problems, "advice": self.advice}
        machines = [{"cards" if key == "gpus" else key: x for key, x in asdict(each).items()} for each in self.machines]
        return {**found, "machines": machines, "mlflow": self.store}

    def _facts(self, machine: Machine) -> dict[str, str]:
        return {
            "device": machine.device,
            "GPUs": machine.gpus.names,
            "build": machine.gpus.build,
            "cores": str(machine.cores),
            "memory": _size(machine.memory),
            "free shared memory": _size(machine.shared_memory),
            "free disk": _size(machine.disk),
            "a tiny step": "FAILED" if machine.step else "passed",
        }


@takes(DoctorRequest)
@public_call()
def doctor(**options: Unpack[DoctorKeywords]) -> Diagnosis:
    """Checks that this machine, or a Ray cluster, can run a search. The check trains one tiny step on the device.

    Returns:
        A `Diagnosis`, which lists the hardware and the problems.

    Example:
        >>> diagnosis = czsl.doctor(device="cpu")
        >>> len(diagnosis.machines)
        1
    """
    request = DoctorRequest.of(options)
    resources = Resources(**request.where)
    out = request.output.out
    problems = []
    if resources.address:
        with OnRay(resources, Store(out), []) as cluster:
            surveyed = cluster.survey()
        machines = surveyed.machines
        problems += surveyed.failures
        offering = surveyed.with_gpus
    else:
        machines = [Machine.here(nearest_existing(out), resources.device, choose=True)]
        offering = [machines[0].name] if resources.device == "cuda" else []
    if resources.device == "cuda" and not offering:
        problems.append("No node offers a GPU.")
    for machine in machines:
        offered = resources.may_use_gpus and (machine.gpus.listed or machine.name in offering)
        if offered and not machine.gpus.usable:
            problems.append(machine.gpus.error(machine.name))
        if machine.step:
            problems.append(f"{machine.name}: {machine.step}")
        if machine.disk < LEAST_DISK:
            problems.append(
                f"{machine.name} has {_size(machine.disk)} of free disk. Make room, or give another `--out`."
            )
    store, fault = database.examine(out)
    fault = fault or server_fault()
    if fault:
        problems.append(fault)
    advice = [text for machine in machines for text in _advice(machine)]
    return Diagnosis(machines, store, list(map(for_caller, problems)), list(map(for_caller, advice)))


def _advice(machine: Machine) -> list[str]:
    found = []
    if machine.memory < LEAST_MEMORY:
        found.append(f"{machine.name} has little memory for Ray. Give `--in-process`.")
    if machine.shared_memory is not None and machine.shared_memory < LEAST_SHARED_MEMORY:
        found.append(
            f"{machine.name} has little shared memory, so Ray will use the disk. "
            "In Docker, use `docker run --shm-size=4g`."
        )
    return found


def _size(size: int | None) -> str:
    return MISSING if size is None else f"{size / GIB:,.1f} GiB"
