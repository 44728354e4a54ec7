"""One launcher for each kind of cluster.

A launcher is a function that takes the `Work` to run and the cluster's options. It adds the flags that the command
needs on that kind of cluster, and writes the launch folder from the templates. It returns a `LaunchFolder`, which
tells the user what to do next and can submit the job.
"""

import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from czsl.cluster.folder import Launch, torch_build
from czsl.errors import CzslError, InputError
from czsl.execution.resources import Resources
from czsl.spelling import as_flags

log = logging.getLogger(__name__)

NODE_WAIT = "30m"  # how long a command waits for worker nodes, on a cluster that must first start them
SLURM_CPUS = 8  # by default, a Slurm job asks for at least this many CPUs on each node
_SEARCH_SCRIPT = {"search.sh": "bundle/search.sh"}
UNNAMED_IMAGE = "registry.example.com/you/czsl:1"


@dataclass(frozen=True)
class Work:
    """A command that is to run on the cluster, and that has been checked on this machine."""

    command: str
    flags: Mapping[str, Any]  # the command's flags by their Python keywords, with the values to use on the cluster
    out: Path
    resources: Resources
    force: bool = False
    code: Mapping[str, bytes] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    datasets: Sequence[str] = ()  # the folders of the datasets that the user named by a path
    neighbours: Sequence[tuple[str, Path]] = ()  # pairs of a path in the bundle and the user's folder that it mirrors

    def on_nodes_of(self, options: Mapping[str, Any]) -> Resources:
        """Returns the resources of a trial on the nodes that `options` describe. Raises if a trial does not fit."""
        return self.resources.resolved([{"CPU": options["cpus"], "GPU": options["gpus"]}], "each node has")

    def launch(self, launcher: str, options: Mapping[str, Any], results: object, **defaults: object) -> Launch:
        """Returns a launch whose command writes to `results`. `defaults` fill in flags that the user did not give."""
        flags = dict(self.flags)
        for name, value in defaults.items():
            flags.setdefault(name, value)
        flags["out"] = results
        if options.get("gpus") and self.on_nodes_of(options).gpus_per_trial:
            # The user pays for these GPUs, so the trials must not treat them as only logical GPUs and run on CPUs.
            flags["device"] = "cuda"
        arguments = []
        for name, value in flags.items():
            arguments += _as_arguments(name, value)
        return Launch(
            launcher=launcher,
            command=self.command,
            out=self.out,
            arguments=arguments,
            options=options,
            force=self.force,
            code=self.code,
            files=self.files,
        )


@dataclass(frozen=True)
class LaunchFolder:
    """The files that `czsl.launch` has written. You can read and edit the files before you call `submit`.

    Example:
        >>> launch = czsl.launch(czsl.Slurm(gpus=0), "search", dataset="demo", method="eszsl", trials=3)
        >>> launch.programs
        ['sbatch']
        >>> launch.submit()  # doctest: +SKIP
    """

    folder: Path  # the folder that holds the files
    steps: Mapping[str, str]  # what to do after submitting, such as the command that follows the job
    programs: Sequence[str] = ()  # the programs that `submit.sh` needs
    jobs_server: str | None = None  # the Ray Jobs server, if czsl submits the job there and follows the job
    needs: Sequence[str] = ()  # what you must provide before submitting
    error: str | None = None  # the reason why the launch cannot be submitted yet, or None

    @property
    def script(self) -> str:
        """The path of `submit.sh`, quoted for a shell."""
        return _quoted(self.folder / "submit.sh")

    def submit(self) -> int:
        """Submits the job to the cluster.

        Returns:
            The command's exit code if czsl follows the job to its end, as for a `RayJob`, and otherwise 0.
        """
        if self.jobs_server:
            from czsl.execution.ray.jobs import submit_and_follow

            return submit_and_follow(self.jobs_server, self.folder / "bundle")
        if self.error:
            raise InputError(self.error)
        missing = [program for program in self.programs if not shutil.which(program)]
        if missing:
            raise InputError(
                f"There is no `{missing[0]}` on the PATH. Run {self.script} on a machine that has this program, or "
                "give `--dry-run`."
            )
        status = subprocess.run([self.folder / "submit.sh"]).returncode
        if status:
            raise CzslError(
                f"`{self.programs[0]}` failed with exit code {status}. Correct the files, and run {self.script}."
            )
        return 0


