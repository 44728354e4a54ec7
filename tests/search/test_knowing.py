"""What a search knows of its own result, where it starts, and its validation folds."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import norm

import czsl
from czsl.studies.space import Choices, Range
from czsl.studies.surface import Surface
from czsl.training.folds import FoldedRun, fold_streams
from tests.builders import new_run, through_a_file

SMALL = ["--dataset", "demo", "--classes", 12, "--tasks", 3, "--in-process"]


def test_the_expected_score_takes_the_winners_luck_away_and_finds_what_matters():
    space = {"x": Range(0.0, 1.0), "idle": Range(0.1, 10.0, log=True), "kind": Choices(("a", "b"))}
    random, errors, flattery, covered, found = np.random.RandomState(0), [], [], [], []
    for _ in range(25):
        tried = [
            {"x": random.rand(), "idle": 10 ** random.uniform(-1, 1), "kind": "ab"[random.randint(2)]}
            for _ in range(30)
        ]
        true = np.array([40 - 40 * (each["x"] - 0.6) ** 2 for each in tried])
        scores = true + 2 * random.randn(30)
        surface, best = Surface(space, tried, scores), scores.argmax()
        expected = surface.expected(tried[best])
        errors.append(expected.mean - true[best])
        flattery.append(scores[best] - true[best])
        covered.append(expected.low < true[best] < expected.high)
        found.append([*surface.mattering()] == ["x"])
    assert abs(np.mean(errors)) < 0.4 * np.mean(flattery)
    assert np.mean(covered) >= 0.9
    assert np.mean(found) > 0.6


def test_the_interval_allows_for_the_luck_of_the_seed_that_all_trials_share():
    space, random, covered = {"x": Range(0.0, 1.0)}, np.random.RandomState(0), []
    for shared in 1.4 * norm.ppf(np.arange(0.5, 30) / 30):
        tried = [{"x": random.rand()} for _ in range(40)]
        true = np.array([40 - 40 * (each["x"] - 0.6) ** 2 for each in tried])
        scores = true + shared + 2 * random.randn(40)
        expected = Surface(space, tried, scores).expected(tried[scores.argmax()])
        fresh = norm(true[scores.argmax()], np.hypot(2, 1.4))
        covered.append(fresh.cdf(expected.high) - fresh.cdf(expected.low))
    assert 0.92 < np.mean(covered) < 0.98


def test_a_search_says_what_to_expect_or_why_it_cannot_and_starts_from_another(work):
    scripted = ["search", *SMALL, "--method", "scripted:Scripted", "--space", "space.yaml", "--json"]
    few = work.call(*scripted, "--trials", 3, "--name", "first").json["best"]
    assert (few["expected"], "fewer than 8" in few["expectation"]) == (None, True)
    more = work.call(*scripted, "--trials", 10)
    best = more.json["best"]
    assert best["expected"]["low"] < best["expected"]["mean"] < best["expected"]["high"]
    assert ([*more.json["mattered"]], "On a fresh seed, expect" in more.err) == (["x"], True)

    warm = work.call(*scripted, "--trials", 2, "--seed", 1, "--start-from", "first", "--name", "second")
    default, carried = czsl.load(work.folder / "runs").study("second").record.journal.trials()[:2]
    assert (default.params, carried.params) == ({"x": 0.5}, {"x": best["config"]["params"]["x"]})
    assert (carried.result.recipe.seed, "stored run" in warm.err) == (1, False)
    assert "none of the fields" in work.call("search", *SMALL, "--method", "eszsl", "--start-from", "first", code=2).err

    steady = work.call("search", *SMALL, "--method", "gp-lda", "--trials", 8, "--folds", 3, "--json").json["best"]
    assert (steady["expected"], "nothing at random" in steady["expectation"]) == (None, True)
    assert czsl.train(config=steady["config"], on="val", out=work.folder / "other").metrics["mHA"] == steady["value"]


@pytest.mark.parametrize("protocol", [{"tasks": 3, "classes": 12}, {"setting": "dynamic", "tasks": 2}])
def test_folds_score_each_image_once_by_a_learner_that_never_met_it(dataset, protocol):
    plain = new_run(dataset, "gp-lda", protocol)

    def rows(*parts):
        return sorted(row.tobytes() for images in parts for row in images.features)

    folds = fold_streams(plain.stream, 4, 0)
    assert rows(*(fold.held_out for fold in folds)) == rows(plain.stream.train, plain.stream.held_out)
    assert not any({*rows(fold.train)} & {*rows(fold.held_out)} for fold in folds)
    assert all(set(fold.train.labels) == set(plain.stream.train.labels) for fold in folds)

    def start():
        return FoldedRun(replace(plain.recipe, folds=4), plain.stream, torch.device("cpu"), {})

    whole, broken, resumed = start(), start(), start()
    broken.step()
    resumed.restore(through_a_file(broken.snapshot().state))
    assert whole.finish().metrics == resumed.finish().metrics
    assert whole.evaluation.leads.sum() == sum(
        type(plain)(plain.recipe, fold, plain.device).finish().evaluation.leads.sum() for fold in folds
    )


def test_a_quick_search_leaves_its_start_up_early():
    from czsl.studies.samplers import start_up_trials

    assert [start_up_trials(budget) for budget in (5, 10, 20, 40, 400)] == [3, 4, 8, 10, 10]
