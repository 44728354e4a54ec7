"""The options of each kind of cluster. The flags of `czsl launch` are made from these classes.

A site file is a YAML file with a section of default options for each kind of cluster. An option that the user gave
wins over the site file, even if the given value equals czsl's default. So a cluster records which options were given.

A cluster's docstring is also the help of its command. click shows only the text before the form feed in the docstring.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from czsl import fields
from czsl.errors import InputError, choose
from czsl.fields import option
from czsl.yaml_files import as_mapping, read_yaml

AMI = "resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
# Each pair is a pattern that an option's value must match, and an example for the error message.
_KUBERNETES_NAME = (r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", "my-name")
_SIZE = (r"\d+[KMGT]i?", "16Gi")
_PATTERNS = {
    "time": (r"(\d+-)?\d+(:\d+){0,2}", "12:00:00"),
    "results": ("/.*", "/data/runs"),
    "image": (r"[\w./:-]+", "registry/czsl:1"),
    "namespace": _KUBERNETES_NAME,
    "claim": _KUBERNETES_NAME,
    "data_claim": _KUBERNETES_NAME,
    "pull_secret": _KUBERNETES_NAME,
    "storage_class": _KUBERNETES_NAME,
    "memory": _SIZE,
    "storage": _SIZE,
}


@dataclass(frozen=True)
class Cluster:
    launcher: ClassVar[str]

    def __new__(cls, *values: Any, **given: Any) -> Self:
        cluster = super().__new__(cls)
        given_by_position = fields.names(cls)[: len(values)]
        vars(cluster)["_given"] = set(given_by_position) | set(given)
        return cluster

    def at_site(self, file: Path | None) -> Self:
        """Returns a copy in which the site file fills in the options that were not given.

        The site file is `file`, or else $CZSL_SITE, or else site.yaml in czsl's settings folder if that file exists.
        """
        from platformdirs import user_config_path

        named = file or os.environ.get("CZSL_SITE")
        path = Path(named or user_config_path("czsl") / "site.yaml").expanduser()
        if not path.is_file() and not named:
            return self
        document = read_yaml(path)
        try:
            return replace(self, **self._site_options(document))
        except InputError as error:
            raise InputError(f"{path}: {error.marked}") from error

    def _site_options(self, document: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the new value of each option that the site file's section for this launcher changes."""
        kinds = {kind.launcher: kind for kind in Cluster.__subclasses__()}
        sections = {choose("launcher", name, kinds): entries for name, entries in document.items()}
        section = as_mapping(sections.get(self.launcher) or {}, self.launcher)
        options = {}
        for key, value in section.items():
            name = choose("option", key, fields.names(type(self)))
            current = getattr(self, name)
            if isinstance(current, list | tuple):
                # The site's lines come before the lines that the user gave.
                site_lines = value if isinstance(value, list) else [value]
                options[name] = [*site_lines, *current]
            elif name not in vars(self)["_given"]:
                options[name] = fields.parse(type(self), name, value)
        return options

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name != "tolerations":
                fields.parse(type(self), name, value)
            if name in _PATTERNS and value is not None:
                pattern, example = _PATTERNS[name]
                if not re.fullmatch(pattern, value):
                    flag = name.replace("_", "-")
                    raise InputError(f"`--{flag}`: write it like {example}, not '{value}'.")


@dataclass(frozen=True)
class Slurm(Cluster):
    """A batch job on a Slurm cluster, whose nodes share this folder and this Python.

    \f
    Make this object yourself, and pass it to `czsl.launch`.

    Example:
        >>> czsl.Slurm(nodes=2, gpus=4, time="24:00:00").nodes
        2
    """

    launcher = "slurm"
    nodes: int = option(1, "The number of nodes", low=1)
    cpus: int | None = option(
        None,
        "The number of CPUs on each node. Default: enough for the trials that fit on the node's GPUs, and at least 8",
        low=1,
    )
    gpus: int = option(1, "The number of GPUs on each node", low=0)
    time: str = option("12:00:00", "The job's time limit")
    partition: str | None = option(None, "The Slurm partition in which the job runs")
    account: str | None = option(None, "The Slurm account that is charged for the job")
    sbatch: list[str] = option([], "A further #SBATCH line, as in `--sbatch=--mem=32G`", metavar="LINE")
    warning: int = option(120, "How many seconds before the time limit the job stops", low=1, high=65_535)
    max_requeues: int = option(20, "How many times the job may go back into the queue", low=0)
    memory: str | None = option(
        None, "The memory of each node, as in 64G. Default: the cluster's own default", metavar="SIZE"
    )
    setup: list[str] = option([], "A shell command that the job runs first, as in 'module load cuda'", metavar="LINE")


@dataclass(frozen=True)
class RayJob(Cluster):
    """A job on a Ray cluster that is already running.

    \f
    Make this object yourself, and pass it to `czsl.launch`.

    Example:
        >>> czsl.RayJob(results="/data/runs").results
        '/data/runs'
    """

    launcher = "ray-job"
    address: str | None = option(
        None, "The address of the Ray Jobs server. Default: $RAY_API_SERVER_ADDRESS, or http://127.0.0.1:8265"
    )
    results: str | None = option(
        None, "The results folder on the head node. Default: the path of `--out`", metavar="FOLDER"
    )
    python: str = option("python", "The command that starts Python on the cluster")


@dataclass(frozen=True)
class KubeRay(Cluster):
    """A RayJob on Kubernetes, with the Dockerfile of the job's image.

    \f
    Make this object yourself, and pass it to `czsl.launch`.

    Example:
        >>> czsl.KubeRay(image="registry/czsl:1", workers=4).workers
        4
    """

    launcher = "kuberay"
    image: str | None = option(
        None, "The name under which you will push the image. czsl adds a digest of the code to the image's tag"
    )
    namespace: str = option("default", "The Kubernetes namespace")
    workers: int = option(2, "The number of workers", low=1)
    cpus: int = option(4, "The number of CPUs for each worker", low=1)
    gpus: int = option(1, "The number of GPUs for each worker", low=0)
    memory: str = option("16Gi", "The memory of each worker", metavar="SIZE")
    claim: str | None = option(None, "An existing volume claim for the results. Default: a new claim")
    storage: str = option("20Gi", "The size of a new volume claim", metavar="SIZE")
    storage_class: str | None = option(
        None, "The storage class of a new volume claim. Default: the cluster's own default", metavar="NAME"
    )
    data_claim: str | None = option(None, "A volume claim with your data, mounted at `--data-root`", metavar="NAME")
    pull_secret: str | None = option(None, "The Secret for pulling the image", metavar="NAME")
    tolerations: list[Any] = option([], "A node taint that the pods tolerate", metavar="KEY[=VALUE][:EFFECT]")


@dataclass(frozen=True)
class RayUp(Cluster):
    """An autoscaling cluster on AWS, with spot GPU workers.

    \f
    Make this object yourself, and pass it to `czsl.launch`.

    Example:
        >>> czsl.RayUp(region="eu-west-1", max_workers=8).max_workers
        8
    """

    launcher = "ray-up"
    region: str = option("us-west-2", "The AWS region")
    ami: str = option(
        AMI, "The machine image, which must be Ubuntu with NVIDIA's driver. Default: AWS's latest such image"
    )
    head_type: str = option("m5.xlarge", "The head node's instance type")
    worker_type: str = option("g5.xlarge", "The workers' instance type")
    cpus: int = option(4, "The number of CPUs that the workers' instance type has", low=1)
    gpus: int = option(1, "The number of GPUs that the workers' instance type has", low=0)
    max_workers: int = option(4, "The largest number of workers that run at the same time", low=1)
