"""Nothing is lost, however a search ends."""

import os
import resource
import signal
from collections import Counter

import pytest

from tests.commands import ROOT, SCRIPTED, wait_for

pytestmark = pytest.mark.slow

SEARCH = ["search", *SCRIPTED, "--cpus", 1, "--checkpoint-every", 0]


@pytest.mark.mlflow
def test_a_search_survives_every_way_of_being_stopped(work):
    def finished():
        return {trial.number: trial for trial in work.trials() if trial.state == "complete"}

    stops = [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130)]
    kept = {}
    for done, (send, number, code) in enumerate(stops, start=1):
        work.hold_after(done)
        driver = work.start(*SEARCH, "--trials", 6)
        work.held()
        if number == signal.SIGKILL:
            assert "already running" in work.call(*SEARCH, code=2).err
        send(driver.pid, number)
        said = work.finish(driver, code).err
        wait_for(lambda: not work.processes(), "Ray's processes to end")
        assert len(finished()) == done
        assert kept.items() <= finished().items()
        kept = finished()
        if code == 130:
            assert "Run the same command again" in said
            _, parents, children = work.mlflow()
            assert "RUNNING" not in {run.info.status for run in (*parents, *children)}

    work.hold_after(4)
    driver = work.start(*SEARCH, "--trials", 6, "--json")
    os.kill(work.held()[0], signal.SIGKILL)  # a worker
    work.release()
    assert (outcome := work.finish(driver)).json["trials"] == {"complete": 6, "pruned": 0, "failed": 0}
    assert "lost its worker, and gets a new one (1 of 3)" in outcome.err
    wait_for(lambda: not work.processes(), "Ray's processes to end")
    assert Counter(trial.state for trial in work.trials()) == {"complete": 6, "interrupted": 3}
    first_tasks = [x for _, x, task in work.events() if task == 0]
    assert len(first_tasks) == len(set(first_tasks)) == 6  # each went on from its checkpoint, and none came twice
    assert not list(work.folder.glob("runs/studies/*/checkpoints/*"))
    _, (parent,), children = work.mlflow()
    assert Counter(run.info.status for run in (parent, *children)) == {"FINISHED": 7, "KILLED": 3}

    resumed = finished()[2]
    replay = ["train", "--dataset", "demo", "--tasks", 4, "--method", "scripted:Scripted", "--on", "val", "--json"]
    replay.append("--rerun")  # or the stored run would be compared with itself
    assert work.call(*replay, "--set", f"x={resumed.params['x']!r}").json["curves"] == resumed.result["curves"]


@pytest.mark.mlflow
def test_a_moved_search_goes_from_4_to_8_trials_despite_a_full_disk(work):
    here = ["search", *SCRIPTED, "--in-process", "--checkpoint-every", 0]
    work.call(*here, "--trials", 4)
    before = work.trials()
    (work.folder / "runs").rename(work.folder / "moved & 100% $ure?")
    out = ["--out", "moved & 100% $ure?"]
    assert work.call("export", *out, "--json").json["config"]["result"]["validation"] == max(
        t.result["mHA"] for t in before
    )

    work.hold_after(4)
    driver = work.start(*SEARCH, *out, "--trials", 8)
    work.held()
    journal = work.studies(out[1])[0].journal.path
    room = journal.stat().st_size + 100  # the next line is cut short, as on a full disk
    resource.prlimit(driver.pid, resource.RLIMIT_FSIZE, (room, room))
    work.release()
    said = work.finish(driver, 1).err
    assert "The disk is full" in said
    assert "Traceback" not in said
    assert journal.stat().st_size == room

    assert work.call(*here, *out, "--trials", 8, "--json").json["trials"]["complete"] == 8
    assert work.trials(out[1])[:4] == before
    assert len({x for _, x, _ in work.events()}) == 8
    client, (parent,), children = work.mlflow(out[1])
    assert [run.info.status for run in children].count("FINISHED") == 8
    assert client.list_artifacts(parent.info.run_id, "best")
    assert not (work.folder / "runs").exists()


@pytest.mark.parametrize("where", ["--in-process", "--cpus=1"])
def test_a_learner_whose_state_no_checkpoint_holds_gives_the_undisturbed_score_after_a_kill(work, where):
    sweep = ["sweep", "--dataset=demo", "--tasks=4", f"--method={ROOT}/tests/fragile.py:Fragile", "--seeds=2"]
    sweep += ["--vary=split_seed=0", "--checkpoint-every=0", "--json"]
    work.hold_after(0)
    driver = work.start(*sweep, where)
    work.held()
    os.kill(driver.pid, signal.SIGKILL)
    work.finish(driver, -9)
    wait_for(lambda: not work.processes(), "its processes to end")
    work.release()
    (resumed,), (undisturbed,) = (
        work.call(*sweep, where).json["rows"],
        work.call(*sweep, "--in-process", "--out=other").json["rows"],
    )
    assert resumed["metrics"]["mHA"] == undisturbed["metrics"]["mHA"]
