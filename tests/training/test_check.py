import pytest


def test_a_sound_method_passes(work):
    assert work.call("check", "learners.py:Hoarder", "--json").json == {"passed": True, "problems": []}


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
    answer = work.call("check", *f"learners.py:{line}".split(), "--json", code=1).json
    assert [problem.partition(":")[0] for problem in answer["problems"]] == failing
    assert (answer["passed"], words in answer["problems"][0]) == (False, True)
