"""`czsl train` loses nothing that it has worked for."""

import shlex
import sys

import numpy as np
import pytest

import czsl
from tests.builders import write_xlsa

HOARDER = ["train", "--dataset", "demo", "--tasks", "3", "--classes", "12", "--method", "learners.py:Hoarder"]


def test_a_closed_pipe_loses_no_model_and_the_model_predicts_as_the_live_one(work, dataset):
    command = shlex.join([sys.executable, "-m", "czsl", *HOARDER, "--save", "m.pt"])
    work.finish(work.spawn("bash", "-o", "pipefail", "-c", f"{command} 2>&1 | head -1"))
    live = czsl.train(
        "demo", f"{work.folder}/learners.py:Hoarder", tasks=3, classes=12, out=work.folder / "other"
    ).model
    assert np.array_equal(czsl.load(work.folder / "m.pt").scores(dataset.features), live.scores(dataset.features))


def test_names_as_long_as_a_file_system_allows_lose_nothing(work, dataset):
    folder, model = write_xlsa(work.folder / ("鸟" * 84), dataset), "鸟" * 84 + ".pt"
    work.call("train", "--dataset", folder, "--method", "eszsl", "--set", "seen_offset=0", "--save", model)
    assert len(czsl.load(work.folder / model).classes) == 40
    assert len(czsl.load(work.folder / "runs").runs) == 1


def test_prints_and_logged_values_show(work):
    outcome = work.call(*HOARDER, "--harmless-edit")
    assert "task 2 at lr" in outcome.out
    assert "[3/3] tasks learnt" in outcome.err
    assert ", loss " in outcome.err


def test_a_finished_run_is_not_trained_again(work):
    first = work.call(*HOARDER, "--harmless-edit")
    second = work.call(*HOARDER, "--harmless-edit")
    assert "task 2 at lr" not in second.out
    assert "stored already" in second.err
    assert first.out.splitlines()[-2] == second.out.splitlines()[-2]


def test_a_rerun_trains_again_and_replaces_the_log(work):
    work.call(*HOARDER, "--harmless-edit")
    assert "task 2 at lr" in work.call(*HOARDER, "--harmless-edit", "--rerun").out
    run = czsl.load(work.folder / "runs").runs["run"].item()
    assert work.call("logs", "--run", run).out.count("task 2 at lr") == 1


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short"])
def test_a_damaged_stored_run_is_trained_again(work, content):
    before = work.call(*HOARDER, "--json").json
    next(work.folder.glob("runs/results/*.npz")).write_bytes(content)
    after = work.call(*HOARDER, "--harmless-edit", "--json")
    assert "is damaged" in after.err
    assert after.json["curves"] == before["curves"]


def test_a_run_has_one_thread_unless_it_is_given_more(work, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 64)
    monkeypatch.setattr("torch.set_num_threads", lambda count: None)
    train = ["train", "--dataset=demo", "--method=eszsl", "--json"]
    assert work.call(*train).json["config"]["threads"] == 1
    assert work.call(*train, "--cpus-per-trial=2").json["config"]["threads"] == 2


def test_an_empty_file_of_features_is_wrong_input(work):
    for name in ("empty.npz", "empty.npy"):
        (work.folder / name).touch()
        assert "cut short" in work.call("data", "import", "--features", name, "--to", "ds", code=2).err


@pytest.mark.parametrize(
    ("fault", "words", "traced"),
    [("exit", "The method called sys.exit(0)", True), ("memory", "Out of memory", False), ("typo", "netwrok", True)],
)
def test_a_failure_is_told_as_it_is_with_only_the_users_frames(work, fault, words, traced):
    said = work.call(*HOARDER[:-1], "learners.py:Faulty", "--set", f"fault={fault}", code=1).err
    assert words in said
    assert ("learners.py" in said) == traced
    assert "czsl/" not in said


def test_a_file_that_fails_as_it_is_imported_shows_its_own_line(work):
    for source, words in (
        ("import sys\nsys.exit(3)", "sys.exit(3)"),
        ("def f(:", "line 1"),
        ("import nope", "import nope"),
    ):
        (work.folder / "broken.py").write_text(source)
        assert words in work.call("train", "--dataset", "demo", "--method", "broken.py:Mine", code=2).err
