from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output


@click.command("report", cls=options.Command)
@click.option("--to", type=options.UserPath(file_okay=False), help="The report's folder. Default: report, in --out.")
@options.force
@options.metrics
@options.stored_study_flags
@options.as_json
def command(to: Path | None, out: Path, json: bool, **filters: Any) -> None:
    """Write tables, figures and one HTML page from stored results.

    The flags of `czsl search` narrow it to what matches. --study also takes an experiment's id or name.
    """
    from czsl.api.results import Results

    with output.answer(json) as answer:
        answer["page"] = str(Results(out).report(to, **options.given(filters)))
        output.say(f"Wrote {answer['page']}, with its tables (.md, .csv, .tex) and figures (.svg, .pdf) beside it.")
