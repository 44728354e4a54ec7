from collections.abc import Callable
from typing import Any

import click

import czsl
from czsl.cli import options, output
from czsl.errors import CzslError, InputError
from czsl.request import CompareRequest, ExperimentRequest, SweepRequest


@click.command("compare", cls=options.Command, short_help="Compare methods on equal terms.")
@options.flags(CompareRequest)
@options.as_json
def compare(dataset: tuple[str, ...], **flags: Any) -> None:
    """Compare methods on equal terms, and judge each method against the first method.

    Each repeat has its own search and test run. A method may have its own hyperparameters, space and label:
    `--method 'icgzsl epochs=5 space=wide label=ICGZSL'`. Each row takes the seen offset past or no offset, whichever
    scores higher on validation images. `--set seen_offset=0` gives all rows one offset.
    """
    _run(czsl.compare, dataset, **flags)


@click.command("sweep", cls=options.Command, short_help="Run one method over a list of values.")
@options.flags(SweepRequest)
@options.as_json
def sweep(**flags: Any) -> None:
    """Run one method with every combination of the values of `--vary`.

    Each combination is judged against the first combination, by default on validation images.
    """
    _run(czsl.sweep, **flags)


@click.command("experiment", cls=options.Command, short_help="Run a table of rows and datasets from a file.")
@click.argument("file", required=False)
@click.option("--list", "listing", is_flag=True, help="List the bundled experiments.")
@options.flags(ExperimentRequest)
@options.as_json
def experiment(file: str | None, listing: bool, **flags: Any) -> None:
    """Run every row of an experiment on every dataset of that experiment.

    FILE is a YAML file, or the name of a bundled experiment such as a table from a paper. Flags override the file, for
    example to make the experiment smaller.
    """
    if not listing:
        _run(czsl.experiment, file, **flags)
        return
    if file or options.given(flags).keys() - {"json", "out"}:
        raise InputError("`--list` only names the bundled experiments. Give `--list` alone, or leave it out.")
    with output.answer(flags["json"]) as answer:
        titles = czsl.bundled_experiments()
        answer["experiments"] = [{"name": name, "title": title} for name, title in titles.items()]
        output.say("\n".join(f"{name:22}{title}" for name, title in titles.items()))


def _run(call: Callable[..., "czsl.Comparison | czsl.Forecast"], *first: object, json: bool, **flags: Any) -> None:
    with output.answer(json) as answer:
        found = call(*first, **options.given(flags))
        output.say(f"\n{found}")
        answer |= found.to_dict()
        if isinstance(found, czsl.Comparison):
            command = output.command_line(
                "report", "--study", flags.get("name") or found.id, *output.where(flags["out"])
            )
            output.say(f"\nNext, write the report, which has the figures and the other tables:\n  {command}")
    if isinstance(found, czsl.Comparison) and found.errors:
        raise CzslError("\n".join(found.errors))
