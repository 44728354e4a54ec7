from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output


@click.command("check", cls=options.Command, short_help="Check that a method is written correctly.")
@click.argument("method")
@options.flag(o.FixedOptions, "set")
@options.flag(o.RunOptions, "quick")
@options.flags(o.DeviceOptions)
@options.as_json
def command(json: bool, **flags: Any) -> int:
    """Check on a small synthetic dataset that METHOD behaves as czsl requires.

    METHOD is path/to/file.py:Class, module:Class, or a bundled method's name. The exit code is 1 if a check fails.
    """
    with output.answer(json) as answer:
        found = czsl.check(**options.given(flags))
        output.say(found)
        answer |= {"passed": found.passed, "problems": found.problems}
    return 0 if found.passed else 1
