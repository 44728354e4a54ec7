"""Stopping the trials that are behind after the first tasks.

`scripts/benchmark pruning` measures the evidence for the rule.
"""

from typing import Any

import optuna

from czsl.protocol.settings import Protocol
from czsl.protocol.stream import MAX_PREFIX_TASKS


class Asha(optuna.pruners.SuccessiveHalvingPruner):
    """Asynchronous successive halving: after tasks 1, 3, 9 and so on, the best third of the trials there continue.

    A trial also continues if it scores at least what the best finished trial scored after the same task, since the
    best trial may have started slowly too.
    """

    def __init__(self) -> None:
        super().__init__(min_resource=1, reduction_factor=3)

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        if not super().prune(study, trial):
            return False
        task = trial.last_step
        if not task:
            return False
        finished = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        if not finished:
            return True
        best = max(finished, key=lambda other: other.values)
        if task not in best.intermediate_values:
            return True
        return trial.intermediate_values[task] < best.intermediate_values[task]


def make_pruner(given: Any) -> optuna.pruners.BasePruner:
    if not isinstance(given, str):
        return given
    by_name = {"asha": Asha(), "none": optuna.pruners.NopPruner()}
    return by_name[given]


def cost_share(protocol: Protocol) -> float:
    """Estimates the mean cost of a trial under Asha, as a share of the cost of a trial that runs all tasks."""
    tasks = protocol.task_count
    if protocol.select_on == "prefix":
        tasks = min(tasks, MAX_PREFIX_TASKS)
    if tasks >= 7:
        return 1 / 3
    if tasks >= 4:
        return 1 / 2
    if tasks >= 2:
        return 2 / 3
    return 1.0
