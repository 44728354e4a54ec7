"""Which changes to a user's code make it another method."""

import subprocess
import sys

import pytest

from czsl.methods import Learner
from czsl.methods.core.method import Method
from tests.builders import new_run

METHOD = '''
import functools
import time
from dataclasses import dataclass

import helper
from czsl.methods import Config, Learner, option

SCALE, STARTED = 2, time.time()
TABLE = {"a": lambda x: x + 1, "b": lambda x: x - 1}
UNUSED = 1


@dataclass(frozen=True)
class MineConfig(Config):
    x: float = option(0.5, "some help")


@functools.cache
def cached(x):
    return x * 3


class Base(Learner):
    WIDTH = 7

    @property
    def memory(self):
        return 11


class Mine(Base):
    """A docstring."""

    config_class = MineConfig

    def learn(self, task, rate=0.1):
        from late import later

        if task.number and self.WIDTH or STARTED: self.y = helper.used(SCALE) + cached(later()) + TABLE["a"](rate)

    def scores(self, features, attributes):
        return features @ attributes.T


class Other(Mine):
    WIDTH = 8
'''
FILES = {
    "mine.py": METHOD,
    "helper.py": "def used(x):\n    return x * 5\n\n\ndef spare():\n    return 6\n",
    "late.py": "def later():\n    return 9\n",
}


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def loaded(folder, old="", new=""):
        assert sum(text.count(old) for text in FILES.values()) == 1 or not old
        (tmp_path / folder).mkdir()
        for name, text in FILES.items():
            (tmp_path / folder / name).write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(tmp_path / folder)
        try:
            return Method.of(f"{tmp_path / folder}/mine.py:Mine")
        finally:
            sys.modules.pop("helper")

    return loaded


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("features @ attributes.T", "-features @ attributes.T", "Mine.scores"),
        ("rate=0.1", "rate=0.2", "Mine.learn"),
        ("STARTED = 2,", "STARTED = 3,", "SCALE"),
        ("x + 1,", "x + 2,", "TABLE"),
        ("x * 3", "x * 4", "cached"),
        ("WIDTH = 7", "WIDTH = 6", "Base.WIDTH"),
        ("return 11", "return 12", "Base.memory"),
        ("x * 5", "x * 6", "used"),
        ("return 9", "return 8", "late"),
        ("option(0.5", "option(0.6", "MineConfig.x"),
    ],
)
def test_an_edit_of_anything_that_it_reaches_counts_and_is_named(loaded, old, new, named):
    before, after = loaded("a"), loaded("b", old, new)
    assert before != after
    assert named in after.edits_since(before.parts).split(", ")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class Base(", "# a comment\n\n\nclass Base("),
        ('"""A docstring."""', '"""Another\n    one."""'),
        ("        from late", '        """Now with a docstring."""\n        from late'),
        (
            "if task.number and self.WIDTH or STARTED: ",
            "if (\n(task.number\nand self.WIDTH)\nor STARTED\n):\n            ",
        ),
        ('TABLE["a"]', "TABLE[\n'a'\n]"),
        ("some help", "better help"),
        ("UNUSED = 1", "UNUSED = 2"),
        ("WIDTH = 8", "WIDTH = 9"),
        ("return 6", "return 7"),
    ],
)
def test_comments_layout_and_code_that_it_never_reaches_do_not(loaded, old, new):
    assert loaded("a") == loaded("b", old, new)


def test_the_code_is_the_same_in_another_process_and_by_another_route(loaded, tmp_path):
    method = loaded("a")
    script = "from czsl.methods.core.method import Method; print(Method.of('mine:Mine').code)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "a", text=True).strip() == method.code
    assert {path.name for path in method.source_paths()} >= {"mine.py", "late.py"}


def test_a_value_that_a_class_closes_over_counts():
    def make(scale):
        class Scaled(Learner):
            def learn(self, task): ...

            def scores(self, features, attributes):
                return scale * features[:, : len(attributes)]

        return Method.of(Scaled)

    assert make(1) == make(1) != make(2)


def test_a_global_that_a_run_changes_is_no_edit_but_cannot_be_checkpointed(dataset):
    class Counting(Learner):
        calls = []  # noqa: RUF012

        def learn(self, task):
            self.calls.append(task.number)

        def scores(self, features, attributes):
            return features[:, : len(attributes)]

    before = Method.of(Counting)
    (run := new_run(dataset, Counting)).step()
    assert "Counting.calls" in run.snapshot().lost[0]
    assert Method.of(Counting) == before
    Counting.calls.append("by hand")
    assert Method.of(Counting) != before
