from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.request import FilterRequest


@click.command("report", cls=options.Command, short_help="Write tables and figures for a paper.")
@click.option(
    "--to", type=options.UserPath(file_okay=False), help="The report's folder. Default: the folder report inside --out."
)
@options.flags(o.Overwrite)
@options.flags(o.MetricOptions)
@options.flags(FilterRequest, o.Output)
@options.as_json
def command(to: Path | None, out: Path | None, json: bool, **filters: Any) -> None:
    """Write tables, figures and one HTML page from stored results.

    With the flags of `czsl search`, the report has only matching results. --study also takes an experiment's id or
    name.
    """
    with output.answer(json) as answer:
        answer["page"] = str(czsl.Results(out).report(to, **options.given(filters)))
        output.say(f"Wrote {answer['page']}, with its tables (.md, .csv, .tex) and figures (.svg, .pdf) beside it.")
