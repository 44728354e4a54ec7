"""What is known, and what is not, of how an experiment differs from the paper whose figures it holds."""

from collections.abc import Iterator, Sequence

from czsl.workflows.experiment.plan import PlannedCell
from czsl.workflows.experiment.spec import ExperimentSpec, spelt

_CLASSIFIER = "fits its classifier in 300 large steps"
_BATCH = "has batches of 64, where the README of ICGZSL's code has 128"
# docs/methods.md has each in full.
DEPARTURES = {
    "icgzsl": "follows its released code where that and the paper differ, except in three terms",
    "bd-cgzsl": f"is rebuilt from ICGZSL's code, and {_BATCH}",
    "bd-cgzsl-in": f"is rebuilt from ICGZSL's code, and {_BATCH}",
    "class-norm": "normalises by running averages at test time, and takes the importances of EWC and MAS by batch",
    **dict.fromkeys(
        ["czsl-ca", "seq-cada"], f"has the constants of related code, scales attributes, and {_CLASSIFIER}"
    ),
    **dict.fromkeys(["czsl-cv", "seq-cvae"], "is a reconstruction, since its description was not available"),
    **dict.fromkeys(["dvgr", "a-czsl"], f"has other networks and another KL weight than its code, and {_CLASSIFIER}"),
    "gazsl": "classifies by the nearest generated feature, and picks no step on test",
    "lsrgan": "has czsl's own loss weights, and picks no step on test",
}


def against_the_paper(spec: ExperimentSpec, plan: Sequence[PlannedCell]) -> Iterator[str]:
    if not spec.paper:
        return
    run = [planned for planned in plan if planned.recipes]
    others = dict.fromkeys(planned.cell.column for planned in run if not planned.official)
    changed = {**spec.from_cli.set, **spec.from_cli.options}
    reasons = [f"the data of {', '.join(others)} is not the benchmark's official features"] if others else []
    if spec.run.get("quick"):
        reasons.append("the budget is --quick")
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
        if departure := DEPARTURES.get(planned.recipes[0].method.name):
            rows.setdefault(departure, {})[planned.cell.label] = None
    for departure, labels in rows.items():
        yield f"The method of {', '.join(labels)} {departure}."
