from typing import Any

import click

from czsl.cli import options, output
from czsl.errors import CzslError, InputError, canonical

experiment_flags = options.together(
    click.option(
        "--seeds",
        type=click.IntRange(1, 1000),
        help="Whole repeats of each row: its search, calibration and run. Default: 5.",
    ),
    click.option("--orders", type=click.IntRange(1, 1000), metavar="N", help="Repeat it all in N class orders."),
    click.option("--against", metavar="ROW", help="The row that the others are judged against. Default: the first."),
    click.option(
        "--margin",
        type=options.Amount(0, 100, min_open=True),
        metavar="X",
        help="Also judge whether a row is no worse by more than X points.",
    ),
    click.option("--tune-on", metavar="DATASET", help="Pick the hyperparameters on this other dataset."),
    click.option(
        "--on", type=options.one_of("val", "test"), help="The images to score. Default: test; in a sweep, val."
    ),
    click.option(
        "--objective",
        type=options.one_of(*options.OBJECTIVES, "BWT", "forgetting", "lastH"),
        help="The metric that is tuned and judged. Default: mHA.",
    ),
    options.metrics,
    click.option("--name", help="A name for it, which serves wherever its id does."),
    click.option("--dry-run", is_flag=True, help="Count the runs and estimate their time."),
    options.harmless_edit,
    options.mlflow_experiment,
    options.resource_flags,
    options.out,
    options.as_json,
)


def trials_flag(default: str) -> options.Decorator:
    return click.option(
        "--trials", type=click.IntRange(0, 100_000), help=f"Of each repeat's search; 0 is none. Default: {default}."
    )


def _values(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> dict[str, list[str]]:
    vary: dict[str, list[str]] = {}
    for key, equals, values in (text.partition("=") for text in typed):
        if not equals or not values.strip():
            raise click.BadParameter(f"'{key}' must be KEY=A,B,C, with no spaces, as in lambda_i=0,1,10.")
        if canonical(key) in map(canonical, vary):
            raise click.BadParameter(f"{key.strip()} is varied twice. List its values once.")
        vary[key.strip()] = [value.strip() for value in values.strip(" []").split(",") if value.strip()]
    return vary


@click.command("compare", cls=options.Command)
@options.run_flags(several=True)
@click.option("--space", metavar="FILE", help="The search space of your own method.")
@trials_flag("8, or 2 with --quick")
@experiment_flags
def compare(**flags: Any) -> None:
    """Repeat a whole search and test run of each method, on equal terms, and judge each against the first.

    A method may bring its own fields, space and label: --method 'icgzsl epochs=5 space=wide label=ICGZSL'.
    All are calibrated, unless --set seen_offset=0.
    """
    _carry_out("compare", **flags)


@click.command("sweep", cls=options.Command)
@click.option("--vary", multiple=True, metavar="KEY=A,B,C", callback=_values, help="A field or a protocol option.")
@click.option("--config", type=options.UserPath(), help="A file from `czsl export`, which every row starts from.")
@options.run_flags(several=True)
@trials_flag("0")
@experiment_flags
def sweep(**flags: Any) -> None:
    """Run one method over every combination of some values, on validation images, and judge each against the first."""
    _carry_out("sweep", **flags)


@click.command("experiment", cls=options.Command)
@click.argument("file", required=False)
@click.option("--list", "listing", is_flag=True, help="Name the bundled experiments.")
@options.run_flags(several=True, method=False)
@trials_flag("the file's")
@experiment_flags
def experiment(listing: bool, **flags: Any) -> None:
    """Run the rows × datasets of a YAML FILE, or of a bundled table of the papers. Flags narrow or shrink it."""
    if not listing:
        _carry_out("experiment", **flags)
        return
    if options.given(flags).keys() - {"json", "out"}:
        raise InputError("--list only names the bundled experiments. Leave out the rest, or --list.")
    from czsl.experiments.design_file import bundled_experiments
    from czsl.yaml_files import read_yaml

    with output.answer(flags["json"]) as answer:
        titles = {name: read_yaml(path)["title"] for name, path in bundled_experiments().items()}
        answer["experiments"] = [{"name": name, "title": title} for name, title in titles.items()]
        output.say("\n".join(f"{name:22}{title}" for name, title in titles.items()))


def _carry_out(command: str, json: bool, **flags: Any) -> None:
    with output.answer(json) as answer:
        from czsl.api.comparing import ExperimentRequest
        from czsl.api.comparison import Comparison

        found = ExperimentRequest.of(command, options.given(flags)).carry_out()
        output.say(f"\n{found}")
        answer |= found.to_dict()
        if isinstance(found, Comparison):
            where = [] if flags["out"] == options.DEFAULT_OUT else ["--out", flags["out"]]
            output.say(f"\nNext:\n  {output.command_line('report', '--study', found.id, *where)}")
    if isinstance(found, Comparison) and found.errors:
        raise CzslError("\n".join(found.errors))
