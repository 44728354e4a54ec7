from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output


@click.command("check", cls=options.Command)
@click.argument("method")
@options.flag(o.FixedOptions, "set")
@options.flag(o.RunOptions, "quick")
@options.flags(o.DeviceOptions)
@options.as_json
def command(json: bool, **flags: Any) -> int:
    """Run METHOD through the contract that the bundled methods keep, on a little synthetic data.

    METHOD is path/to/file.py:Class, module:Class, or a bundled name. The exit code is 1 if it fails.
    """
    with output.answer(json) as answer:
        found = czsl.check(**options.given(flags))
        output.say(found)
        answer |= {"passed": found.passed, "problems": found.problems}
    return 0 if found.passed else 1
