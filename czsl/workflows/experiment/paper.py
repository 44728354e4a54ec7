"""The notes that say how an experiment differs from the paper whose figures it reports."""

from collections.abc import Iterator, Sequence

from czsl.methods.registry import METHODS
from czsl.workflows.experiment.plan import PlannedCell
from czsl.workflows.experiment.spec import ExperimentSpec, spelt


def against_the_paper(spec: ExperimentSpec, plan: Sequence[PlannedCell]) -> Iterator[str]:
    if not spec.paper:
        return
    run = [planned for planned in plan if planned.recipes]
    others = dict.fromkeys(planned.cell.column for planned in run if not planned.official)
    changed = {**spec.from_cli.set, **spec.from_cli.options}
    reasons = [f"the data of {', '.join(others)} is not the benchmark's official features"] if others else []
    if spec.run.get("quick"):
        reasons.append("the budget is `--quick`")
    if changed:
        reasons.append(f"it ran with {spelt(changed)}")
    if any(planned.recipes[0].calibrated for planned in run):
        reasons.append("it is calibrated")
    if spec.options.trials or spec.options.on == "val" or spec.options.orders > 1:
        reasons.append("it was tuned, scored or ordered otherwise")
    if reasons:
        yield f"These figures are NOT comparable with those of {spec.paper}: {'; '.join(reasons)}."
    else:
        yield (
            "The feature files have the official name and image count. No checksum is published, so czsl cannot tell "
            f"that they are those of {spec.paper}. Each row ran at czsl's defaults for it."
        )
    rows: dict[str, dict[str, None]] = {}
    for planned in run:
        method = planned.recipes[0].method
        departure = METHODS[method.name].departure if method.bundled else None
        if departure:
            rows.setdefault(departure, {})[planned.cell.label] = None
    for departure, labels in rows.items():
        yield f"The method of {', '.join(labels)} {departure}."
