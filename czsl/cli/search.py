import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output, studies
from czsl.errors import CzslError, InputError

if TYPE_CHECKING:
    from czsl.search.plan import Plan
    from czsl.search.runtime import Runtime

TRIALS, QUICK_TRIALS, MAX_TRIALS = 40, 10, 100_000


@click.command("search")
@options.study_flags
@click.option("--trials", type=click.IntRange(1, MAX_TRIALS), help="The total wanted. Default: 40, or 10 with --quick.")
@click.option(
    "--time-budget",
    type=options.Duration(),
    default=math.inf,
    help="Start no trial after this long, such as 45m or 2h.",
)
@click.option("--sampler", type=options.one_of("tpe", "gp", "random", "grid"), default="tpe", help="Default: tpe.")
@click.option("--asha", is_flag=True, help="Stop the trials that trail after the first tasks.")
@click.option("--confirm", is_flag=True, help="Then run `czsl confirm`.")
@options.effort_flags
@options.resource_flags
@options.as_json
def command(**flags: Any) -> None:
    """Search a method's hyperparameters on validation images. Run again, it resumes."""
    started = time.monotonic()
    with output.answer(flags["as_json"]) as answer:
        from czsl.search.planning import with_data
        from czsl.search.runtime import Runtime

        plans = checked_plans(flags)
        with Runtime(studies.resources(flags), [plan.method for plan in plans]) as runtime:
            plans = with_data(plans, flags["data_root"])
            seconds = flags["time_budget"] / len(plans)
            searches = [_search(flags, plan, runtime, seconds) for plan in plans]
        answer["trials"] = {
            state: sum(search["trials"][state] for search in searches) for state in searches[0]["trials"]
        }
        answer |= searches[0] if len(searches) == 1 else {"best": None, "searches": searches}
        answer["seconds"] = time.monotonic() - started
    if failures := [search["error"] for search in searches if "error" in search]:
        raise CzslError("\n".join(failures))


def checked_plans(flags: Mapping[str, Any], elsewhere: bool = False) -> list["Plan"]:
    """All that can be checked without the data, or the machine that will run it."""
    if not flags["dataset"]:
        raise InputError("Name the data with --dataset: sun, cub, awa1, awa2, apy, a folder, or demo for a first try.")
    if flags["asha"] and flags["pareto"]:
        raise InputError("--asha ranks trials by accuracy alone, so it cannot go with --pareto.")
    from czsl.data.source import named

    sources = [
        named(typed, flags["data_root"], flags["features"], flags["attributes"], elsewhere)
        for typed in flags["dataset"]
    ]
    from czsl.search.planning import Request, draft_plans

    chosen = options.given(flags, "space", "seed", "quick", "objective", "pareto")
    request = Request(options.given(flags, *options.PROTOCOL_FLAGS), options.fixed_fields(flags), **chosen)
    return draft_plans(request, sources, flags["method"] or ["icgzsl"])


def _search(flags: Mapping[str, Any], plan: "Plan", runtime: "Runtime", seconds: float) -> dict[str, Any]:
    from czsl.search.confirmation import Effort, confirm
    from czsl.search.trials import Budget, search

    trials = flags["trials"] or (QUICK_TRIALS if plan.quick else TRIALS)
    with studies.session(flags, plan, runtime) as session:
        study = session.study
        search(session, Budget(trials, seconds, flags["sampler"], flags["asha"]))
        record = confirm(session, studies.from_flags(Effort, flags)) if flags["confirm"] and study.leaders() else None
    best = study.best()
    answer: dict[str, Any] = {
        "study": plan.name,
        "trials": study.counts(),
        "best": best and {"value": best.value, "config": best.config},
    }
    if not best:
        first = next((trial.error for trial in study.journal.trials() if trial.error), "none was recorded")
        return {
            **answer,
            "error": f"Every trial of {plan.name} failed (a larger --trials adds new ones). The first error: {first}",
        }
    studies.show_leaders(study)
    if record:
        studies.show_confirmation(study, record)
        answer["confirmation"] = studies.confirmation_answer(study)
    if plan.pareto:
        front = [
            (trial.number, trial.result[plan.objective], trial.result["capacity"]) for trial in study.pareto_front()
        ]
        answer["pareto"] = [dict(zip(("trial", "value", "memory"), point, strict=True)) for point in front]
    studies.show_best(study, flags)
    return answer
