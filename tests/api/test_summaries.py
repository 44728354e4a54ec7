"""What a search and a comparison print when they end."""

import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

import czsl
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.metrics import chance, metrics
from czsl.protocol.stream import Schedule
from czsl.storage.experiment import Contrast
from czsl.workflows.experiment.verdicts import verdict_sentence
from tests.commands import Workspace

SMALL = ["--dataset=demo", "--classes=12", "--tasks=3", "--in-process"]


def search(work, choices, *flags):
    """The score of this method falls as x grows, and its default is 0.5."""
    (work.folder / "space.yaml").write_text(f"x: {{choices: {choices}}}")
    method = ["--method=scripted.py:Scripted", "--space=space.yaml", "--sampler=grid"]
    return work.call("search", *SMALL, *method, *flags).out


def row(printed, label):
    (line,) = re.findall(rf"(?m)^{re.escape(label)}  .*", printed)
    return [float(number) for number in re.findall(r"(?<!± )\b\d+\.\d", line)]


def commands(printed):
    return [shlex.split(line)[1:] for line in printed.splitlines() if re.match(r"  \S*czsl ", line)]


def test_a_search_shows_its_best_beside_the_default_and_chance(work):
    printed = search(work, [0.1, 0.5])
    best, default = (trial.outcome.metrics for trial in work.studies()[0].leaders())
    assert row(printed, "best") == [round(best[name], 1) for name in ("mSA", "mUA", "mHA")]
    assert row(printed, "default") == [round(default[name], 1) for name in ("mSA", "mUA", "mHA")]
    assert row(printed, "chance (guessing)") == [8.3] * 3  # one of 12 classes
    assert "mHA is the harmonic mean" in printed
    assert "confirmed" not in printed


def test_the_one_suggested_command_tests_the_gain(work):
    (command,) = commands(search(work, [0.1, 0.5]))
    assert command[0] == "confirm"
    printed = work.call(*command, "--seeds=1", "--test-seeds=3").out
    assert row(printed, "best")[2] == round(work.studies()[0].confirmation().test["mHA"].mean, 1)
    assert "confirmed" not in printed
    assert [command[0] for command in commands(printed)] == ["export"]


def test_a_default_that_won_has_no_gain_to_test(work):
    printed = search(work, [0.5, 0.9])
    assert "The best configuration is the default" in printed
    assert [command[0] for command in commands(printed)] == ["export"]
    assert czsl.load(work.folder / "runs").study().best.caveat is None


def test_a_default_outside_the_space_is_said_to_have_no_score(work):
    printed = search(work, [0.1, 0.2])
    assert "The default configuration has no score" in printed
    assert [command[0] for command in commands(printed)] == ["confirm"]


def test_a_search_whose_runs_are_lost_still_shows_its_best(work):
    search(work, [0.1, 0.5])
    shutil.rmtree(work.folder / "runs" / "results")
    assert len(row(str(czsl.load(work.folder / "runs").study()), "best")) == 3


@pytest.mark.parametrize(
    "schedule",
    [
        Schedule(np.array([2, 4, 6]), np.array([[2, 6], [4, 6], [6, 6]]), scored=2),
        Schedule(np.array([2, 4]), np.array([[4, 5], [4, 6]]), scored=2),
    ],
    ids=["static", "dynamic"],
)
def test_chance_is_what_random_scores_get(schedule):
    random = np.random.RandomState(0)
    labels = np.repeat(np.arange(6), 20_000)
    evaluation = Evaluation.empty(schedule, labels)
    for seen, (start, stop) in zip(schedule.seen, schedule.unseen, strict=True):
        evaluation = evaluation.extended([random.rand(len(labels), seen + stop - start)])
    guessed = metrics(evaluation, 0.0)
    expected = chance(evaluation)
    assert {name: guessed[name] for name in expected} == pytest.approx(expected, abs=0.6)


def test_the_forecast_of_a_search_promises_no_free_runs(work):
    search(work, [0.1, 0.2, 0.3, 0.5], "--trials=1")
    printed = search(work, [0.1, 0.2, 0.3, 0.5], "--trials=3", "--dry-run")
    assert "would train 2 runs" in printed
    assert "already finished are not counted" in printed


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("summaries")) as work:
        methods = ["--method=eszsl,gp-lda", "--method=scripted.py:Scripted label=mine", "--space=space.yaml"]
        work.printed = work.call("compare", *SMALL, *methods, "--trials=1", "--seeds=3").out
        work.record = czsl.load(work.folder / "runs").experiment("compare").record
        yield work


def test_a_comparison_prints_its_protocol_once_and_one_table(compared):
    assert compared.printed.count("3 tasks") == 1
    assert len(re.findall(r"(?m)^─+$", compared.printed)) == 1


@pytest.mark.parametrize(
    ("picks", "shared"),
    [([{"x": 1, "y": 2}, {"x": 1, "y": 3}], {"x": 1}), ([{"x": 1, "y": 2}], {"x": 1, "y": 2}), ([], {})],
    ids=["two repeats", "one repeat", "a failed row"],
)
def test_the_set_of_a_row_holds_only_what_all_repeats_share(compared, picks, shared):
    cell = compared.record.cells[0]
    repeats = [replace(cell.repeats[0], picked=picked) for picked in picks]
    record = replace(compared.record, cells=[replace(cell, set={"fixed": 0}, repeats=repeats)])
    assert czsl.Comparison(record).to_dict()["rows"][0]["set"] == {"fixed": 0, **shared}


def test_a_reader_is_told_what_a_search_was_tuned_on_and_json_keeps_its_words(work):
    search(work, [0.5])
    results = czsl.load(work.folder / "runs")
    assert "3 tasks, first 12 classes, tuned on all tasks, space" in results.study().record.spec.describe()
    assert "3 tasks, first 12 classes, selected on stream, space" in results.to_dict()["studies"][0]["description"]


def test_a_comparison_gives_a_verdict_on_every_row_but_the_baseline(compared):
    assert re.findall(r"(?m)^(\S+) (?:is significantly|scores \d).* eszsl\b", compared.printed) == ["gp-lda", "mine"]


@pytest.mark.parametrize(
    ("contrast", "objective", "words"),
    [
        (Contrast("eszsl", 4, 1, 7), "mHA", "mine is significantly better than eszsl, by 4.0 points of mHA"),
        (Contrast("eszsl", -4, -7, -1), "mHA", "mine is significantly worse than eszsl, by 4.0 points"),
        (Contrast("eszsl", -4, -7, -1), "forgetting", "mine is significantly better"),
        (Contrast("eszsl", -2, -5, 1), "mHA", "2.0 points of mHA below eszsl, but the difference is not significant"),
        (Contrast("eszsl", 0, 0, 0), "mHA", "mine has the same mHA as eszsl in every repeat."),
        (Contrast("eszsl", 9, untested="too few repeats"), "mHA", "above eszsl, but the difference was not tested"),
    ],
)
def test_a_verdict_follows_its_interval(compared, contrast, objective, words):
    cell = replace(compared.record.cells[2], contrast=contrast)
    assert words in verdict_sentence(replace(compared.record, objective=objective), cell)


@pytest.mark.parametrize(("margin", "words"), [(6, "interval rules out"), (4, "interval does not rule out")])
def test_a_verdict_answers_the_question_of_a_margin(compared, margin, words):
    cell = replace(compared.record.cells[2], contrast=Contrast("eszsl", -2, -5, 1))
    assert words in verdict_sentence(replace(compared.record, margin=margin), cell)
