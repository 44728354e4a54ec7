import time
from collections.abc import Mapping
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
        searches = [_shown(study, flags) for study in studies]
        answer["trials"] = {state: sum(each["trials"][state] for each in searches) for state in searches[0]["trials"]}
        answer |= searches[0] if len(searches) == 1 else {"best": None, "searches": searches}
        answer["seconds"] = time.monotonic() - started
    if failure:
        raise failure


def show_ending(study: "czsl.Study", flags: Mapping[str, Any]) -> None:
    """Prints a search's result, and the one command to run next. `flags` are those of the command that ends."""
    output.say(f"\n{study}")
    for name, found in study.measured.items():
        output.say(f"{name}: {_measured(found)}")
    if line := study.what_mattered():
        output.say(line)
    for warning in study.edge_warnings():
        output.note(f"Warning: {warning}")
    reason, words = study.next_step()
    if words[0] != "export":  # the next command trains, so it should run in the same way as this one
        words += [f"--{name.replace('_', '-')}" for name in ("in_process", "no_mlflow") if flags.get(name)]
    output.say(f"\nNext, {reason}:\n  {output.command_line(*words, *output.where(flags['out']))}")


def _shown(study: "czsl.Study", flags: Mapping[str, Any]) -> dict[str, Any]:
    answer = study.to_dict()
    if study.best and not study.error:
        show_ending(study, flags)
        if flags["confirm"] and study.confirmation:
            answer["confirmation"] = study.confirmation.to_dict()
    return answer


def _measured(found: dict[str, Any]) -> str:
    words = "undefined" if found["val"] is None else f"{found['val']:.3g} on validation"
    if test := found.get("test"):
        words += f", {test['mean']:.3g} ± {test['std']:.3g} on test"
    if gain := found.get("gain"):
        words += f", {gain['mean']:+.3g} over the default (95% interval {gain['low']:+.3g} to {gain['high']:+.3g})"
    return words
