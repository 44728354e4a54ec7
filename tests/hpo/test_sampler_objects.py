"""Optuna's own samplers in a search. The trials get made-up scores, so only the last test trains anything."""

import inspect
import itertools
import threading
from dataclasses import replace
from importlib.util import find_spec

import optuna
import pytest
from optuna.samplers import (
    BaseSampler,
    BruteForceSampler,
    CmaEsSampler,
    GridSampler,
    NSGAIISampler,
    PartialFixedSampler,
    RandomSampler,
)
from optuna.trial import TrialState

import czsl
from czsl.data.source import Source
from czsl.hpo.planning import Tuning
from czsl.hpo.proposer import Proposer
from czsl.hpo.sampler_objects import check_sampler
from czsl.methods.loader.method import Method
from czsl.options import Budget, Objective

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

VALUES = {"ridge": [0.01, 0.1, 1.0], "shrink": [0.2, 0.4, 0.6]}
NINE_POINTS = {"ridge": {"choices": VALUES["ridge"]}, "shrink": {"choices": VALUES["shrink"]}}
RANGES = {"ridge": {"low": 0.01, "high": 1.0}, "shrink": {"low": 0.1, "high": 0.9}}
ALL_NINE = sorted(itertools.product(*VALUES.values()))

SHIPPED = [
    kind
    for _, kind in inspect.getmembers(optuna.samplers, inspect.isclass)
    if issubclass(kind, BaseSampler) and not inspect.isabstract(kind)
]
each_shipped_sampler = pytest.mark.parametrize("kind", SHIPPED, ids=lambda kind: kind.__name__)


def made(kind, seed):
    if kind is CmaEsSampler and not find_spec("cmaes"):
        pytest.skip("cmaes is not installed, and another test checks the refusal")
    if kind is GridSampler:
        return GridSampler(VALUES, seed=seed)
    if kind is PartialFixedSampler:
        return PartialFixedSampler({}, made(NSGAIISampler, seed))
    if issubclass(kind, optuna.samplers.BaseGASampler):
        return kind(seed=seed, population_size=3)
    return kind(seed=seed)


def spec_of(space, method="gp-lda"):
    return Tuning.of(Method.of(method), "demo", space, {}).spec(Source(), {}, Objective())


def command(spec, sampler, earlier=(), trials=99, at_once=1):
    """Does what one command of a search does with its proposer. Returns all points so far, in their order."""
    proposer = Proposer(spec, Budget(sampler=sampler))
    points = list(earlier)
    for point in earlier:
        proposer.tell(proposer.replay(point, sampled=True), TrialState.COMPLETE, [score(point)])
    while len(points) < trials:
        proposals = [proposer.propose() for _ in range(min(at_once, trials - len(points)))]
        running = [trial for trial in proposals if trial]
        if not running:
            break
        for trial in running:
            points.append(trial.params)
            proposer.tell(trial, TrialState.COMPLETE, [score(trial.params)])
    return points


def score(point):
    return point.get("ridge", 0) - point.get("shrink", 0)


def pairs(points):
    return sorted((point["ridge"], point["shrink"]) for point in points)


@each_shipped_sampler
@pytest.mark.parametrize("at_once", [1, 4])
def test_a_resumed_search_tries_each_point_once_although_the_sampler_now_has_another_order(kind, at_once):
    spec = spec_of(NINE_POINTS)
    first = command(spec, made(kind, seed=1), trials=4, at_once=at_once)
    assert pairs(command(spec, made(kind, seed=2), first, at_once=at_once)) == ALL_NINE


@each_shipped_sampler
def test_a_seeded_sampler_goes_on_as_if_the_search_had_not_stopped(kind):
    spec = spec_of(NINE_POINTS if kind is BruteForceSampler else RANGES)
    sampler = made(kind, seed=1)
    first = command(spec, sampler, trials=4)
    assert command(spec, sampler, first, trials=8) == command(spec, sampler, trials=8)


def test_a_resumed_grid_inside_a_larger_space_is_tried_whole():
    spec = spec_of(RANGES)
    first = command(spec, GridSampler(VALUES, seed=1), trials=4)
    assert pairs(command(spec, GridSampler(VALUES, seed=2), first)) == ALL_NINE


def test_a_grid_that_repeats_many_points_is_never_left():
    """The penalty does not apply to `replay`, so 60 of the grid's points are one configuration."""
    penalty = {"low": 1, "high": 100, "when": {"retention": "ewc"}}
    space = {"retention": {"choices": ["replay", "ewc"]}, "penalty": penalty}
    grid = GridSampler({"retention": ["replay"], "penalty": list(range(1, 61))})
    assert command(spec_of(space, "class-norm"), grid) == [{"retention": "replay"}]


