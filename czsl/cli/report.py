from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output, studies
from czsl.errors import InputError


@click.command("report")
@click.option("--to", type=options.UserPath(file_okay=False), help="The report's folder. Default: report, in --out.")
@options.stored_study_flags
@options.as_json
def command(to: Path | None, **flags: Any) -> None:
    """Write tables, figures and one HTML page from stored results.

    The flags of `czsl search` narrow it to the studies that match. Without them it also shows `czsl train`'s test runs.
    """
    from czsl.report.entries import collect
    from czsl.search.selection import Filter, finished_studies

    everything = studies.chosen(flags) == Filter()
    found = finished_studies(flags["out"]) if everything else studies.matching(flags)
    if not (entries := collect(flags["out"], found, with_trained=everything)):
        raise InputError(f"{flags['out']} holds no result. Run `czsl search` first, or point --out at its results.")
    from czsl.report.page import write_report

    with output.answer(flags["as_json"]) as answer:
        answer["page"] = str(write_report(entries, found, to or flags["out"] / "report"))
        output.say(f"Wrote {answer['page']}, with its tables (.md, .csv, .tex) and figures (.svg, .pdf) beside it.")
