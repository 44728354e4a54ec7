"""Which configuration is tried next, and which trial is pruned.

Optuna's sampler and pruner work on a study in memory, which holds no interrupted trial and no repeated point.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import optuna
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import TrialState

from czsl.hashing import derive_seed
from czsl.hpo import samplers
from czsl.hpo.pruning import make_pruner
from czsl.hpo.space import applies
from czsl.hpo.study_spec import StudySpec
from czsl.options import Budget
from czsl.training.recipe import Params

PATIENCE, RANDOM_DRAWS = 20, 100  # repeated points, before the next way of finding a new one is tried


class Proposer:
    def __init__(self, spec: StudySpec, budget: Budget) -> None:
        self.spec, self.budget = spec, budget
        self.tried: set[frozenset[object]] = set()
        self._count, self._stopped = 0, False
        self._sampler: Any = copy.deepcopy(budget.sampler)  # an object has state, and may serve several studies
        self._grid = samplers.grid_points(spec.space, spec.seed, every_value=budget.sampler != "grid")
        with samplers.quietly():
            self._study = optuna.create_study(
                study_name="czsl",  # Hyperband's brackets depend on it
                pruner=make_pruner(copy.deepcopy(budget.pruning)),
                directions=spec.directions,
            )
        self._study.stop = self._stop  # type: ignore[method-assign]

    def is_new(self, params: Params) -> bool:
        return frozenset(params.items()) not in self.tried

    def propose(self) -> optuna.Trial | None:
        """Returns a point that has not been tried, or None if there is none."""
        for sampler in self._samplers():
            if self._stopped:
                return None
            if self.is_new((trial := self._ask(sampler)).params):
                return self._accepted(trial)
            self.tell(trial, TrialState.FAIL)
        point = None if self._stopped else next(filter(self.is_new, self._grid), None)
        return None if point is None else self.take(point)

    def take(self, params: Params) -> optuna.Trial:
        """Starts a trial with these parameters. Any that are missing are drawn."""
        self._study.enqueue_trial(dict(params))
        return self._accepted(self._ask(RandomSampler(self._seed)))

    def replay(self, params: Params, sampled: bool) -> optuna.Trial:
        """Starts a trial of an earlier command again. A sampler object proposes it anew, to reach its state of then."""
        if sampled and isinstance(self._sampler, BaseSampler) and (trial := self.propose()):
            if trial.params == params:
                return trial
            self.tried.discard(frozenset(trial.params.items()))
            self.tell(trial, TrialState.FAIL)
        return self.take(params)

    def prunes_at(self, trial: optuna.Trial, by_task: Mapping[int, float]) -> int | None:
        """Reports a trial's values, and returns the first task after which it should stop, if any."""
        for task, value in by_task.items() if self.budget.prunes else ():
            with samplers.quietly():
                trial.report(value, task)
                if trial.should_prune() and trial.params != self.spec.first_params:  # which is the baseline
                    return task
        return None

    def tell(self, trial: optuna.Trial, state: TrialState, values: Sequence[float] | None = None) -> None:
        with samplers.quietly():
            self._study.tell(trial, values, state)

    @property
    def _seed(self) -> int:
        """Each trial has a seed of its own, so that it does not matter in which command it is proposed."""
        return derive_seed(self.spec.seed, "sampler", self._count)

    def _samplers(self) -> Iterator[BaseSampler]:
        if (sampler := self._sampler) == "grid":
            return iter(())
        if isinstance(sampler, str):
            conditional = any(each.when for each in self.spec.space.values())
            with samplers.quietly():
                sampler = samplers.make_sampler(sampler, self._seed, self.budget.total(self.spec.quick), conditional)
        return chain([sampler] * PATIENCE, [RandomSampler(self._seed)] * RANDOM_DRAWS)

    def _ask(self, sampler: BaseSampler) -> optuna.Trial:
        self._study.sampler = sampler
        with samplers.quietly():
            trial = self._study.ask()
            for name, dimension in self.spec.space.items():
                if applies(dimension, trial.params):
                    samplers.suggest(trial, name, dimension)
        return trial

    def _accepted(self, trial: optuna.Trial) -> optuna.Trial:
        self.tried.add(frozenset(trial.params.items()))
        self._count += 1
        return trial

    def _stop(self) -> None:
        """A sampler that has run out of points calls this. Optuna's own `stop` works only inside `optimize`."""
        self._stopped = True