def slurm(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    cpus_to_fill_gpus = work.resources.slots_with_any_cpus(options["gpus"]) * work.resources.cpus_per_trial
    cpus = options["cpus"] or max(SLURM_CPUS, math.ceil(cpus_to_fill_gpus))
    options = {**options, "cpus": cpus}
    work.on_nodes_of(options)  # raises if a trial does not fit on a node
    if cpus < cpus_to_fill_gpus:
        log.warning(
            "%d CPUs a node leave some of its GPUs' slots empty. Filling them takes %g.", cpus, cpus_to_fill_gpus
        )

    sbatch_lines = [line.removeprefix("#SBATCH").strip() for line in options["sbatch"]]
    wrong = [line for line in sbatch_lines if not line.startswith("-")]
    if wrong:
        raise InputError(f"`--sbatch` takes one of sbatch's options, as in `--sbatch=--mem=32G`, not '{wrong[0]}'.")

    # The time budget holds across requeues, so the job script itself passes the remaining time to the command.
    flags = dict(work.flags)
    budget = float(flags.pop("time_budget", math.inf))
    work = replace(work, flags=flags)
    options = {
        **options,
        "sbatch": sbatch_lines,
        "python": sys.executable,
        "budget": math.ceil(budget) if budget < math.inf else None,
    }
    defaults = {"checkpoints": work.out / "checkpoints"} if options["nodes"] > 1 else {}
    launch = work.launch("slurm", options, work.out, **defaults)
    launch.write({"job.sbatch": "job.sbatch", "slurm-submit.sh": "submit.sh"}, folder=str(launch.folder))
    for place, folder in work.neighbours:
        _link_the_rest(launch.folder / "bundle" / place, folder, work.out)
    steps = {
        "Follow it": f"squeue --name {launch.name}; tail -f {_quoted(launch.folder)}/slurm-*.log",
        "Results": _quoted(work.out),
    }
    return LaunchFolder(launch.folder, steps, programs=["sbatch"])


def _link_the_rest(copy: Path, folder: Path, out: Path) -> None:
    """Adds to `copy` a symbolic link to each entry of `folder` that was not copied.

    The job then finds large files and relative paths just as a command on this machine does.
    """
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__pycache__")) or out.is_relative_to(entry):
            continue
        place = copy / entry.name
        if not os.path.lexists(place):
            place.symlink_to(entry)
        elif entry.is_dir() and not place.is_symlink() and place.name != "czsl":
            _link_the_rest(place, entry, out)


def ray_job(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    results = options["results"] or work.out
    address = options["address"] or os.environ.get("RAY_API_SERVER_ADDRESS") or "http://127.0.0.1:8265"
    if "://" not in address:
        address = f"http://{address}"
    launch = work.launch("ray-job", {**options, "address": address}, results, address="auto")
    launch.write({"ray-job-submit.sh": "submit.sh", **_SEARCH_SCRIPT})
    return LaunchFolder(launch.folder, {"Results, on the head node": _quoted(results)}, jobs_server=address)


def kuberay(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    gpus_per_trial = work.on_nodes_of(options).gpus_per_trial
    volume = PurePosixPath("/results")
    results = volume / work.out.name
    options = {
        **options,
        "results": str(volume),
        "python": "python",
        "data": _data_mount(work, options, volume),
        "tolerations": [_toleration(given) for given in options["tolerations"]],
    }
    launch = work.launch(
        "kuberay", options, results, address="auto", gpus_per_trial=gpus_per_trial, wait_for_nodes=NODE_WAIT
    )

    # A node caches an image by its tag, so the tag must change whenever the code changes.
    image_name = options["image"] or UNNAMED_IMAGE
    has_tag = ":" in image_name.rpartition("/")[2]
    separator = "-" if has_tag else ":"
    image = f"{image_name}{separator}{launch.code_digest}"

    places = {
        "rayjob.yaml": "rayjob.yaml",
        "Dockerfile": "Dockerfile",
        "fetch.yaml": "fetch.yaml",
        "kuberay-submit.sh": "submit.sh",
        "kuberay-fetch.sh": "fetch.sh",
        **_SEARCH_SCRIPT,
    }
    launch.write(places, image=image, out=str(results))
    steps = {
        "Follow it": f"kubectl logs --follow --namespace {options['namespace']} job/{launch.name}",
        "Fetch the results, once it has ended": f"{_quoted(launch.folder / 'fetch.sh')} results",
    }
    error = None
    if image_name == UNNAMED_IMAGE:
        error = as_flags("Name the image with `--image REGISTRY/NAME:TAG`. Then build and push it, as above.")
    return LaunchFolder(launch.folder, steps, programs=["kubectl"], needs=_kuberay_needs(launch, image), error=error)


def _kuberay_needs(launch: Launch, image: str) -> list[str]:
    """Lists what the user must provide before the job can run."""
    options = launch.options
    needs = [
        f"the image, in a registry that the cluster pulls from: docker build --tag {image} {_quoted(launch.folder)} "
        f"&& docker push {image}",
        _torch_note(launch),
        f"the KubeRay operator, 1.6 or later, and the namespace {options['namespace']}",
    ]
    if options["claim"]:
        needs.append(f"the volume claim {options['claim']}")
    elif options["storage_class"]:
        needs.append(f"the storage class {options['storage_class']}")
    else:
        needs.append("a default storage class")
    if options["data"]:
        needs.append(f"the volume claim {options['data_claim']}, with what belongs in {options['data']}")
    if options["gpus"]:
        needs.append("nodes with NVIDIA's driver and device plugin")
    needs.append("a Secret called czsl, if MLflow or a bucket needs credentials")
    return needs


def _data_mount(work: Work, options: Mapping[str, Any], volume: PurePosixPath) -> str | None:
    """Returns where to mount the volume claim with the data: at the data root, or at the folder of the datasets.

    The result is None if no data lies outside `volume`, which holds the results.
    """
    data_roots = [PurePosixPath(work.flags["data_root"])] if "data_root" in work.flags else []
    roots = list(data_roots)
    for dataset in work.datasets:
        folder = PurePosixPath(dataset)
        if not any(folder.is_relative_to(root) for root in data_roots):
            roots.append(folder.parent)
    outside = [root for root in roots if not root.is_relative_to(volume)]
    if not outside:
        if options["data_claim"]:
            raise InputError(
                "`--data-claim` is mounted at the search's data root. Give the search one, as in `--data-root /data`."
            )
        return None
    if options["data_claim"]:
        mount = os.path.commonpath(outside)
        if mount != "/":
            return mount
    raise InputError(
        f"Nothing in a pod would hold {outside[0]}. Keep the data under one folder, and name the volume claim "
        "that holds it with `--data-claim`."
    )


def _toleration(given: object) -> dict[str, Any]:
    """Returns a toleration in Kubernetes's own form. `given` has that form, or is a taint as kubectl writes it."""
    if isinstance(given, Mapping):
        return dict(given)
    taint = re.fullmatch(r"([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?", str(given))
    if not taint:
        raise InputError(f"Write the toleration '{given}' like nvidia.com/gpu:NoSchedule, or like team=vision.")
    key, value, effect = taint.groups()
    toleration = {"key": key, "operator": "Equal" if value else "Exists", "value": value, "effect": effect}
    return {name: text for name, text in toleration.items() if text}


def ray_up(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    resources = work.on_nodes_of(options)
    worker = {"CPU": options["cpus"], "GPU": options["gpus"]}
    slots = resources.slots([worker] * options["max_workers"])
    checkpoints = urlsplit(resources.checkpoints or "")
    bucket = checkpoints.hostname if checkpoints.scheme == "s3" else None
    options = {**options, "python": "python", "bucket": bucket}
    launch = work.launch(
        "ray-up",
        options,
        "/home/ubuntu/czsl-results",
        address="auto",
        gpus_per_trial=resources.gpus_per_trial,
        max_concurrent=slots,
        wait_for_nodes=NODE_WAIT,
    )
    launch.write(
        {"cluster.yaml": "cluster.yaml", "roles.yaml": "roles.yaml", "ray-up-submit.sh": "submit.sh", **_SEARCH_SCRIPT}
    )
    steps = {
        "Then, in": _quoted(launch.folder),
        "Follow it": "ray exec cluster.yaml 'tail -f ~/czsl.log'",
        "Fetch the results": "ray rsync-down cluster.yaml '~/czsl-results/' results",
        "End the cluster, and delete what it holds": "ray down cluster.yaml",
        "Delete its roles": shlex.join(
            ["aws", "cloudformation", "delete-stack", "--region", options["region"], "--stack-name", launch.name]
        ),
    }
    needs = [
        "the cluster extra, the AWS command line, and credentials that may create EC2 instances and IAM roles",
        f"a quota for {options['max_workers']} spot {options['worker_type']} in {options['region']}",
        _torch_note(launch),
    ]
    if bucket:
        needs.append(f"the bucket {bucket}")
    return LaunchFolder(launch.folder, steps, programs=["ray", "aws"], needs=needs)


LAUNCHERS = {"slurm": slurm, "ray-job": ray_job, "kuberay": kuberay, "ray-up": ray_up}


def _torch_note(launch: Launch) -> str:
    build = torch_build(on_gpus=launch.on_gpus) or "PyPI's (CUDA 13: driver 580 or later)"
    return f"nodes that fit torch's build, which is {build}; bundle/requirements.txt names it"


def _as_arguments(name: str, value: object) -> list[list[str]]:
    """Returns the command-line words for a keyword, as one list for each time that its flag is given."""
    if name == "file":  # a positional argument, which has no flag
        return [[str(value)]]
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return [[flag]]
    if isinstance(value, Mapping):
        arguments = []
        for key, entry in value.items():
            text = ",".join(map(str, entry)) if isinstance(entry, list) else entry
            arguments.append([flag, f"{key}={text}"])
        return arguments
    if isinstance(value, tuple | list):
        return [[flag, str(entry)] for entry in value]
    return [[flag, str(value)]]


def _quoted(path: object) -> str:
    return shlex.quote(str(path))
