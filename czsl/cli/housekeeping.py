from pathlib import Path

import click

from czsl.cli import options, output
from czsl.errors import InputError


@click.command("list", cls=options.Command)
@options.out
@options.as_json
def list_(out: Path, json: bool) -> None:
    """Show the studies that --out holds."""
    from czsl.api.results import Results

    with output.answer(json) as answer:
        output.say(Results(out))
        answer["studies"] = Results(out).listing() if json else []


@click.command("remove", cls=options.Command)
@click.argument("name", metavar="STUDY", required=False)
@click.option("--study", metavar="ID", help="The same as STUDY.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.out
@options.as_json
def remove(name: str | None, study: str | None, yes: bool, out: Path, json: bool) -> None:
    """Delete the study with the id or name STUDY, the runs that only it uses, and its records in MLflow."""
    from czsl.api.results import Results

    if len(typed := {name, study} - {None}) != 1:
        raise InputError("Name one study, by its id or its name. `czsl list` shows them.")
    with output.answer(json) as answer:
        record = Results(out).study(typed.pop()).record
        output.note(f"{record.folder.name}, with {sum(record.counts().values())} trials: {record.plan.describe()}")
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
