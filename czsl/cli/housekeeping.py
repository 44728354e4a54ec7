from pathlib import Path

import click

from czsl.cli import options, output
from czsl.errors import InputError


@click.command("list", cls=options.Command)
@options.out
@options.as_json
def list_(out: Path, json: bool) -> None:
    """Show the studies and experiments that --out holds."""
    from czsl.api.results import Results

    with output.answer(json) as answer:
        output.say(Results(out))
        if json:
            answer |= {"studies": Results(out).listing(), "experiments": Results(out).experiment_listing()}


@click.command("remove", cls=options.Command)
@click.argument("name", metavar="STUDY", required=False)
@click.option("--study", metavar="ID", help="The same as STUDY.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.out
@options.as_json
def remove(name: str | None, study: str | None, yes: bool, out: Path, json: bool) -> None:
    """Delete STUDY, a study's or an experiment's id or name, the runs that only it uses, and its records in MLflow."""
    from czsl.api.results import Results

    if len(typed := {name, study} - {None}) != 1:
        raise InputError("Name one study, by its id or its name. `czsl list` shows them.")
    with output.answer(json) as answer:
        record = Results(out).named(str(typed.pop()))
        output.note(f"{record.folder.name}, with {record.contents()}")
        if not yes and not _agreed():
            raise InputError("Nothing was removed. Answer y, or give --yes.")
        Results(out).remove(record.folder.name)
        output.say(f"Removed {record.folder.name}.")
        answer |= {"removed": record.folder.name, "studies": Results(out).listing()}


def _agreed() -> bool:
    try:
        return click.confirm("Remove it for good?", err=True)
    except click.Abort:  # there is nobody to ask
        return False
