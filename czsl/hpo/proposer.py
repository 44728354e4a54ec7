"""Which configuration is tried next, and which trial is pruned.

A point is a value for each searched hyperparameter. To find a point that has not been tried, the proposer asks the
study's sampler. If that sampler keeps repeating points, the proposer draws at random, and finally it walks through
the grid of the space. A grid search uses only that last step.

Optuna's sampler and pruner work on a study in memory. They learn nothing there from an interrupted trial or from a
repeated point. A search that resumes fills that study again by `replay`.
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

PATIENCE = 20  # after the sampler has proposed this many repeated points in a row, points are drawn at random
RANDOM_DRAWS = 100  # after this many repeated random points in a row, a point is taken from the grid


class Proposer:
    def __init__(self, spec: StudySpec, budget: Budget) -> None:
        self.spec = spec
        self.budget = budget
        self.tried: set[frozenset[object]] = set()
        self._accepted_count = 0
        self._stopped = False
        # A sampler object is copied, because it has state and the user may give it to several studies.
        self._sampler: Any = copy.deepcopy(budget.sampler)
        self._grid = samplers.grid_points(spec.space, spec.seed, every_value=budget.sampler != "grid")
        with samplers.quietly():
            self._study = optuna.create_study(
                study_name="czsl",  # Hyperband's brackets depend on the study's name
                pruner=make_pruner(copy.deepcopy(budget.pruning)),
                directions=spec.directions,
            )
        self._study.stop = self._stop  # type: ignore[method-assign]

    def is_new(self, params: Params) -> bool:
        return frozenset(params.items()) not in self.tried

    def propose(self) -> optuna.Trial | None:
        """Starts a trial at a point that has not been tried. Returns None if no such point is left."""
        for sampler in self._samplers():
            if self._stopped:
                return None
            trial = self._ask(sampler)
            if self.is_new(trial.params):
                return self._accept(trial)
            self.tell(trial, TrialState.FAIL)
        if self._stopped:
            return None
        for point in self._grid:
            if self.is_new(point):
                return self.take(point)
        return None

    def take(self, params: Params) -> optuna.Trial:
        """Starts a trial with these parameters. Missing parameters are drawn at random."""
        self._study.enqueue_trial(dict(params))
        trial = self._ask(RandomSampler(self._seed))
        return self._accept(trial)

    def replay(self, params: Params, sampled: bool) -> optuna.Trial:
        """Starts again a trial of an earlier command. `sampled` says whether the sampler proposed that trial.

        A sampler object is asked to propose the trial anew, so that the object reaches the state that it had then.
        """
        if sampled and isinstance(self._sampler, BaseSampler):
            trial = self.propose()
            if trial is not None:
                if trial.params == params:
                    return trial
                self.tried.discard(frozenset(trial.params.items()))
                self.tell(trial, TrialState.FAIL)
        return self.take(params)

    def prunes_at(self, trial: optuna.Trial, by_task: Mapping[int, float]) -> int | None:
        """Reports a trial's values to the pruner, and returns the first task after which the trial should stop, if any.

        The trial at the study's first point is never pruned, because it is the baseline.
        """
        if not self.budget.prunes:
            return None
        for task, value in by_task.items():
            with samplers.quietly():
                trial.report(value, task)
                if trial.should_prune() and trial.params != self.spec.first_params:
                    return task
        return None

    def tell(self, trial: optuna.Trial, state: TrialState, values: Sequence[float] | None = None) -> None:
        with samplers.quietly():
            self._study.tell(trial, values, state)

    @property
    def _seed(self) -> int:
        """The next trial's own seed. With a seed for each trial, it does not matter which command proposes a trial."""
        return derive_seed(self.spec.seed, "sampler", self._accepted_count)

    def _samplers(self) -> Iterator[BaseSampler]:
        """Returns the sampler for each attempt at finding a new point."""
        sampler = self._sampler
        if sampler == "grid":
            return iter(())
        if isinstance(sampler, str):
            conditional = any(dimension.when for dimension in self.spec.space.values())
            total_trials = self.budget.total(self.spec.quick)
            with samplers.quietly():
                sampler = samplers.make_sampler(sampler, self._seed, total_trials, conditional=conditional)
        return chain([sampler] * PATIENCE, [RandomSampler(self._seed)] * RANDOM_DRAWS)

    def _ask(self, sampler: BaseSampler) -> optuna.Trial:
        self._study.sampler = sampler
        with samplers.quietly():
            trial = self._study.ask()
            for name, dimension in self.spec.space.items():
                if applies(dimension, trial.params):
                    samplers.suggest(trial, name, dimension)
        return trial

    def _accept(self, trial: optuna.Trial) -> optuna.Trial:
        self.tried.add(frozenset(trial.params.items()))
        self._accepted_count += 1
        return trial

    def _stop(self) -> None:
        """Replaces Optuna's `Study.stop`, which works only inside `optimize`.

        Optuna's GridSampler and BruteForceSampler call `stop` when they have run out of points. Without this
        replacement, a search with such a sampler would end with a RuntimeError at its last trial.
        """
        self._stopped = True
