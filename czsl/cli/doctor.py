from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output


@click.command("doctor", cls=options.Command)
@options.device
@click.option("--address", metavar="HOST:PORT", help="Examine every node of this Ray cluster, or of `auto`.")
@options.out
@options.as_json
def command(json: bool, out: Path, **flags: Any) -> int:
    """Say what a search here would use, run one tiny step on the device, and name what is wrong.

    The exit code is 1 if there is a problem.
    """
    from czsl.api.doctor import diagnose

    with output.answer(json) as answer:
        found = diagnose(Path(out), options.given(flags))
        output.say(found)
        answer |= found.to_dict()
    return 1 if found.problems else 0
