"""The rule that names the best study of a dataset and a method."""

import itertools
from dataclasses import replace

import pytest

from czsl.data.source import Source
from czsl.methods.loader.method import Method
from czsl.storage.ranking import Rank, best_of
from czsl.training.recipe import Recipe


def rank(validation=20.0, started=1.0, protocol=None, fixed=None, quick=False, data=None, **facts):
    recipe = Recipe.new(Method.of("eszsl"), data or Source(), protocol or {}, fixed or {}, quick=quick)
    usual = {"objective": "mHA", "trials": 10, "tested": False, "repeat": False, "used": started}
    return Rank(recipe, validation=validation, started=started, **usual | facts)


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ({"quick": True}, {"trials": 1}),
        ({}, {"quick": True, "tested": True}),
        ({}, {"protocol": {"classes": 20}, "tested": True}),
        ({}, {"protocol": {"shots": 5}, "tested": True}),
        ({}, {"fixed": {"seen_offset": "auto"}}),
        ({"data": Source(repeats=True)}, {}),
        ({"tested": True}, {}),
        ({}, {"repeat": True}),
    ],
    ids=[
        "one trial",
        "quick",
        "fewer classes",
        "few shots",
        "future classes",
        "duplicates",
        "not tested",
        "a comparison's",
    ],
)
def test_a_preference_counts_before_the_score_and_the_age(winner, loser):
    assert best_of({"loser": rank(99, started=1, **loser), "winner": rank(5, started=2, **winner)}) == "winner"


def test_the_code_that_ran_last_wins():
    def with_code(code, found):
        return replace(found, recipe=replace(found.recipe, method=Method("mine:Mine", code=code)))

    ranks = {"old": with_code("a", rank(99, tested=True)), "new": with_code("b", rank(5, started=2))}
    assert best_of(ranks) == "new"


def test_only_scores_of_the_earliest_problem_compete_in_whatever_order_the_studies_come():
    ranks = {
        "first": rank(20, started=1),
        "another objective": rank(90, started=2, objective="mSA"),
        "other tasks": rank(80, started=3, protocol={"tasks": 2}),
        "better": rank(25, started=4),
    }
    assert {best_of(dict(order)) for order in itertools.permutations(ranks.items())} == {"better"}
