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
    recipe = best.result.recipe
    functions = {metric.name: metric for metric in own}
    store = Store(study.out)
    validation = store.find(store.name_of(recipe, "val", best.result.device), recipe) or best.result
    winner = study.confirmation_runs(best.confirmation, "winner") if best.confirmation else []
    default = study.confirmation_runs(best.confirmation, "default") if best.confirmation else []
    if own and any(not run.evaluation or run.evaluation.best is None for run in (validation, *winner, *default)):
        raise InputError(f"{study.folder.name} is stored without its predictions. Export its config, and train that.")

    def value(run: Result, name: str) -> float | None:
        return functions[name](*run.scored) if name in functions else measured(run, name)

    found: dict[str, dict[str, Any]] = {}
    for name in names:
        found[name] = {"val": value(validation, name)}
        test = statistic([value(run, name) for run in winner]) if winner and default else None
        if test:
            found[name]["test"] = asdict(test)
            if name in functions or name in METRICS:
                metric = functions.get(name, name)
                difference = sample_of(winner, len(winner), metric) - sample_of(default, len(default), metric)
                found[name]["gain"] = asdict(difference.interval())
    return found
