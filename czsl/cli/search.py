import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output
from czsl.errors import CzslError

if TYPE_CHECKING:
    from czsl.api.study import Study


@click.command("search", cls=options.Command)
@options.study_flags
@click.option("--name", help="A name for the study, which serves wherever its id does.")
@click.option("--trials", type=click.IntRange(1, 100_000), help="The total wanted. Default: 40, or 10 with --quick.")
@click.option("--time-budget", type=options.Duration(), help="Start no trial after this long, such as 45m or 2h.")
@click.option("--sampler", type=options.one_of("tpe", "gp", "random", "grid"), help="Default: tpe.")
@click.option("--asha", is_flag=True, help="Stop the trials that trail after the first tasks.")
@click.option("--start-from", multiple=True, metavar="STUDY_OR_CONFIG", help="Try first what did best there.")
@options.harmless_edit
@options.mlflow_experiment
@click.option("--confirm", is_flag=True, help="Then run `czsl confirm`.")
@options.effort_flags
@options.resource_flags
@options.as_json
def command(json: bool, **flags: Any) -> None:
    """Search a method's hyperparameters on validation images. Run again, it resumes."""
    started = time.monotonic()
    with output.answer(json) as answer:
        from czsl.api.searching import SearchRequest

        studies = SearchRequest.of(options.given(flags)).carry_out()
        searches = [_shown(study, flags["confirm"], flags["out"]) for study in studies]
        answer["trials"] = {state: sum(each["trials"][state] for each in searches) for state in searches[0]["trials"]}
        answer |= searches[0] if len(searches) == 1 else {"best": None, "searches": searches}
        answer["seconds"] = time.monotonic() - started
    if errors := [study.error for study in studies if study.error]:
        raise CzslError("\n".join(errors))


def show_best(study: "Study", out: Path) -> None:
    """With the commands to type next."""
    from czsl.api.advice import next_step
    from czsl.labels import shown

    best, space = study.best, study.record.plan.space
    assert best
    output.say(f"\n{best}")
    for name, value in best.params.items():
        if space[name].at_edge(value):
            output.note(f"Warning: {name}={shown(value)} is at the edge of its range, {space[name]}.")
    if line := study.what_mattered():
        output.say(line)
    where = [] if out == options.DEFAULT_OUT else ["--out", out]
    reason, words = next_step(study.record)
    output.say(f"\nNext, {reason}:\n  {output.command_line(*words, *where)}")
    export = ["export", "--study", study.name or study.id, "--to", "best.yaml"]
    output.say("Also:")
    for other in [["ui"], export] if words != export else [["ui"]]:
        output.say(f"  {output.command_line(*other, *where)}")
    output.say(f"  {output.command_line('train', '--config', 'best.yaml')}")


def _shown(study: "Study", confirmed: bool, out: Path) -> dict[str, Any]:
    from czsl.report import formats, summaries

    answer = study.to_dict()
    if study.best and not study.error:
        output.say(f"\n{formats.text(summaries.leaders_table(study.record))}")
        if confirmed and (confirmation := study.confirmation):
            output.say(f"\n{confirmation}")
            answer["confirmation"] = confirmation.to_dict()
        show_best(study, out)
    return answer
