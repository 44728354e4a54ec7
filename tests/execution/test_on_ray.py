"""Tests that need Ray's workers, and are not about how czsl starts and ends its own Ray. They share one."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from czsl.execution.ray import executor
from czsl.execution.ray.start import driver_environment
from czsl.execution.resources import Resources
from tests.commands import SCRIPTED, Outcome, Workspace, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shared_ray")]

HEAD = """
import os, sys, ray
head = ray.init(num_cpus=1, num_gpus=1, include_dashboard=False, _temp_dir=os.getcwd(), log_to_driver=False)
print(head["address"], flush=True)
sys.stdin.read()
"""
STOCK_TUNER = """
import pickle, ray
from ray import tune
from czsl.data import demo
from czsl.data.source import Source
from czsl.execution.jobs import Job, WorkOrder
from czsl.execution.ray.trainable import TaskSequence
from czsl.methods.loader.method import Method
from czsl.protocol.stream import build_stream
from czsl.training.recipe import Recipe

ray.init(ADDRESS)
recipe = Recipe.new(Method.of("eszsl"), Source(), {"tasks": 3}, {})
order = WorkOrder(Job(0, recipe, "val", report_scores=True), "run", "cpu", 0, None, 0)
config = {
    "params": {"alpha": tune.grid_search([1.0, 1e6])},
    "order": pickle.dumps(order),
    "stream": ray.put(build_stream(demo.generate(), recipe.protocol, "val")),
    "learner": ray.put(None),
    "home": None,
    "path": "",
}
unsaved, reusing = tune.CheckpointConfig(checkpoint_at_end=False), tune.TuneConfig(reuse_actors=True)
settings = tune.RunConfig(storage_path=FOLDER, stop={"task": 2}, checkpoint_config=unsaved)
results = tune.Tuner(TaskSequence, param_space=config, run_config=settings, tune_config=reusing).fit()
assert [{"seen", "unseen", "harmonic", "mHA"} <= result.metrics.keys() for result in results] == [True, True]
assert results.get_best_result("mHA", "max").config["params"] == {"alpha": 1.0}
"""


@pytest.fixture(scope="module")
def shared_ray():
    """Its address and the variables that join it. It is started as czsl starts its own, so on loopback only."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
        Workspace(Path(scratch)) as home,
    ):
        variables = driver_environment(Resources(), home.folder)
        head = home.spawn(sys.executable, "-c", HEAD, env=variables, stdin=subprocess.PIPE)
        wait_for(lambda: head.logs[0].read_text() or head.poll(), "Ray")
        assert head.poll() is None, head.logs[1].read_text()
        yield head.logs[0].read_text().strip(), {name: x for name, x in variables.items() if name.startswith("RAY_")}


@pytest.fixture
def address(shared_ray, monkeypatch):
    address, variables = shared_ray
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return address


@pytest.fixture
def on_ray(address, work):
    """The flags that run the scripted method there. Its workers start in another folder than the test's."""
    return ["--address", address, "--device", "cpu", "--set", f"control={work.control}"]


@pytest.mark.mlflow
def test_pruned_and_failed_trials_are_recorded_as_such_and_never_win(work, on_ray):
    answer = work.call("search", *SCRIPTED, "--trials", 14, "--asha", "--set", "fail_above=0.8", *on_ray, "--json").json
    trials, (_, _, children) = work.trials(), work.mlflow()
    assert min(answer["trials"].values()) > 0
    assert sum(answer["trials"].values()) == 14
    for trial, run in zip(trials, children, strict=True):
        assert (
            (trial.state == "failed")
            == (trial.params["x"] > 0.8)
            == (bool(trial.failure and "diverged" in trial.failure.message))
        )
        assert run.data.tags["state"] == trial.state
        assert (run.info.status == "FINISHED") == (trial.state == "complete")
        assert ("val_mHA" in run.data.metrics) == (trial.state == "complete")
        assert trial.state != "pruned" or len(trial.result["curves"]["seen"]) < 4
    assert answer["best"]["value"] == max(trial.result["mHA"] for trial in trials if trial.state == "complete")
    assert "unconfirmed" in answer["best"]["config"]["result"]["marks"]


@pytest.mark.mlflow
def test_several_methods_get_equal_budgets_and_a_memory_budget_chooses_from_the_front(work, address):
    words = ["search", "--dataset=demo", "--method=class-norm,czsl-cv", "--set=epochs=3", "--pareto", "--trials=6"]
    words += ["--set=hidden=16"]
    words += ["--address", address, "--device=cpu", "--json"]
    searches = work.call(*words).json["searches"]
    assert [search["trials"]["complete"] for search in searches] == [6, 6]
    assert work.call(*words).err.count("6 trials already") == 2
    smallest = searches[0]["pareto"][0]
    export = ["export", "--method", "class-norm", "--json", "--memory-budget"]
    assert work.call(*export, smallest["memory"]).json["config"]["params"]["buffer_size"] == smallest["memory"]
    assert "smallest needs" in work.call(*export, smallest["memory"] - 1, code=2).err
    shutil.rmtree(work.folder / "runs" / "artifacts")
    work.call("report")
    assert len(list(work.folder.glob("runs/report/figures/pareto-*.pdf"))) == 2


def test_a_device_side_assert_is_the_trials_fault_and_its_worker_is_replaced(work, on_ray):
    (work.folder / "space.yaml").write_text("x: {choices: [0.6, 0.1, 0.2]}\n")
    flags = [*SCRIPTED, "--sampler=grid", "--trials=3", "--set=text=asserts", "--json"]
    assert "ruined" in work.run("search", *flags, "--in-process", "--out=here", code=1).err
    (work.control / "gpus").unlink()
    search = work.start("search", *flags, *on_ray)
    outcome = Outcome(search.wait(), *(log.read_text() for log in search.logs))
    assert outcome.json["trials"] == {"complete": 2, "pruned": 0, "failed": 1}
    assert "does not count" not in outcome.err
    assert "gets a new worker" in outcome.err
    assert not (work.control / "gpus").read_text().strip()  # a worker without a GPU sees none


def test_a_trial_that_outgrows_its_share_runs_again_with_a_larger_one(work, address):
    flags = ["--address", address, "--gpus-per-trial", 0.25, "--set", "text=needs half a GPU"]
    outcome = work.call("search", *SCRIPTED, "--trials", 2, *flags, "--json")
    assert outcome.json["trials"] == {"complete": 2, "pruned": 0, "failed": 0}
    assert outcome.err.count("outgrew 0.25 of a GPU, so it runs again with 0.5") == 2


def test_a_worker_that_cannot_use_its_gpu_refuses(work, address, monkeypatch):
    """As one does that joins after the search has examined the others. Here the first look is deceived."""
    monkeypatch.setattr(executor, "gpus_are_used", lambda *_: True)
    said = work.call("search", *SCRIPTED, "--address", address, "--set", f"control={work.control}", code=2).err
    assert "Node 127.0.0.1 has no NVIDIA GPU" in said
    assert not (work.control / "events").exists()


def test_tune_sees_each_trials_hyperparameters_and_each_tasks_metrics(work, address):
    (work.folder / "stock.py").write_text(f"FOLDER, ADDRESS = {str(work.folder)!r}, {address!r}{STOCK_TUNER}")
    quiet = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
    assert work.spawn(sys.executable, "stock.py", env=quiet).wait() == 0
