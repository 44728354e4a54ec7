"""What each kind of cluster takes. The flags of `czsl launch` are made from these."""

import re
from dataclasses import dataclass
from typing import ClassVar

from czsl import fields
from czsl.errors import InputError
from czsl.fields import option

AMI = "resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
_KUBERNETES_NAME, _SIZE = (r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", "my-name"), (r"\d+[KMGT]i?", "16Gi")
_PATTERNS = {  # each with an example
    "time": (r"(\d+-)?\d+(:\d+){0,2}", "12:00:00"),
    "results": ("/.*", "/data/runs"),
    "image": (r"[\w./:@-]+", "registry/czsl:1"),
    "namespace": _KUBERNETES_NAME,
    "claim": _KUBERNETES_NAME,
    "memory": _SIZE,
    "storage": _SIZE,
}


@dataclass(frozen=True)
class Cluster:
    launcher: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            fields.parse(type(self), name, value)
            if name in _PATTERNS and value is not None and not re.fullmatch(_PATTERNS[name][0], value):
                raise InputError(f"--{name}: write it like {_PATTERNS[name][1]}, not '{value}'.")


@dataclass(frozen=True)
class Slurm(Cluster):
    """A batch job, on nodes that share this folder and this Python."""

    launcher = "slurm"
    nodes: int = option(1, "The number of nodes", low=1)
    cpus: int = option(8, "On each node", low=1)
    gpus: int = option(1, "On each node", low=0)
    time: str = option("12:00:00", "The time limit")
    partition: str | None = option(None, "Slurm's partition")
    account: str | None = option(None, "Slurm's account")
    sbatch: list[str] = option([], "A further #SBATCH line, as in --sbatch=--mem=32G", metavar="LINE")
    warning: int = option(120, "Stop this many seconds before the limit", low=1, high=65_535)
    max_requeues: int = option(20, "How often the job may go back into the queue", low=0)


@dataclass(frozen=True)
class RayJob(Cluster):
    """A job on a running Ray cluster."""

    launcher = "ray-job"
    address: str | None = option(None, "The Jobs server. Default: $RAY_API_SERVER_ADDRESS, or http://127.0.0.1:8265")
    results: str | None = option(None, "On the head node. Default: the path of --out", metavar="FOLDER")
    python: str = option("python", "The cluster's Python")


@dataclass(frozen=True)
class KubeRay(Cluster):
    """A RayJob on Kubernetes, and the Dockerfile of its image."""

    launcher = "kuberay"
    image: str | None = option(None, "The name that you will push it under")
    namespace: str = option("default", "The Kubernetes namespace")
    workers: int = option(2, "The number of workers", low=1)
    cpus: int = option(4, "For each worker", low=1)
    gpus: int = option(1, "For each worker", low=0)
    memory: str = option("16Gi", "For each worker", metavar="SIZE")
    claim: str | None = option(None, "An existing volume claim for results. Default: a new one")
    storage: str = option("20Gi", "The size of a new claim", metavar="SIZE")


@dataclass(frozen=True)
class RayUp(Cluster):
    """An autoscaling cluster on AWS, with spot GPU workers."""

    launcher = "ray-up"
    region: str = option("us-west-2", "The AWS region")
    ami: str = option(AMI, "Ubuntu with NVIDIA's driver. Default: AWS's latest")
    head_type: str = option("m5.xlarge", "The head node's instance type")
    worker_type: str = option("g5.xlarge", "The workers' instance type")
    cpus: int = option(4, "Those of the worker type", low=1)
    gpus: int = option(1, "Those of the worker type", low=0)
    max_workers: int = option(4, "The most workers at a time", low=1)
