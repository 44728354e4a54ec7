"""The one command that is most worth running after a search."""

from czsl.experiments.design import spelt
from czsl.protocol.settings import Protocol
from czsl.studies.plan import Plan
from czsl.studies.space_file import SPACES
from czsl.studies.study import Study


def next_step(study: Study) -> tuple[str, list[str]]:
    """Why, and the command's words."""
    plan, best, name = study.plan, study.best(), study.name or study.id
    assert best
    if plan.space_name == "icgzsl" and plan.method.bundled and best.outcome == "no gain":
        fixed = ["--quick"] if plan.quick else []
        reason = "since these five fields moved the score little, search those that do"
        return reason, ["search", *_flags(plan), *fixed, "--space", "icgzsl-focused", "--start-from", name]
    if best.caveat:
        return "tell its gain from luck", ["confirm", "--study", name]
    bundled_space = (SPACES / f"{plan.space_name}.yaml").exists() and plan.method.bundled
    if plan.quick and bundled_space:
        reason = "search at the full budget, from what did best here"
        return reason, ["search", *_flags(plan), "--space", plan.space_name, "--start-from", name]
    return "keep the configuration", ["export", "--study", name, "--to", "best.yaml"]


def _flags(plan: Plan) -> list[str]:
    """For the same bundled method on the same problem."""
    source, usual = plan.source, vars(Protocol(tasks=plan.source.default_tasks))
    flags = {"dataset": source.folder or source.dataset, "features": source.features, "attributes": source.attributes}
    flags |= {"method": plan.method.name, "objective": None if plan.objective == "mHA" else plan.objective}
    flags |= {name: value for name, value in vars(plan.protocol).items() if value != usual[name]}
    words = [
        word
        for name, value in flags.items()
        if value is not None
        for word in (f"--{name.replace('_', '-')}", str(value))
    ]
    return words + [word for name, value in plan.overrides.items() for word in ("--set", spelt({name: value}))]
