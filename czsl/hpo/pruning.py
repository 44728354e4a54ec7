"""Stopping the trials that trail after the first tasks. `scripts/benchmark pruning` has the evidence for the rule."""

from typing import Any

import optuna

from czsl.protocol.settings import Protocol
from czsl.protocol.stream import MAX_PREFIX_TASKS


class Asha(optuna.pruners.SuccessiveHalvingPruner):
    """After tasks 1, 3, 9 and so on, the best third of the trials that got so far go on.

    So does any that is level with where the best finished trial then stood, since that may have been a slow starter.
    """

    def __init__(self) -> None:
        super().__init__(min_resource=1, reduction_factor=3)

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        if not super().prune(study, trial) or not (task := trial.last_step):
            return False
        finished = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        best = max(finished, key=lambda each: each.values).intermediate_values if finished else {}
        return task not in best or trial.intermediate_values[task] < best[task]


def make_pruner(given: Any) -> optuna.pruners.BasePruner:
    return {"asha": Asha(), "none": optuna.pruners.NopPruner()}[given] if isinstance(given, str) else given


def cost_share(protocol: Protocol) -> float:
    """About what a trial costs under Asha, over what a whole one does."""
    tasks = min(protocol.task_count, MAX_PREFIX_TASKS) if protocol.select_on == "prefix" else protocol.task_count
    return next(share for least, share in ((7, 1 / 3), (4, 1 / 2), (2, 2 / 3), (1, 1.0)) if tasks >= least)
