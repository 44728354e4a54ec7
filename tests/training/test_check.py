import pytest

import czsl
from tests.commands import ROOT


def test_a_sound_method_passes(work):
    assert work.call("check", "learners.py:Hoarder", "--device=cpu", "--json").json == {"passed": True, "problems": []}


@pytest.mark.parametrize(
    ("line", "failing", "words"),
    [
        ("Blind", ["learning from attributes"], "shuffled"),
        ("Unseeded", ["determinism"], "one seed"),
        ("Opaque", ["state in and out", "saved model"], "range_iterator"),
        ("Peeking", ["images scored one by one"], "test images"),
        ("Transposed", ["shapes"], "not (images, classes)"),
        ("Faulty --set fault=typo", ["shapes"], "self.netwrok.train()"),
    ],
)
def test_each_fault_is_found_and_no_other(work, line, failing, words):
    answer = work.call("check", *f"learners.py:{line}".split(), "--device=cpu", "--json", code=1).json
    assert [problem.partition(":")[0] for problem in answer["problems"]] == failing
    assert answer["passed"] is False
    assert words in answer["problems"][0]


def test_a_learner_that_is_not_declared_resumable_is_not_tried_across_checkpoints():
    outcomes = czsl.check(f"{ROOT}/tests/fragile.py:Fragile", device="cpu").outcomes
    assert "state in and out" not in outcomes
    assert outcomes["determinism"] is None


def test_a_learner_that_is_wrongly_declared_resumable_is_found():
    outcomes = czsl.check(f"{ROOT}/tests/fragile.py:Boastful", device="cpu").outcomes
    assert "Leave out `resumable`" in outcomes["state in and out"]


def test_memories_and_parameters_are_counted_and_what_cannot_be_is_not_called_zero(tmp_path):
    methods = [f"{ROOT}/tests/fragile.py:Fragile", f"{ROOT}/tests/learners.py:Hoarder"]
    flags = {"trials": 0, "seeds": 1, "in_process": True, "no_mlflow": True, "out": tmp_path}
    found = czsl.compare("demo", methods, metrics="memory,parameters", **flags)
    assert found.rows["memory"][0] == 30
    assert [*found.rows["parameters"]] == [17 * 64, 2 * 17 * 64]
    table = found.report().parent / "compare.tex"
    assert "{not declared}" in table.read_text()


@pytest.mark.slow
def test_a_learner_that_forgets_the_device_fails_without_a_gpu(work):
    source = (ROOT / "czsl" / "methods" / "class_norm.py").read_text()
    (work.folder / "placed.py").write_text(source)
    (work.folder / "forgetful.py").write_text(source.replace(".to(problem.device)", ""))
    assert czsl.check(f"{work.folder}/placed.py:ClassNorm").outcomes["on a pretend GPU"] is None
    (problem,) = work.call("check", "forgetful.py:ClassNorm", "--json", code=1).json["problems"]
    assert all(words in problem for words in ("on a pretend GPU", "same device", "problem.device", "forgetful.py"))
