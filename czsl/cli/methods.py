import click

import czsl
from czsl.cli import options, output


@click.command("methods", cls=options.Command, short_help="List the methods, or a method's hyperparameters.")
@click.argument("name", required=False)
@options.as_json
def command(name: str | None, json: bool) -> None:
    """List the bundled methods, or the hyperparameters of NAME: a bundled method, or path/to/file.py:Class."""
    with output.answer(json) as answer:
        listing = czsl.list_methods(name)
        output.say(listing)
        answer |= listing.to_dict()
