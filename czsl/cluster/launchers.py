"""Each kind of cluster: which flags it sets for the search, which files it needs, and how it is submitted."""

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

log = logging.getLogger(__name__)

NODE_WAIT, SLURM_CPUS = "30m", 8
_SCRIPT = {"search.sh": "bundle/search.sh"}
UNNAMED_IMAGE = "registry.example.com/you/czsl:1"


@dataclass(frozen=True)
class Work:
    """What is to run on the cluster, checked here."""

    command: str
    flags: Mapping[str, Any]  # as keywords, and as the cluster must be given them
    out: Path
    resources: Resources
    force: bool = False
    code: Mapping[str, bytes] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    datasets: Sequence[str] = ()  # the folders of those that were named by a path
    neighbours: Sequence[tuple[str, Path]] = ()  # places in the bundle, with the user's folders that they stand for

    def on_nodes_of(self, options: Mapping[str, Any]) -> Resources:
        return self.resources.resolved([{"CPU": options["cpus"], "GPU": options["gpus"]}], "each node has")

    def launch(self, launcher: str, options: Mapping[str, Any], results: object, **defaults: object) -> Launch:
        unset = {name: value for name, value in defaults.items() if name not in self.flags}
        flags = {**self.flags, **unset, "out": results}
        if options.get("gpus") and self.on_nodes_of(options).gpus_per_trial:
            flags["device"] = "cuda"  # GPUs that were paid for must not be taken for logical ones
        arguments = [words for name, value in flags.items() for words in _spelt(name, value)]
        return Launch(launcher, self.command, self.out, arguments, options, self.force, self.code, self.files)


@dataclass(frozen=True)
class LaunchFolder:
    """The files of a launch, which you can read and edit before `submit`."""

    folder: Path
    steps: Mapping[str, str]  # what the user does next
    programs: Sequence[str] = ()  # that `submit.sh` needs
    jobs_server: str | None = None  # to which czsl itself submits, to get the search's exit code
    needs: Sequence[str] = ()  # what the user must provide first
    error: str | None = None  # why it cannot be submitted as it stands

    @property
    def script(self) -> str:
        return _quoted(self.folder / "submit.sh")

    def submit(self) -> int:
        """Returns the search's exit code if it is followed to its end, and otherwise 0."""
        if self.jobs_server:
            from czsl.execution.ray.jobs import submit_and_follow

            return submit_and_follow(self.jobs_server, self.folder / "bundle")
        if self.error:
            raise InputError(self.error)
        if missing := [program for program in self.programs if not shutil.which(program)]:
            raise InputError(
                f"There is no `{missing[0]}` on the PATH. Run {self.script} where there is, or give --dry-run."
            )
        if status := subprocess.run([self.folder / "submit.sh"]).returncode:
            raise CzslError(
                f"`{self.programs[0]}` failed with exit code {status}. Correct the files, and run {self.script}."
            )
        return 0


