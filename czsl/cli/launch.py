import re
from collections.abc import Sequence
from typing import Any

import click

from czsl.cli import experiments, options, output
from czsl.cli import search as search_command

COMMANDS = {
    str(each.name): each
    for each in (search_command.command, experiments.compare, experiments.sweep, experiments.experiment)
}
launcher_flags = options.together(
    click.option("--dry-run", is_flag=True, help="Write the files, and submit nothing."),
    options.include,
    options.force,
    click.argument("search", nargs=-1, type=click.UNPROCESSED, metavar="-- [COMMAND] ARGS"),
)


class Pattern(click.ParamType):
    def __init__(self, name: str, pattern: str, example: str) -> None:
        self.name, self.pattern, self.example = name, pattern, example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return (
            value if re.fullmatch(self.pattern, value) else self.fail(f"write it like {self.example}, not '{value}'.")
        )


AMI = "resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
KUBERNETES_NAME = Pattern("name", r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", "my-name")
SIZE = Pattern("size", r"\d+[KMGT]i?", "16Gi")


@click.group("launch", cls=options.Group, context_settings={"show_default": True})
def command() -> None:
    """Run a search on a cluster: czsl launch LAUNCHER [OPTIONS] -- SEARCH ARGS.

    The arguments may begin with compare, sweep or experiment, to run that instead.
    """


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
def slurm(**flags: Any) -> int:
    """A batch job, on nodes that share this folder and this Python."""
    return _launch("slurm", **flags)


@command.command("ray-job")
@click.option("--address", default="http://127.0.0.1:8265", envvar="RAY_API_SERVER_ADDRESS", help="The Jobs server.")
@click.option(
    "--results", type=Pattern("folder", "/.*", "/data/runs"), help="On the head node. Default: the path of --out."
)
@click.option("--python", default="python", help="The cluster's Python.")
@launcher_flags
def ray_job(**flags: Any) -> int:
    """A job on a running Ray cluster."""
    return _launch("ray-job", **flags)


@command.command()
@click.option(
    "--image", type=Pattern("image", r"[\w./:@-]+", "registry/czsl:1"), help="The name that you will push it under."
)
@click.option("--namespace", type=KUBERNETES_NAME, default="default")
@click.option("--workers", type=click.IntRange(1), default=2)
@click.option("--cpus", type=click.IntRange(1), default=4, help="For each worker.")
@click.option("--gpus", type=click.IntRange(0), default=1, help="For each worker.")
@click.option("--memory", type=SIZE, default="16Gi", help="For each worker.")
@click.option("--claim", type=KUBERNETES_NAME, help="An existing volume claim for results. Default: a new one.")
@click.option("--storage", type=SIZE, default="20Gi", help="The size of a new claim.")
@launcher_flags
def kuberay(**flags: Any) -> int:
    """A RayJob on Kubernetes, and the Dockerfile of its image."""
    return _launch("kuberay", **flags)


@command.command("ray-up")
@click.option("--region", default="us-west-2")
@click.option(
    "--ami", default=AMI, help="Ubuntu with NVIDIA's driver. The default is AWS's latest.", show_default=False
)
@click.option("--head-type", default="m5.xlarge")
@click.option("--worker-type", default="g5.xlarge")
@click.option("--cpus", type=click.IntRange(1), default=4, help="Those of the worker type.")
@click.option("--gpus", type=click.IntRange(0), default=1, help="Those of the worker type.")
@click.option("--max-workers", type=click.IntRange(1), default=4)
@launcher_flags
def ray_up(**flags: Any) -> int:
    """An autoscaling cluster on AWS, with spot GPU workers."""
    return _launch("ray-up", **flags)


def _launch(
    launcher: str, search: Sequence[str], dry_run: bool, include: Sequence[str], force: bool, **chosen: Any
) -> int:
    name, words = (search[0], search[1:]) if search and search[0] in COMMANDS else ("search", search)
    flags = options.given(COMMANDS[name].make_context(name, [*words]).params)
    flags |= {"include": (*include, *flags.get("include", ()))} if include else {}
    from czsl.api.launching import write_launch

    written = write_launch(launcher, chosen, name, flags, force)
    output.say(f"Wrote {written.folder}: {', '.join(sorted(path.name for path in written.folder.glob('[!.]*')))}")
    if written.needs:
        output.say("You must provide:\n" + "\n".join(f"  - {need}" for need in written.needs))
    if dry_run:
        output.say(f"Submit it: {written.script}")
    code = 0 if dry_run else written.submit()
    for label, step in written.steps.items():
        output.say(f"{label}: {step}")
    return code
