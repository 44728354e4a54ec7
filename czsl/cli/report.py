from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.request import FilterRequest


@click.command("report", cls=options.Command, short_help="Write tables and figures for a paper.")
@click.option(
    "--to",
    type=options.UserPath(file_okay=False),
    help="The report's folder. Default: the folder report inside `--out`.",
)
@options.flags(o.Overwrite)
@options.flags(o.MetricOptions)
@options.flags(FilterRequest, o.Output)
@options.as_json
def command(to: Path | None, out: Path | None, json: bool, **filters: Any) -> None:
    """Write tables, figures and one HTML page from stored results.

    Flags such as `--dataset` and `--method` narrow the report to the matching results. `--study` takes the name or
    the id of a search or of a comparison. A comparison that was run again is shown only in its latest version.
    """
    with output.answer(json) as answer:
        answer["page"] = str(czsl.Results(out).report(to, **options.given(filters)))
        output.say(f"Wrote {answer['page']}. Open this page in a browser. It links the files of each table and figure.")
