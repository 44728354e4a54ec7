from pathlib import Path

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.errors import InputError


@click.command("list", cls=options.Command, short_help="List the stored studies and experiments.")
@options.flags(o.Output)
@options.as_json
def list_(out: Path | None, json: bool) -> None:
    """List the studies and experiments in the results folder, and show which of them are running.

    The searches of a comparison are counted in the comparison's row. `--json` lists each of them.
    """
    with output.answer(json) as answer:
        output.say(czsl.Results(out))
        if json:
            answer |= czsl.Results(out).to_dict()


@click.command("remove", cls=options.Command, short_help="Delete a study or an experiment.")
@click.argument("name", metavar="STUDY", required=False)
@click.option("--study", metavar="ID", help="Another way to give STUDY.")
@click.option("--yes", "-y", is_flag=True, help="Delete without asking first.")
@options.flags(o.Output)
@options.as_json
def remove(name: str | None, study: str | None, yes: bool, out: Path | None, json: bool) -> None:
    """Delete a study or an experiment, its records in MLflow, and the runs that nothing else uses.

    STUDY is the id or the name of the study or experiment. A comparison's searches are deleted with the comparison,
    except a search that you also ran yourself or that another comparison uses.
    """
    if len(given := {name, study} - {None}) != 1:
        raise InputError("Give the id or the name of one study or comparison. `czsl list` shows the ids.")
    with output.answer(json) as answer:
        name, contents = czsl.Results(out).contents(str(given.pop()))
        output.note(f"This removes {name}, with {contents}")
        if not yes and not _agreed():
            raise InputError("Nothing was removed. Answer y, or give `--yes`.")
        czsl.Results(out).remove(name)
        output.say(f"Removed {name}.")
        answer |= {"removed": name, "studies": czsl.Results(out).to_dict()["studies"]}


def _agreed() -> bool:
    try:
        return click.confirm("The removal cannot be undone. Continue?", err=True)
    except click.Abort:  # there is nobody to ask
        return False
