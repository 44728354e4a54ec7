from pathlib import Path
from typing import Any

import click

import czsl
from czsl import fields
from czsl import options as o
from czsl.cli import options, output
from czsl.cli.search import show_ending
from czsl.request import ConfirmRequest, FilterRequest


@click.command("confirm", cls=options.Command, short_help="Test whether a search's gain is real.")
@options.flags(FilterRequest, o.Output, ConfirmRequest)
@options.as_json
def command(out: Path | None, json: bool, data_root: Path | None, **flags: Any) -> None:
    """Check whether a search found a real gain over the default configuration.

    The best trials and the default run again on fresh seeds. The winner and the default are then scored on test images.
    If `--out` holds several studies, choose the study with the flags of `czsl search`.
    """
    with output.answer(json) as answer:
        flags = options.given(flags)
        filters = {
            name: flags.pop(name) for group in FilterRequest.groups() for name in fields.names(group) if name in flags
        }
        study = czsl.Results(out).finished(**filters)
        places = [given for given in filters.get("method", ()) if ":" in given]
        confirmation = study.confirm(method=places[0] if len(places) == 1 else None, data_root=data_root, **flags)
        show_ending(study, {**flags, "out": out})
        answer |= confirmation.to_dict()