def slurm(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    filling = work.resources.slots_with_any_cpus(options["gpus"]) * work.resources.cpus_per_trial
    options = {**options, "cpus": options["cpus"] or max(SLURM_CPUS, math.ceil(filling))}
    work.on_nodes_of(options)
    if options["cpus"] < filling:
        log.warning(
            "%d CPUs a node leave some of its GPUs' slots empty. Filling them takes %g.", options["cpus"], filling
        )
    lines = [line.removeprefix("#SBATCH").strip() for line in options["sbatch"]]
    if wrong := [line for line in lines if not line.startswith("-")]:
        raise InputError(f"--sbatch takes one of sbatch's options, as in --sbatch=--mem=32G, not '{wrong[0]}'.")
    budget = float(work.flags.get("time_budget", math.inf))
    work = replace(work, flags={name: value for name, value in work.flags.items() if name != "time_budget"})
    options = {
        **options,
        "sbatch": lines,
        "python": sys.executable,
        "budget": math.ceil(budget) if budget < math.inf else None,
    }
    shared = {"checkpoints": work.out / "checkpoints"} if options["nodes"] > 1 else {}
    launch = work.launch("slurm", options, work.out, **shared)
    launch.write({"job.sbatch": "job.sbatch", "slurm-submit.sh": "submit.sh"}, folder=str(launch.folder))
    for place, folder in work.neighbours:
        _link_the_rest(launch.folder / "bundle" / place, folder, work.out)
    follow = f"squeue --name {launch.name}; tail -f {_quoted(launch.folder)}/slurm-*.log"
    return LaunchFolder(launch.folder, {"Follow it": follow, "Results": _quoted(work.out)}, ["sbatch"])


def _link_the_rest(copy: Path, folder: Path, out: Path) -> None:
    """Links what was not copied, so that large files and relative paths are found as they are here."""
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__pycache__")) or out.is_relative_to(entry):
            continue
        if not os.path.lexists(place := copy / entry.name):
            place.symlink_to(entry)
        elif entry.is_dir() and not place.is_symlink() and place.name != "czsl":
            _link_the_rest(place, entry, out)


def ray_job(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    results = options["results"] or work.out
    address = options["address"] or os.environ.get("RAY_API_SERVER_ADDRESS") or "http://127.0.0.1:8265"
    address = address if "://" in address else f"http://{address}"
    launch = work.launch("ray-job", {**options, "address": address}, results, address="auto")
    launch.write({"ray-job-submit.sh": "submit.sh", **_SCRIPT})
    return LaunchFolder(launch.folder, {"Results, on the head node": _quoted(results)}, jobs_server=address)


def kuberay(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    volume, share = PurePosixPath("/results"), work.on_nodes_of(options).gpus_per_trial
    results, named, namespace = volume / work.out.name, options["image"] or UNNAMED_IMAGE, options["namespace"]
    options = {**options, "results": str(volume), "python": "python", "data": _data_mount(work, options, volume)}
    options["tolerations"] = [*map(_toleration, options["tolerations"])]
    launch = work.launch("kuberay", options, results, address="auto", gpus_per_trial=share, wait_for_nodes=NODE_WAIT)
    image = f"{named}{'-' if ':' in named.rpartition('/')[2] else ':'}{launch.code_digest}"  # a node caches a tag
    own = {"rayjob.yaml": "rayjob.yaml", "Dockerfile": "Dockerfile", "fetch.yaml": "fetch.yaml"}
    launch.write(
        {**own, "kuberay-submit.sh": "submit.sh", "kuberay-fetch.sh": "fetch.sh", **_SCRIPT},
        image=image,
        out=str(results),
    )
    steps = {
        "Follow it": f"kubectl logs --follow --namespace {namespace} job/{launch.name}",
        "Fetch the results, once it has ended": f"{_quoted(launch.folder / 'fetch.sh')} results",
    }
    storage = f"the storage class {options['storage_class']}" if options["storage_class"] else "a default storage class"
    needs = [
        f"the image, in a registry that the cluster pulls from: docker build --tag {image} {_quoted(launch.folder)} "
        f"&& docker push {image}",
        _torch_note(launch),
        f"the KubeRay operator, 1.6 or later, and the namespace {namespace}",
        f"the volume claim {options['claim']}" if options["claim"] else storage,
        *(
            [f"the volume claim {options['data_claim']}, with what belongs in {options['data']}"]
            if options["data"]
            else []
        ),
        *(["nodes with NVIDIA's driver and device plugin"] if options["gpus"] else []),
        "a Secret called czsl, if MLflow or a bucket needs credentials",
    ]
    unnamed = "Name the image with --image REGISTRY/NAME:TAG. Then build and push it, as above."
    return LaunchFolder(
        launch.folder, steps, ["kubectl"], needs=needs, error=unnamed if named == UNNAMED_IMAGE else None
    )


def _data_mount(work: Work, options: Mapping[str, Any], volume: PurePosixPath) -> str | None:
    """Where the claim with the data goes: at the data root, or at the folder that holds the datasets."""
    roots = [PurePosixPath(work.flags["data_root"])] if "data_root" in work.flags else []
    roots += [
        folder.parent for folder in map(PurePosixPath, work.datasets) if not any(map(folder.is_relative_to, roots))
    ]
    if not (outside := [root for root in roots if not root.is_relative_to(volume)]):
        if options["data_claim"]:
            raise InputError("--data-claim is mounted at the search's --data-root. Give one, such as /data.")
        return None
    if not options["data_claim"] or (mount := os.path.commonpath(outside)) == "/":
        raise InputError(
            f"Nothing in a pod would hold {outside[0]}. Keep the data under one folder, and name the volume claim "
            "that holds it with --data-claim."
        )
    return mount


def _toleration(given: object) -> dict[str, Any]:
    """Takes Kubernetes's own form, or a taint as kubectl writes it."""
    if isinstance(given, Mapping):
        return dict(given)
    if not (
        parts := re.fullmatch(r"([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?", str(given))
    ):
        raise InputError(f"Write the toleration '{given}' like nvidia.com/gpu:NoSchedule, or like team=vision.")
    found = {"key": parts[1], "operator": "Equal" if parts[2] else "Exists", "value": parts[2], "effect": parts[3]}
    return {key: value for key, value in found.items() if value}


def ray_up(work: Work, options: Mapping[str, Any]) -> LaunchFolder:
    resources = work.on_nodes_of(options)
    slots = resources.slots([{"CPU": options["cpus"], "GPU": options["gpus"]}] * options["max_workers"])
    wanted = {"gpus_per_trial": resources.gpus_per_trial, "max_concurrent": slots, "wait_for_nodes": NODE_WAIT}
    place = urlsplit(resources.checkpoints or "")
    options = {**options, "python": "python", "bucket": place.hostname if place.scheme == "s3" else None}
    launch = work.launch("ray-up", options, "/home/ubuntu/czsl-results", address="auto", **wanted)
    launch.write(
        {"cluster.yaml": "cluster.yaml", "roles.yaml": "roles.yaml", "ray-up-submit.sh": "submit.sh", **_SCRIPT}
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
        *([f"the bucket {options['bucket']}"] if options["bucket"] else []),
    ]
    return LaunchFolder(launch.folder, steps, ["ray", "aws"], needs=needs)


LAUNCHERS = {"slurm": slurm, "ray-job": ray_job, "kuberay": kuberay, "ray-up": ray_up}


def _torch_note(launch: Launch) -> str:
    build = torch_build(launch.on_gpus) or "PyPI's (CUDA 13: driver 580 or later)"
    return f"nodes that fit torch's build, which is {build}; bundle/requirements.txt names it"


def _spelt(name: str, value: object) -> list[list[str]]:
    flag = f"--{name.replace('_', '-')}"
    if name == "file":
        return [[str(value)]]
    if isinstance(value, Mapping):
        value = tuple(f"{key}={','.join(map(str, x)) if isinstance(x, list) else x}" for key, x in value.items())
    if value is True:
        return [[flag]]
    return [[flag, str(entry)] for entry in (value if isinstance(value, tuple | list) else [value])]


def _quoted(path: object) -> str:
    return shlex.quote(str(path))
