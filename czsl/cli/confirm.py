from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output
from czsl.cli.search import show_best


@click.command("confirm", cls=options.Command)
@options.stored_study_flags
@options.harmless_edit
@options.effort_flags
@options.resource_flags
@options.as_json
def command(out: Path, json: bool, **flags: Any) -> None:
    """Rerun a search's leaders and the default on fresh seeds, pick one, and test it.

    The flags of `czsl search` choose the study, if --out holds several.
    """
    with output.answer(json) as answer:
        from czsl.api.results import FILTERS, Results

        flags = options.given(flags)
        filters = {name: flags.pop(name) for name in (*FILTERS, "set", "precision") if name in flags}
        study = Results(out).only_finished(**filters)
        places = [typed for typed in filters.get("method", ()) if ":" in typed]
        confirmation = study.confirm(**flags, method=places[0] if len(places) == 1 else None)
        output.say(f"\n{confirmation}")
        show_best(study, out)
        answer |= confirmation.to_dict()
