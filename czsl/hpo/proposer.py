"""Which configuration is tried next, and which trial is pruned.

A point is a value for each searched hyperparameter. To find a point that has not been tried, the proposer asks the
study's sampler. If that sampler keeps repeating points, the proposer draws at random, and finally it walks through
the grid of the space. A grid search uses only that last step.

Optuna's sampler and pruner work on a study in memory. A search that resumes fills that study again by `replay`. A
proposal that is not used is reported to Optuna as failed, so that the sampler learns no score from it. But Optuna's
GridSampler and BruteForceSampler count a failed point as visited. So when one of those samplers has no point left,
the proposer still walks through the sampler's grid. Only the proposer's own record, `tried`, says what was tried.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import TrialState

from czsl.hashing import derive_seed
from czsl.hpo import sampler_objects, samplers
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
        self._sampler_object: BaseSampler | None = None
        if isinstance(budget.sampler, BaseSampler):
            # The object is copied, because it has state and the user may give it to several studies.
            self._sampler_object = sampler_objects.copied(budget.sampler)
        self._grid = self._grid_points()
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
                break
            trial = self._ask(sampler)
            if self.is_new(trial.params):
                return self._accept(trial)
            self.tell(trial, TrialState.FAIL)
        if self._stopped and not self._is_exhaustive:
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
        if not sampled or not self._sampler_object:
            return self.take(params)
        proposal = self.propose()
        if proposal and proposal.params == params:
            return proposal
        if proposal:
            self._withdraw(proposal)
        trial = self.take(params)
        # A genetic sampler and CMA-ES learn only from the trials that they were asked about. This line asks them.
        self._study.sampler = self._sampler_object
        with samplers.quietly():
            _ = trial.relative_params
        return trial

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
        if self._sampler_object:  # the object must hear of every result, whichever sampler proposed the latest trial
            self._study.sampler = self._sampler_object
        with samplers.quietly():
            self._study.tell(trial, values, state)

    @property
    def _seed(self) -> int:
        """The next trial's own seed. With a seed for each trial, it does not matter which command proposes a trial."""
        return derive_seed(self.spec.seed, "sampler", self._accepted_count)

    @property
    def _is_exhaustive(self) -> bool:
        return self._sampler_object is not None and sampler_objects.is_exhaustive(self._sampler_object)

    def _samplers(self) -> list[BaseSampler]:
        """Returns the sampler for each attempt at finding a new point."""
        if self.budget.sampler == "grid":
            return []
        with samplers.quietly():
            sampler = self._sampler_object or self._named_sampler()
            random_sampler = sampler_objects.random_stand_in(sampler, self._seed)
        random_draws = 0 if self._is_exhaustive else RANDOM_DRAWS  # a random point could lie outside the user's grid
        return [sampler] * PATIENCE + [random_sampler] * random_draws

    def _named_sampler(self) -> BaseSampler:
        conditional = any(dimension.when for dimension in self.spec.space.values())
        total_trials = self.budget.total(self.spec.quick)
        return samplers.make_sampler(str(self.budget.sampler), self._seed, total_trials, conditional=conditional)

    def _grid_points(self) -> Iterator[dict[str, Any]]:
        space = self.spec.space
        if self._sampler_object:
            space = sampler_objects.allowed_space(self._sampler_object, space)
        return samplers.grid_points(space, self.spec.seed, every_value=self.budget.sampler != "grid")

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

    def _withdraw(self, trial: optuna.Trial) -> None:
        """Undoes a proposal, so that its point can be proposed again."""
        self.tried.remove(frozenset(trial.params.items()))
        self._accepted_count -= 1
        self._grid = self._grid_points()  # the walk through the grid may have passed the point
        self.tell(trial, TrialState.FAIL)

    def _stop(self) -> None:
        """Replaces Optuna's `Study.stop`, which works only inside `optimize`.

        Optuna's GridSampler and BruteForceSampler call `stop` when they have run out of points. Without this
        replacement, a search with such a sampler would end with a RuntimeError at its last trial.
        """
        self._stopped = True
