from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.api import keywords
from czsl.cli import options, output


@click.command("predict", cls=options.Command)
@click.option(
    "--model",
    type=options.UserPath(exists=True, dir_okay=False),
    required=True,
    help="A file from `czsl train --save`.",
)
@click.option("--method", metavar="FILE.py:CLASS", help="The model's method, unless you have run that very code.")
@options.flags(o.Reuse, *keywords.PREDICT)
@options.as_json
def command(model: Path, method: str | None, harmless_edit: bool, json: bool, **flags: Any) -> None:
    """Classify features or photographs with a saved model, among any classes described to it.

    Without --to, the table goes to standard output.
    """
    with output.answer(json) as answer:
        found = czsl.load(model, method=method, harmless_edit=harmless_edit).predict_files(**options.given(flags))
        answer |= found.to_dict()
        if not (json or flags["to"]):
            output.say(found.to_csv().rstrip())
        if found.agreeing is not None:
            source = flags["features"] or flags["images"]
            output.note(f"{found.agreeing} of {len(found.images)} agree with the labels in {source}.")
