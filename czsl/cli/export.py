from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output, studies
from czsl.errors import InputError

if TYPE_CHECKING:
    from czsl.search.study import Best, Study


@click.command("export")
@options.stored_study_flags
@click.option("--to", type=options.UserPath(), help="The file, or with --all the folder. Default: standard output.")
@click.option("--all", "every", is_flag=True, help="Write the best of every study that matches.")
@click.option("--memory-budget", type=click.IntRange(0), metavar="N", help="Keep at most N feature vectors' worth.")
@options.as_json
def command(to: Path | None, every: bool, memory_budget: int | None, **flags: Any) -> None:
    """Write the best configuration as YAML, for `czsl train --config`.

    The flags of `czsl search` choose the study, if --out holds several.
    """
    from czsl.files import write_text
    from czsl.search.selection import only_study, without_outranked_quick

    if every and (to is None or to.is_file()):
        raise InputError("--all writes a file for each study. Name their folder with --to.")
    with output.answer(flags["as_json"]) as answer:
        found = without_outranked_quick(studies.matching(flags))
        bests = [_best(study, memory_budget) for study in (found if every else [only_study(found)])]
        sizes, answer["files"] = Counter(best.plan.family for best in bests), []
        for best in bests:
            if to is None:
                output.say(best.to_yaml().rstrip())
                continue
            name = best.plan.family if sizes[best.plan.family] == 1 else best.plan.name
            path = to / f"{name}.yaml" if every or to.is_dir() else to
            write_text(path, best.to_yaml())
            answer["files"].append(str(path))
            output.say(f"Wrote {path}: validation {best.plan.objective} {best.value:.2f} ({', '.join(best.marks)}).")
        answer["config"] = None if every else bests[0].config


def _best(study: "Study", memory_budget: int | None) -> "Best":
    if best := study.best() if memory_budget is None else study.best(memory_budget):
        return best
    least = study.pareto_front()[0].result["capacity"]
    raise InputError(
        f"No trial of {study.plan.name} fits a memory budget of {memory_budget}. The smallest needs {least}."
    )
