import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output
from czsl.cli.forwarding import Search
from czsl.errors import CzslError, InputError

if TYPE_CHECKING:
    from czsl.cluster.launch import Launch

NODE_WAIT = "30m"
launcher_flags = options.together(
    click.option("--dry-run", is_flag=True, help="Write the files, and submit nothing."),
    click.argument("search", nargs=-1, type=click.UNPROCESSED, metavar="-- SEARCH ARGS"),
)


class Pattern(click.ParamType):
    def __init__(self, name: str, pattern: str, example: str) -> None:
        self.name, self.pattern, self.example = name, pattern, example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return (
            value if re.fullmatch(self.pattern, value) else self.fail(f"write it like {self.example}, not '{value}'.")
        )


KUBERNETES_NAME = Pattern("name", r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", "my-name")
SIZE = Pattern("size", r"\d+[KMGT]i?", "16Gi")


@click.group("launch", context_settings={"show_default": True})
def command() -> None:
    """Run a search on a cluster: czsl launch LAUNCHER [OPTIONS] -- SEARCH ARGS."""


@command.command()
@click.option("--nodes", type=click.IntRange(1), default=1)
@click.option("--cpus", type=click.IntRange(1), default=8, help="On each node.")
@click.option("--gpus", type=click.IntRange(0), default=1, help="On each node.")
@click.option(
    "--time", type=Pattern("time", r"(\d+-)?\d+(:\d+){0,2}", "12:00:00"), default="12:00:00", help="The limit."
)
@click.option("--partition")
@click.option("--account")
@click.option("--sbatch", multiple=True, metavar="LINE", help="A further #SBATCH line, as in --sbatch=--mem=32G.")
@click.option("--warning", type=click.IntRange(1, 65_535), default=120, help="Stop this many seconds before the limit.")
@click.option("--max-requeues", type=click.IntRange(0), default=20)
@launcher_flags
def slurm(search: Sequence[str], dry_run: bool, **chosen: Any) -> None:
    """A batch job, on nodes that share this folder and this Python."""
    parsed = Search(search, shares_files=True)
    parsed.check_fits(chosen["cpus"], chosen["gpus"])
    chosen["sbatch"] = [line.removeprefix("#SBATCH").strip() for line in chosen["sbatch"]]
    if wrong := [line for line in chosen["sbatch"] if not line.startswith("-")]:
        raise InputError(f"--sbatch takes one of sbatch's options, as in --sbatch=--mem=32G, not '{wrong[0]}'.")
    chosen |= {"python": sys.executable, "workdir": str(Path.cwd())}
    shared = {"checkpoints": parsed.out / "checkpoints"} if chosen["nodes"] > 1 else {}
    launch = parsed.launch("slurm", chosen, parsed.out, **shared)
    launch.write({"job.sbatch": "job.sbatch", "slurm-submit.sh": "submit.sh"})
    steps = {"Follow it": f"squeue --name {launch.name}; tail -f {_quoted(launch.folder)}/slurm-*.log"}
    _submit(launch, dry_run, "sbatch", {**steps, "Results": _quoted(parsed.out)})


@command.command("ray-job")
@click.option("--address", default="http://127.0.0.1:8265", envvar="RAY_API_SERVER_ADDRESS", help="The Jobs server.")
@click.option(
    "--results", type=Pattern("folder", "/.*", "/data/runs"), help="On the head node. Default: the path of --out."
)
@click.option("--python", default="python", help="The cluster's Python.")
@launcher_flags
def ray_job(search: Sequence[str], dry_run: bool, **chosen: Any) -> None:
    """A job on a running Ray cluster."""
    parsed = Search(search, shares_files=False)
    results = chosen["results"] or parsed.out
    chosen["address"] = chosen["address"] if "://" in chosen["address"] else f"http://{chosen['address']}"
    launch = parsed.launch("ray-job", chosen, results, address="auto")
    launch.write_bundle()
    launch.write({"ray-job-submit.sh": "submit.sh"})
    _submit(launch, dry_run, None, {"Results, on the head node": _quoted(results)})
    if not dry_run:
        from czsl.search.ray_jobs import submit_and_follow

        sys.exit(submit_and_follow(chosen["address"], launch.folder / "bundle"))


@command.command()
@click.option("--image", type=Pattern("image", r"[\w./:@-]+", "registry/czsl:1"), default="czsl:latest")
@click.option("--namespace", type=KUBERNETES_NAME, default="default")
@click.option("--workers", type=click.IntRange(1), default=2)
@click.option("--cpus", type=click.IntRange(1), default=4, help="For each worker.")
@click.option("--gpus", type=click.IntRange(0), default=1, help="For each worker.")
@click.option("--memory", type=SIZE, default="16Gi", help="For each worker.")
@click.option("--claim", type=KUBERNETES_NAME, help="An existing volume claim for results. Default: a new one.")
@click.option("--storage", type=SIZE, default="20Gi", help="The size of a new claim.")
@launcher_flags
def kuberay(search: Sequence[str], dry_run: bool, **chosen: Any) -> None:
    """A RayJob on Kubernetes, and the Dockerfile of its image."""
    parsed, volume = Search(search, shares_files=False), PurePosixPath("/results")
    share = parsed.check_fits(chosen["cpus"], chosen["gpus"]).gpus_per_trial
    results, chosen = volume / parsed.out.name, {**chosen, "results": str(volume), "python": "python"}
    launch = parsed.launch("kuberay", chosen, results, address="auto", gpus_per_trial=share, wait_for_nodes=NODE_WAIT)
    launch.write_bundle()
    launch.write({"rayjob.yaml": "rayjob.yaml", "Dockerfile": "Dockerfile", "kuberay-submit.sh": "submit.sh"})
    steps = {
        "The image": f"docker build --tag {chosen['image']} {_quoted(launch.folder)} && docker push {chosen['image']}",
        "Follow it": f"kubectl logs --follow --namespace {chosen['namespace']} job/{launch.name}",
        "Results": f"{results.name} in the volume claim {chosen['claim'] or 'czsl-results'}",
    }
    _submit(launch, dry_run, "kubectl", steps)


@command.command("ray-up")
@click.option("--region", default="us-west-2")
@click.option("--head-type", default="m5.xlarge")
@click.option("--worker-type", default="g5.xlarge")
@click.option("--cpus", type=click.IntRange(1), default=4, help="Those of the worker type.")
@click.option("--gpus", type=click.IntRange(0), default=1, help="Those of the worker type.")
@click.option("--max-workers", type=click.IntRange(1), default=4)
@launcher_flags
def ray_up(search: Sequence[str], dry_run: bool, **chosen: Any) -> None:
    """An autoscaling cluster on AWS, with spot GPU workers."""
    parsed = Search(search, shares_files=False)
    resources = parsed.check_fits(chosen["cpus"], chosen["gpus"])
    slots = resources.slots([{"CPU": chosen["cpus"], "GPU": chosen["gpus"]}] * chosen["max_workers"])
    wanted = {"gpus_per_trial": resources.gpus_per_trial, "max_concurrent": slots, "wait_for_nodes": NODE_WAIT}
    launch = parsed.launch(
        "ray-up", {**chosen, "python": "python"}, "/home/ubuntu/czsl-results", address="auto", **wanted
    )
    launch.write_bundle()
    launch.write({"cluster.yaml": "cluster.yaml", "ray-up-submit.sh": "submit.sh"})
    steps = {
        "Then, in": _quoted(launch.folder),
        "Follow it": "ray exec cluster.yaml 'tail -f ~/czsl.log'",
        "Fetch the results": "ray rsync-down cluster.yaml '~/czsl-results/' results",
        "End the cluster, and delete what it holds": "ray down cluster.yaml",
    }
    _submit(launch, dry_run, "ray", steps)


def _submit(launch: "Launch", dry_run: bool, program: str | None, steps: Mapping[str, str]) -> None:
    script = launch.folder / "submit.sh"
    output.say(f"Wrote {launch.folder}: {', '.join(sorted(path.name for path in launch.folder.iterdir()))}")
    if dry_run:
        output.say(f"Submit it: {_quoted(script)}")
    elif program and not shutil.which(program):
        raise InputError(
            f"There is no `{program}` on the PATH. Run {_quoted(script)} where there is, or give --dry-run."
        )
    elif program and (status := subprocess.run([script]).returncode):
        raise CzslError(f"`{program}` failed with exit code {status}. Correct the files, and run {_quoted(script)}.")
    for label, step in steps.items():
        output.say(f"{label}: {step}")


def _quoted(path: object) -> str:
    return shlex.quote(str(path))
