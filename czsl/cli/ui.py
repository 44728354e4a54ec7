from pathlib import Path

import click

import czsl
from czsl import options as o
from czsl.cli import options, output


@click.command("ui", cls=options.Command, short_help="Start the MLflow UI.")
@options.flags(o.Output)
@click.option(
    "--port", type=click.IntRange(1, 65_535), default=5000, help="The port on which the UI listens. Default: 5000."
)
def command(out: Path | None, port: int) -> None:
    """Start the MLflow UI on the results. Anyone who has the printed link can open the UI. Ctrl-C stops the UI."""
    ui = czsl.Results(out).ui(port)
    if not ui.server:
        ui.serve(output.say)
    ui.prepare()
    output.say(f"MLFLOW_TRACKING_URI names a server, which has the UI: {ui.server}")
