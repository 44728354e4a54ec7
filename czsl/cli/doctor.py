from typing import Any

import click

import czsl
from czsl.cli import options, output
from czsl.request import DoctorRequest


@click.command("doctor", cls=options.Command, short_help="Check this machine or a cluster.")
@options.flags(DoctorRequest)
@options.as_json
def command(json: bool, **flags: Any) -> int:
    """Check that this machine, or a Ray cluster, can run a search.

    The command lists the hardware, and trains one tiny step on the device. The exit code is 1 if there is a problem.
    """
    with output.answer(json) as answer:
        found = czsl.doctor(**options.given(flags))
        output.say(found)
        answer |= found.to_dict()
    return 1 if found.problems else 0
