"""A method under development: it fails, is edited, and is searched again."""

import os
import signal
import subprocess

import pytest

import czsl
from tests.commands import wait_for

SMALL = ["--dataset", "demo", "--tasks", "4", "--classes", "12"]
HOARDER = ["search", *SMALL, "--method", "learners.py:Hoarder"]
FAULTY = ["search", *SMALL, "--method", "learners.py:Faulty", "--in-process"]


def edit(work, old, new):
    path = work.folder / "learners.py"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_every_trial_keeps_its_score_across_a_kill_on_either_executor(work):
    search = [*HOARDER, "--checkpoint-every", 0, "--trials", 3]
    for executor, out in (("--cpus=1", "ray"), ("--in-process", "here")):
        work.hold_after(0)
        driver = work.start(*search, executor, "--out", out)
        work.held()
        os.kill(driver.pid, signal.SIGKILL)
        work.finish(driver, -9)
        wait_for(lambda: not work.processes(), "the search's processes to end")
        work.release()
        work.call(*search, executor, "--out", out)
        assert [trial.state for trial in work.trials(out)] == ["complete", "interrupted", "complete", "complete"]
        said = work.call("logs", "--out", out, "--trial", 2).out
        assert [said.count(f"task {task} at") for task in range(4)] == [1, 1, 1, 1]
    assert work.studies("ray")[0].id == work.studies("here")[0].id
    for on_ray, here in zip(work.trials("ray"), work.trials("here"), strict=True):
        if here.result:
            undisturbed = czsl.train(config=here.result["config"], on="val", out=work.folder / "undisturbed")
            assert on_ray.result["curves"] == here.result["curves"] == undisturbed.to_dict()["curves"]


@pytest.mark.slow
def test_an_edit_starts_a_new_study_unless_it_is_declared_harmless(work):
    search = [*HOARDER, "--in-process", "--trials"]
    assert "task 0 at lr" in work.call(*search, 2, "--name", "first").out
    edit(
        work,
        "        self.wait_if_held(task)\n",
        "        self.wait_if_held(\n            task\n        )  # a remark\n",
    )
    assert "2 trials already" in work.call(*search, 2).err

    edit(work, "at lr {", "with lr {")
    assert "has changed" in work.call("confirm", "--in-process", code=2).err
    assert "Resuming, with 2 of 3" in work.call(*search, 3, "--harmless-edit").err
    assert "3 trials already" in work.call(*search, 3).err
    work.call("export", "--study", "first", "--to", "first.yaml")

    edit(work, "range(40)", "range(20)")
    assert "has changed, in: learners.py" in work.call(*search, 1, "--name", "first").err
    assert len(czsl.load(work.folder / "runs").study("first").trials) == 1  # a name means the latest
    assert sorted(study["trials"] for study in work.call("list", "--json").json["studies"]) == [1, 3]
    said = work.call("train", "--config", "first.yaml", code=2).err
    assert all(
        words in said for words in ("-        for _ in range(40)", "+        for _ in range(20)", "--harmless-edit")
    )


@pytest.mark.slow
def test_an_edit_during_a_search_changes_nothing_in_it(work):
    (work.folder / "steps.txt").write_text("40")
    edit(work, "class Hoarder(", 'STEPS = int(Path(__file__).with_name("steps.txt").read_text())\n\n\nclass Hoarder(')
    edit(work, "range(40)", "range(STEPS)")
    work.call(*HOARDER, "--trials", 3, "--in-process", "--out", "undisturbed")
    driver = work.start(*HOARDER, "--trials", 3, "--cpus", 1)
    wait_for(lambda: list(work.folder.glob("runs/studies/*/study.json")), "the study")
    edit(work, "self.scale * 1.1", "self.scale * 3")
    (work.folder / "steps.txt").write_text("2")
    work.finish(driver)
    assert [t.result["curves"] for t in work.trials()] == [t.result["curves"] for t in work.trials("undisturbed")]


@pytest.mark.parametrize(
    ("fault", "failures", "words"),
    [
        ("typo", 3, "self.netwrok.train()"),
        pytest.param("import", 3, "import no_such_library", marks=pytest.mark.slow),
        pytest.param("shape", 5, "task.features @ task.attributes", marks=pytest.mark.slow),
        pytest.param("exit", 3, "    sys.exit(0)", marks=pytest.mark.slow),
    ],
)
def test_a_search_whose_trials_all_fail_alike_stops_and_shows_the_users_traceback_once(work, fault, failures, words):
    outcome = work.call(*FAULTY, "--set", f"fault={fault}", "--json", code=1)
    assert outcome.json["trials"] == {"complete": 0, "pruned": 0, "failed": failures}
    assert outcome.err.count("Traceback") == 1
    assert outcome.err.count(words) == 1
    assert "czsl/training" not in outcome.err
    assert work.studies()[0].budget_spent() == 0
    assert work.call("logs").out.count(words) == failures


@pytest.mark.slow
def test_a_machines_fault_costs_no_trial_and_the_default_is_tried_again(work):
    search = [*FAULTY, "--set", "fault=machine", "--trials", 4, "--json"]
    assert "fell off the bus" in work.call(*search, code=1).err
    (work.control / "mended").touch()
    assert work.call(*search).json["trials"] == {"complete": 4, "pruned": 0, "failed": 4}
    assert work.studies()[0].default_trial().number == 4


@pytest.mark.slow
def test_an_error_that_only_some_configurations_raise_is_theirs(work):
    outcome = work.call(*FAULTY, "--set", "fault=shape", "--set", "above=0.021", "--trials", 8, "--json")
    assert sum(outcome.json["trials"].values()) == 8 > outcome.json["trials"]["complete"]
    assert outcome.err.count("Traceback") == 1


@pytest.mark.slow
def test_a_breakpoint_stops_an_in_process_trial(work):
    edit(work, "        self.wait_if_held(task)\n", "        breakpoint()\n")
    driver = work.start(*HOARDER, "--in-process", stdin=subprocess.PIPE)
    driver.communicate(b"p 'labels', len(task.labels)\nquit\n")
    assert "('labels', 153)" in work.finish(driver, 130).out
