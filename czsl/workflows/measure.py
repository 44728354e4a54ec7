"""A search's best configuration in further metrics, from its stored runs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from czsl.errors import InputError
from czsl.protocol.gain import statistic
from czsl.protocol.metrics import METRICS
from czsl.protocol.predictions import OwnMetric
from czsl.storage.experiment import measured, sample_of
from czsl.storage.runs import Store
from czsl.storage.study import StoredBest, StoredStudy
from czsl.training.result import Result


def measure(
    study: StoredStudy, best: StoredBest, names: Sequence[str], own: Sequence[OwnMetric]
) -> dict[str, dict[str, Any]]:
    recipe, confirmation, functions = best.result.recipe, best.confirmation, {each.name: each for each in own}
    store = Store(study.out)
    validation = store.find(store.name_of(recipe, "val", best.result.device), recipe) or best.result
    winner, default = (
        study.confirmation_runs(confirmation, side) if confirmation else [] for side in ("winner", "default")
    )
    if own and any(not run.evaluation or run.evaluation.best is None for run in (validation, *winner, *default)):
        raise InputError(f"{study.folder.name} is stored without its predictions. Export its config, and train that.")

    def value(run: Result, name: str) -> float | None:
        return functions[name](*run.scored) if name in functions else measured(run, name)

    found: dict[str, dict[str, Any]] = {}
    for name in names:
        found[name] = {"val": value(validation, name)}
        if winner and default and (test := statistic([value(run, name) for run in winner])):
            found[name]["test"] = asdict(test)
            if name in functions or name in METRICS:
                ours, theirs = (sample_of(runs, len(runs), functions.get(name, name)) for runs in (winner, default))
                found[name]["gain"] = asdict((ours - theirs).interval())
    return found
