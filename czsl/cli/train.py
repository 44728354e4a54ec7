from typing import Any

import click

import czsl
from czsl.cli import options, output
from czsl.request import TrainRequest


@click.command("train", cls=options.Command, short_help="Train one configuration.")
@options.flags(TrainRequest)
@options.as_json
def command(json: bool, **flags: Any) -> None:
    """Train and score one configuration, without Ray.

    A test run trains on the training and validation images together.
    """
    with output.answer(json) as answer:
        run = czsl.train(**options.given(flags))
        output.say(f"\n{run}")
        output.say(f"The accuracy of each class after each task is in {run.path}.")
        if flags["save"]:
            output.say(f"The model is in {flags['save']}.")
        if run.registered:
            version = run.registered_version
            output.say(f"In MLflow, the model is version {version}, and {run.registered} now names that version.")
        if flags["diagnostics"]:
            output.say(f"The diagnostics are in {run.path.with_suffix('')}.")
        answer |= run.to_dict()
