"""A user's method that needs one space is marked as the bundled methods are."""

from dataclasses import replace

import pytest

import czsl
from czsl.data import demo
from czsl.methods.zero_shot import ZeroShot
from tests.builders import write_xlsa

MARK = "backbone has met these classes"


class Mine(ZeroShot):
    pass


@pytest.fixture
def options(tmp_path, dataset):
    folder = write_xlsa(tmp_path / "birds", demo.in_one_space(dataset))
    return {"dataset": folder, "classes": 12, "tasks": 3, "out": tmp_path / "runs"}


@pytest.mark.parametrize("given_as", ["class", "file"])
def test_the_mark_is_stored_with_the_run(tmp_path, options, given_as):
    file = tmp_path / "mine.py"
    file.write_text("from czsl.methods.zero_shot import ZeroShot\n\nclass Mine(ZeroShot):\n    pass\n")
    run = czsl.train(method=Mine if given_as == "class" else f"{file}:Mine", **options)
    assert MARK in run.marks
    assert MARK in czsl.load(options["out"]).runs["marks"][0]
    if given_as == "file":
        assert MARK in czsl.train(config=run.config, out=options["out"]).marks


def test_the_mark_changes_no_id(options):
    recipe = czsl.train(method=Mine, **options).record.recipe
    unmarked = replace(recipe, method=replace(recipe.method, declares_one_space=False))
    assert unmarked.digest("test", "cpu") == recipe.digest("test", "cpu")
