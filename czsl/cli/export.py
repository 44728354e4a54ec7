from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.errors import InputError
from czsl.request import FilterRequest


@click.command("export", cls=options.Command, short_help="Write the best configuration, or a comparison.")
@options.flags(FilterRequest, o.Output)
@click.option(
    "--to", type=options.UserPath(), help="The file to write, or the folder with `--all`. Default: standard output."
)
@click.option(
    "--all",
    "every",
    is_flag=True,
    help="Write the best configuration of each matching study. Where you have a full search of your own, quick "
    "searches and a comparison's searches are left out.",
)
@click.option(
    "--memory-budget",
    type=click.IntRange(0),
    metavar="N",
    help="Choose the best configuration that keeps at most N feature vectors in memory.",
)
@options.flags(o.Include, o.Overwrite)
@options.as_json
def command(
    to: Path | None,
    every: bool,
    memory_budget: int | None,
    force: bool,
    include: tuple[str, ...],
    out: Path | None,
    json: bool,
    **filters: Any,
) -> None:
    """Write the best configuration as YAML, for `czsl train --config`.

    If a dataset and a method have several studies, the command takes the study that has MLflow's alias best. Choose
    another study with `--study`, or with the flags of `czsl search`. If `--study` names a comparison, the command
    writes a folder from which `czsl experiment` can run the comparison again.
    """
    if every and (to is None or to.is_file()):
        raise InputError("`--all` writes a file for each study. Name their folder with `--to`.")
    with output.answer(json) as answer:
        results = czsl.Results(out)
        if filters["study"] and results.holds_experiment(filters["study"]):
            if to is None or to.is_file():
                raise InputError("A comparison is written as a folder. Name it with `--to`.")
            file = results.experiment(filters["study"]).export(to, include=include, force=force)
            output.say(f"Wrote {to}. To rebuild its table elsewhere:\n  {output.command_line('experiment', str(file))}")
            answer |= {"files": [str(file)], "config": None}
            return
        if include:
            raise InputError(
                "`--include` is for the folder of a comparison. A config holds none of your method's files."
            )
        if to is None:
            study = results.best_study(memory_budget=memory_budget, **options.given(filters))
            best = study.export(memory_budget=memory_budget)
            output.say(best.to_yaml().rstrip())
            answer |= {"files": [], "config": best.config}
            return
        written = results.export(to, every=every, memory_budget=memory_budget, force=force, **options.given(filters))
        for path, best in written.items():
            objective = best.config["result"]["objective"]
            marks = ", ".join(best.shown_marks)
            output.say(f"Wrote {path}: validation {objective} {best.value:.2f} ({marks}).")
        answer |= {"files": [str(path) for path in written], "config": None if every else best.config}
