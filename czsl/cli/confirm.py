from pathlib import Path
from typing import Any

import click

import czsl
from czsl import fields
from czsl import options as o
from czsl.cli import options, output
from czsl.cli.search import show_best
from czsl.request import ConfirmRequest, FilterRequest


@click.command("confirm", cls=options.Command)
@options.flags(FilterRequest, o.Output, ConfirmRequest)
@options.as_json
def command(out: Path | None, json: bool, data_root: Path | None, **flags: Any) -> None:
    """Rerun a search's best trials and the default on fresh seeds, select one, and test it.

    The flags of `czsl search` choose the study, if --out holds several.
    """
    with output.answer(json) as answer:
        flags = options.given(flags)
        filters = {
            name: flags.pop(name) for group in FilterRequest.groups() for name in fields.names(group) if name in flags
        }
        study = czsl.Results(out).finished(**filters)
        places = [given for given in filters.get("method", ()) if ":" in given]
        confirmation = study.confirm(method=places[0] if len(places) == 1 else None, data_root=data_root, **flags)
        output.say(f"\n{confirmation}")
        show_best(study, out)
        answer |= confirmation.to_dict()