@pytest.mark.parametrize("base", [RandomSampler, BruteForceSampler, GridSampler])
def test_a_partly_fixed_sampler_keeps_its_fixed_value_when_its_points_run_out(base):
    sampler = PartialFixedSampler({"ridge": 0.1}, made(base, seed=1))
    assert pairs(command(spec_of(NINE_POINTS), sampler)) == [(0.1, 0.2), (0.1, 0.4), (0.1, 0.6)]


def test_a_resumed_genetic_sampler_keeps_its_population_although_it_now_proposes_other_points():
    spec = spec_of(RANGES)
    parents = command(spec, NSGAIISampler(seed=1, population_size=3), trials=3)
    only_inheriting = NSGAIISampler(seed=2, population_size=3, crossover_prob=1, mutation_prob=0)
    child = command(spec, only_inheriting, parents, trials=4)[-1]
    assert child["ridge"] in [parent["ridge"] for parent in parents]


def test_a_sampler_of_the_users_own_can_end_the_search():
    class StopsAtOnce(RandomSampler):
        def after_trial(self, study, trial, state, values):
            study.stop()

    assert len(command(spec_of(NINE_POINTS), StopsAtOnce())) == 1


@pytest.fixture
def search(tmp_path):
    def search(sampler, space=None, method="gp-lda", **options):
        small = {"classes": 12, "tasks": 3, "in_process": True, "no_mlflow": True}
        return czsl.search("demo", method, sampler=sampler, space=space, out=tmp_path / "runs", **small, **options)

    return search


def that_cannot_be_copied():
    sampler = RandomSampler()
    sampler.local = threading.local()
    return sampler


@pytest.mark.parametrize(
    ("make_sampler", "space", "message"),
    [
        (lambda: GridSampler({"ridge": [0.01, 0.1]}), None, "no values for shrink, width, attribute_power.*space="),
        (lambda: GridSampler({**VALUES, "shrink": []}), RANGES, "no values for shrink"),
        (lambda: GridSampler({**VALUES, "rigde": [1]}), RANGES, "values for rigde, which"),
        (lambda: GridSampler({**VALUES, "ridge": [0.1, 50]}), RANGES, "ridge=50, which is outside"),
        (lambda: GridSampler({**VALUES, "ridge": [0.5]}), NINE_POINTS, "ridge=0.5, which is outside"),
        (lambda: PartialFixedSampler({"ridge": 50}, RandomSampler()), RANGES, "ridge=50, which is outside"),
        (lambda: PartialFixedSampler({"rigde": 1}, RandomSampler()), RANGES, "values for rigde, which"),
        (lambda: PartialFixedSampler({}, GridSampler({"ridge": [1]})), RANGES, "no values for shrink"),
        (BruteForceSampler, RANGES, "ridge, shrink.*step"),
        (that_cannot_be_copied, RANGES, "cannot be copied"),
    ],
)
def test_a_sampler_that_does_not_fit_is_refused_before_any_trial(search, tmp_path, make_sampler, space, message):
    with pytest.raises(czsl.InputError, match=message):
        search(make_sampler(), space, trials=2)
    assert not (tmp_path / "runs").exists()


@pytest.mark.skipif(bool(find_spec("cmaes")), reason="cmaes is installed")
def test_cma_es_without_its_package_is_refused(search):
    with pytest.raises(czsl.InputError, match="pip install cmaes"):
        search(CmaEsSampler(), RANGES, trials=3)


def test_cma_es_is_refused_for_two_objectives():
    with pytest.raises(czsl.InputError, match="--pareto"):
        check_sampler(CmaEsSampler(), [replace(spec_of(RANGES), pareto=True)])


def test_a_grid_needs_no_values_for_a_hyperparameter_that_it_never_reaches():
    space = {"retention": {"choices": ["replay", "ewc"]}, "penalty": {"choices": [1, 9], "when": {"retention": "ewc"}}}
    spec = spec_of(space, "class-norm")
    grid = GridSampler({"retention": ["replay"]})
    check_sampler(grid, [spec])
    assert command(spec, grid) == [{"retention": "replay"}]


@pytest.mark.parametrize("kind", [NSGAIISampler, GridSampler, BruteForceSampler])
def test_a_real_search_resumes_and_tries_each_point(search, kind):
    search(made(kind, seed=1), NINE_POINTS, trials=4)
    trials = search(made(kind, seed=2), NINE_POINTS, trials=12).trials
    assert sorted(zip(trials.ridge, trials.shrink, strict=True)) == ALL_NINE
