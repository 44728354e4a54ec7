from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.errors import InputError
from czsl.request import FilterRequest


@click.command("logs", cls=options.Command, short_help="Show what a study's trials printed.")
@options.flags(FilterRequest, o.Output)
@click.option(
    "--trial",
    type=click.IntRange(0),
    metavar="N",
    help="The number of the trial to show. Default: every trial that printed anything.",
)
@click.option(
    "--run",
    metavar="DIGEST",
    help="The id of a stored run to show instead of a trial, such as a run of a confirmation.",
)
@options.as_json
def command(trial: int | None, run: str | None, out: Path | None, json: bool, **filters: Any) -> None:
    """Show what a study's trials printed, and their tracebacks.

    If `--out` holds several studies, choose the study with the flags of `czsl search`.
    """
    if run and (trial is not None or options.given(filters)):
        raise InputError("`--run` names one run by itself. Leave out the flags that choose a study or a trial.")
    with output.answer(json) as answer:
        if run:
            texts = {f"run {run}": czsl.Results(out).output(run)}
        else:
            study = czsl.Results(out).study(**options.given(filters))
            printed = study.outputs() if trial is None else {trial: study.output(trial)}
            texts = {f"trial {number}": text for number, text in printed.items()}
        answer["output"] = texts
        for title, text in texts.items():
            if text:
                output.say(f"--- {title} ---\n{text.rstrip()}")
        if not any(texts.values()):
            output.note("Nothing was printed, and nothing failed.")
