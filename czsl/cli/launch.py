from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import experiments, options, output
from czsl.cli import search as search_command
from czsl.errors import InputError

COMMANDS = {
    str(each.name): each
    for each in (search_command.command, experiments.compare, experiments.sweep, experiments.experiment)
}


@click.group("launch", cls=options.Group, short_help="Run a command on a cluster.")
def command() -> None:
    """Run a search on a cluster: czsl launch LAUNCHER [OPTIONS] -- SEARCH ARGS.

    To run another command than a search, begin the arguments with compare, sweep or experiment.
    """


def _launch(
    kind: Any,
    search: Sequence[str],
    dry_run: bool,
    include: Sequence[str],
    force: bool,
    site: Path | None,
    **chosen: Any,
) -> int:
    name, words = (search[0], search[1:]) if search and search[0] in COMMANDS else ("search", search)
    flags = options.given(COMMANDS[name].make_context(name, list(words)).params)
    flags |= {"include": (*include, *flags.get("include", ()))} if include else {}
    if "listing" in flags:
        raise InputError("That would launch nothing. Run it here, as `czsl experiment --list`.")
    written = czsl.launch(kind(**options.given(chosen)), name, force=force, site=site, **flags)  # type: ignore[arg-type]
    output.say(f"Wrote {written.folder}: {', '.join(sorted(path.name for path in written.folder.glob('[!.]*')))}")
    if written.needs:
        output.say("You must provide:\n" + "\n".join(f"  - {need}" for need in written.needs))
    if dry_run:
        output.say(f"Submit it: {written.script}")
    code = 0 if dry_run else written.submit()
    for label, step in written.steps.items():
        output.say(f"{label}: {step}")
    return code


for cluster in (czsl.Slurm, czsl.RayJob, czsl.KubeRay, czsl.RayUp):
    options.together(
        command.command(cluster.launcher, help=cluster.__doc__),
        options.flags(cluster),
        click.option("--dry-run", is_flag=True, help="Write the files, and submit nothing."),
        click.option(
            "--site",
            type=options.UserPath(),
            help="A YAML file with your default options for each kind of cluster. Default: ~/.config/czsl/site.yaml.",
        ),
        options.flag(o.ResourceOptions, "include"),
        options.flags(o.Overwrite),
        click.argument("search", nargs=-1, type=click.UNPROCESSED, metavar="-- [COMMAND] ARGS"),
    )(partial(_launch, cluster))
