"""What the commands that work on studies have in common."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from czsl.cli import options, output
from czsl.errors import InputError
from czsl.labels import assignments, shown, spread

if TYPE_CHECKING:
    from czsl.search.plan import Plan
    from czsl.search.resources import Resources
    from czsl.search.runtime import Runtime
    from czsl.search.selection import Filter
    from czsl.search.session import Session
    from czsl.search.study import Study

T = TypeVar("T")
LEADERS = 5


def from_flags(cls: type[T], flags: Mapping[str, Any]) -> T:
    """A dataclass whose fields are named after flags."""
    return cls(**options.given(flags, *(field.name for field in dataclasses.fields(cls))))  # type: ignore[arg-type]


def resources(flags: Mapping[str, Any]) -> "Resources":
    from czsl.search.resources import Resources

    if flags["address"] and options.given(flags, "cpus", "gpus"):
        raise InputError("--cpus and --gpus describe this machine, and --address a cluster. Use --max-concurrent.")
    if flags["checkpoints"]:
        if "://" not in flags["checkpoints"]:  # workers start in other folders
            flags = {**flags, "checkpoints": str(Path(flags["checkpoints"]).expanduser().absolute())}
        from czsl.search.checkpoints import Checkpoints

        Checkpoints(flags["checkpoints"]).check()
    return from_flags(Resources, flags)


def chosen(flags: Mapping[str, Any]) -> "Filter":
    from czsl.search.selection import Filter

    names = "dataset", "method", "features", "attributes", "seed", "quick", "space", "objective", "pareto", "study"
    return Filter(options.given(flags, *names, *options.PROTOCOL_FLAGS), options.fixed_fields(flags))


def matching(flags: Mapping[str, Any]) -> list["Study"]:
    from czsl.search.selection import matching_studies

    return matching_studies(flags["out"], chosen(flags))


@contextmanager
def session(flags: Mapping[str, Any], plan: "Plan", runtime: "Runtime") -> Iterator["Session"]:
    from czsl.methods.parts.precision import warn_if_emulated
    from czsl.search.mirror import mirrored
    from czsl.search.session import Session
    from czsl.search.study import open_study

    output.note(f"Study {plan.name}: {plan.describe()}")
    if not runtime.resources.address and not runtime.resources.gpus_per_trial:
        warn_if_emulated(plan.fixed)
    with (
        open_study(flags["out"], plan) as study,
        mirrored(study) as changed,
        output.progress_bar("Running") as progress,
    ):
        yield Session(study, runtime, flags["data_root"], progress, changed)
        if study.leaders():
            from czsl.report.page import draw_study

            draw_study(study)


def show_leaders(study: "Study") -> None:
    plan, default = study.plan, study.default_trial()
    leaders = study.pareto_front() if plan.pareto else study.leaders()[:LEADERS]
    output.say(f"\n{plan.describe()}")
    output.say(
        ", ".join(f"{count} {state}" for state, count in study.counts().items()) + ". Pareto front:" * plan.pareto
    )
    rows = [
        [
            f"{trial.number}{' (default)' * (trial == default)}",
            f"{trial.result[plan.objective]:.2f}",
            *[trial.result["capacity"]] * plan.pareto,
            *(shown(trial.params[name]) for name in plan.space),
        ]
        for trial in [*leaders, *([default] if default and default not in leaders else [])]
    ]
    output.table(["trial", f"val {plan.objective}", *["memory"] * plan.pareto, *plan.space], rows)


def show_confirmation(study: "Study", record: Mapping[str, Any]) -> None:
    from czsl.protocol.gain import statistic

    objective = study.plan.objective
    output.say(f"\nValidation {objective}, mean ± sd over {len(record['seeds'])} fresh seeds:")
    rows = [
        [
            candidate["label"] + " (picked)" * (candidate["label"] == record["picked"]),
            "–" if candidate["searched"] is None else f"{candidate['searched']:.1f}",
            spread(statistic(candidate["fresh"])) if candidate["fresh"] else "failed",
        ]
        for candidate in record["candidates"]
    ]
    output.table(["", "in the search", "fresh seeds"], rows)
    output.say(f"\nTest, mean ± sd over {len(record['test_seeds'])} further seeds:")
    sides = {"picked": record["test"], "default": record["default"]}
    output.table(["", *record["test"]], [[side, *map(spread, scores.values())] for side, scores in sides.items()])
    output.say(f"\n{record['verdict']}")


def show_best(study: "Study", flags: Mapping[str, Any]) -> None:
    """With the commands to type next."""
    plan, best = study.plan, study.best()
    assert best
    output.say(f"\nBest ({', '.join(best.marks)}): {assignments(best.params)}")
    for name, value in best.params.items():
        if plan.space[name].at_edge(value):
            output.note(f"Warning: {name}={shown(value)} is at the edge of its range, {plan.space[name]}.")
    unjudged = not best.confirmation or best.confirmation["trials"] < sum(study.counts().values())
    if unjudged:
        output.say(
            "Later trials have not been compared with it." if best.confirmation else "Part of its lead may be luck."
        )
    out = ["--out", flags["out"]] * (flags["out"] != options.DEFAULT_OUT)
    output.say("\nNext:")
    if unjudged:
        output.say(f"  {output.command_line('confirm', '--study', plan.id, *out)}")
    output.say(f"  {output.command_line('ui', *out)}")
    output.say(f"  {output.command_line('export', '--study', plan.id, *out, '--to', 'best.yaml')}")
    output.say(f"  {output.command_line('train', '--config', 'best.yaml')}")


def confirmation_answer(study: "Study") -> dict[str, Any]:
    best = study.best()
    assert best and best.confirmation
    keys = "gain", "distinguishable", "verdict", "test", "default", "candidates"
    return {"config": best.config, **{key: best.confirmation[key] for key in keys}}
