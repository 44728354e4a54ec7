from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output
from czsl.errors import InputError


@click.command("export", cls=options.Command)
@options.stored_study_flags
@click.option("--to", type=options.UserPath(), help="The file, or with --all the folder. Default: standard output.")
@click.option("--all", "every", is_flag=True, help="Write the best of every study that matches.")
@click.option("--memory-budget", type=click.IntRange(0), metavar="N", help="Keep at most N feature vectors' worth.")
@options.force
@options.as_json
def command(
    to: Path | None, every: bool, memory_budget: int | None, force: bool, out: Path, json: bool, **filters: Any
) -> None:
    """Write the best configuration as YAML, for `czsl train --config`.

    The flags of `czsl search` choose the study, if --out holds several.
    """
    from czsl.api.results import Results
    from czsl.training.config_file import config_text

    if every and (to is None or to.is_file()):
        raise InputError("--all writes a file for each study. Name their folder with --to.")
    with output.answer(json) as answer:
        if to is None:
            config = Results(out).only_finished(**options.given(filters)).export(memory_budget=memory_budget).config
            output.say(config_text(config).rstrip())
            answer |= {"files": [], "config": config}
            return
        written = Results(out).export(to, every, memory_budget, force, **options.given(filters))
        for path, best in written.items():
            objective = best.config["result"]["objective"]
            output.say(f"Wrote {path}: validation {objective} {best.value:.2f} ({', '.join(best.marks)}).")
        answer |= {"files": [*map(str, written)], "config": None if every else best.config}
