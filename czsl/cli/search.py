import time
from pathlib import Path
from typing import Any

import click

import czsl
from czsl.cli import options, output
from czsl.request import SearchRequest


@click.command("search", cls=options.Command, short_help="Search a method's hyperparameters.")
@options.flags(SearchRequest)
@options.as_json
def command(json: bool, **flags: Any) -> None:
    """Search a method's hyperparameters on validation images. Run the same command again to resume."""
    started = time.monotonic()
    datasets = list(flags.pop("dataset"))
    failure = None
    with output.answer(json) as answer:
        if flags["dry_run"]:
            forecast = czsl.search(datasets, **options.given(flags))
            output.say(forecast)
            answer |= forecast.to_dict()
            return
        try:
            studies = czsl.search(datasets, **options.given(flags))
        except czsl.SearchError as error:
            studies = error.studies
            failure = error
        searches = [_shown(study, flags["confirm"], flags["out"]) for study in studies]
        answer["trials"] = {state: sum(each["trials"][state] for each in searches) for state in searches[0]["trials"]}
        answer |= searches[0] if len(searches) == 1 else {"best": None, "searches": searches}
        answer["seconds"] = time.monotonic() - started
    if failure:
        raise failure


def show_best(study: "czsl.Study", out: Path | None) -> None:
    """Prints the best configuration, and the commands to type next."""
    output.say(f"\n{study.best}")
    for warning in study.edge_warnings():
        output.note(f"Warning: {warning}")
    if line := study.what_mattered():
        output.say(line)
    reason, words = study.next_step()
    where = output.where(out)
    output.say(f"\nNext, {reason}:\n  {output.command_line(*words, *where)}")
    export = ["export", "--study", study.name or study.id, "--to", "best.yaml"]
    output.say("Also:")
    output.say(f"  {output.command_line('ui', *where)}")
    if words != export:
        output.say(f"  {output.command_line(*export, *where)}")
    output.say(f"  {output.command_line('train', '--config', 'best.yaml')}")


def _shown(study: "czsl.Study", confirmed: bool, out: Path | None) -> dict[str, Any]:
    answer = study.to_dict()
    if study.best and not study.error:
        output.say(f"\n{study.leaderboard()}")
        confirmation = study.confirmation
        if confirmed and confirmation:
            output.say(f"\n{confirmation}")
            answer["confirmation"] = confirmation.to_dict()
        for name, found in study.measured.items():
            output.say(f"{name}: {_measured(found)}")
        show_best(study, out)
    return answer


def _measured(found: dict[str, Any]) -> str:
    words = "undefined" if found["val"] is None else f"{found['val']:.3g} on validation"
    if test := found.get("test"):
        words += f", {test['mean']:.3g} ± {test['std']:.3g} on test"
    if gain := found.get("gain"):
        words += f", {gain['mean']:+.3g} over the default (95% interval {gain['low']:+.3g} to {gain['high']:+.3g})"
    return words
