"""Whole searches, through real Ray."""

import json
from dataclasses import replace

import numpy as np
import pytest

from czsl.protocol.settings import Protocol
from czsl.protocol.stream import build_stream
from tests.builders import write_xlsa
from tests.commands import SCRIPTED

pytestmark = pytest.mark.slow

# Every Python process notes where it would connect, and is stopped from going beyond this machine.
NOTE_ADDRESSES = """
import sys

def note(event, arguments):
    address = {{"socket.connect": lambda: arguments[1], "socket.getaddrinfo": lambda: arguments}}.get(event, str)()
    if isinstance(address, tuple):
        with open({log!r}, "a") as log:
            print(address[0], file=log)
        if address[0] not in ("127.0.0.1", "::1", "localhost"):
            raise OSError("not loopback")

sys.addaudithook(note)
"""

# Once Ray runs, its threads read the environment, and crash if a new variable moves it.
NOTE_NEW_VARIABLES = """
import os, sys

def note(event, arguments):
    if event == "os.putenv" and "czsl.execution" in " ".join(sys.orig_argv) and arguments[0] not in os.environb:
        connected = getattr(sys.modules.get("ray"), "is_initialized", bool)()
        with open({log!r}, "a") as log:
            print("late" if connected else "early", "variable", arguments[0], file=log)

sys.addaudithook(note)
"""

# A worker notes that it starts, and any but the first is slow to: it waits until two trials have ended.
START_SLOWLY = """
import os, sys, time
from pathlib import Path

def delay(event, arguments, control=Path({control!r})):
    if event == "import" and arguments[0] == "torch" and "default_worker" in " ".join(sys.orig_argv):
        with (control / "workers").open("a") as workers:
            print(os.getpid(), file=workers)
        while int((control / "workers").read_text().split()[0]) != os.getpid() and not [*control.glob("held-*")]:
            time.sleep(0.1)

sys.addaudithook(delay)
"""


@pytest.mark.mlflow
def test_the_default_is_first_and_mlflow_has_every_trial(searched):
    answer, trials = searched.outcome.json, searched.trials()
    assert answer["trials"] == {"complete": 9, "pruned": 0, "failed": 0}
    assert trials[0].params == {"lambda_c": 1, "lambda_i": 1, "R": 3, "gamma": 0.7, "buffer_size": 5000}
    for words in ("Estimate: about", "synthetic", "chance (guessing)", "Next, "):
        assert words in searched.outcome.err
    assert "ray" not in searched.outcome.err.lower().replace(str(searched.folder), "")

    client, (parent,), children = searched.mlflow()
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert [run.data.metrics["val_mHA"] for run in children] == [trial.result["mHA"] for trial in trials]
    assert [point.value for point in client.get_metric_history(children[1].info.run_id, "seen")] == trials[1].result[
        "curves"
    ]["seen"]
    version = client.get_model_version_by_alias("demo-icgzsl", "best")
    assert parent.data.tags["best_config"] == searched.call("export").out
    assert json.loads(version.tags["config"]) == searched.call("export", "--json").json["config"]
    losses = client.get_metric_history(children[0].info.run_id, "log/loss_d")
    assert 10 < len(losses) <= 100
    assert len(client.list_artifacts(parent.info.run_id, "figures")) == 4


def test_an_exported_config_replays_its_scores_exactly(searched, copied):
    copied.call("export", "--dataset", "demo", "--to", "best.yaml")
    assert (
        copied.call("train", "--config", "best.yaml", "--on", "val", "--rerun", "--json").json["mHA"]
        == searched.outcome.json["best"]["value"]
    )
    record = copied.studies()[0].confirmation().to_dict()
    scores = [
        copied.call("train", "--config", "best.yaml", "--seed", seed, "--rerun", "--json").json["mHA"]
        for seed in record["test_seeds"]
    ]
    assert record["test"]["mHA"] == {"mean": np.mean(scores), "std": np.std(scores, ddof=1), "n": 3}


def test_the_confirmation_picks_on_validation_and_tests_on_other_seeds(copied):
    answer = copied.call("confirm", "--top", 2, "--seeds", 2, "--test-seeds", 3, "--json").json  # every run is stored
    record = copied.studies()[0].confirmation().to_dict()
    assert len({0, *record["seeds"], *record["test_seeds"]}) == 6
    assert record["picked"] == max(record["candidates"], key=lambda candidate: np.mean(candidate["fresh"]))["label"]
    assert answer["gain"]["mean"] == pytest.approx(answer["test"]["mHA"]["mean"] - answer["default"]["mHA"]["mean"])
    assert answer["distinguishable"] == (not answer["gain"]["low"] <= 0 <= answer["gain"]["high"])
    assert "confirmed" in answer["config"]["result"]["marks"]


def test_half_a_gpu_each_runs_two_trials_at_a_time_on_reused_actors_and_on_loopback(work):
    work.hold_after(2)
    hooks = NOTE_ADDRESSES.format(log=str(work.control / "addresses"))
    hooks += NOTE_NEW_VARIABLES.format(log=str(work.control / "variables"))
    hooks += START_SLOWLY.format(control=str(work.control))
    (work.folder / "sitecustomize.py").write_text(hooks)
    work.environment["PYTHONPATH"] = str(work.folder)
    driver = work.start("search", *SCRIPTED, "--trials", 6, "--cpus", 4, "--gpus", 1, "--gpus-per-trial", 0.5)
    work.held(2)
    assert sorted(trial.state for trial in work.trials()) == ["complete", "complete", "running", "running"]
    addresses = {
        end.ip
        for process in work.processes()
        for link in process.net_connections()
        for end in (link.laddr, link.raddr)
        if end
    }
    work.release()
    work.finish(driver)
    assert "early variable" in (variables := (work.control / "variables").read_text())
    assert "late variable" not in variables
    attempted = set((work.control / "addresses").read_text().split())
    assert attempted
    assert addresses | attempted <= {"127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost"}
    assert len({pid for pid, _, _ in work.events()}) == len({*(work.control / "workers").read_text().split()}) == 2
    assert len(work.events()) == 6 * 4


def test_no_score_depends_on_test_images_nor_a_prefix_on_later_classes(work, dataset):
    """Data changed under one name also starts a study of its own."""
    numbered = replace(dataset, features=np.arange(3200, dtype=np.float32)[:, None])
    test_images = build_stream(numbered, Protocol(), "test").held_out.features[:, 0].astype(int)
    for copy, rows in {"a": [], "b": test_images, "c": np.flatnonzero(dataset.labels >= 16)}.items():
        features = dataset.features.copy()
        features[rows] = np.random.RandomState(0).rand(len(rows), 64)
        write_xlsa(work.folder / copy / "own", replace(dataset, features=features))
    common = ["search", "--method", "gp-lda", "--trials", 12, "--in-process", "--dataset", "a/own"]
    said = work.call(*common, "--dataset", "b/own", "--out", "stream").err
    work.call(*common, "--dataset", "c/own", "--out", "prefix", "--select-on", "prefix")
    assert "differs in: data." in said
    for out in ("stream", "prefix"):
        one, other = (
            [(t.params, t.result.curves, t.result.recipe.params) for t in study.journal.trials()]
            for study in work.studies(out)
        )
        assert one == other
        assert len({str(curves) for _, curves, _ in one}) > 6


@pytest.mark.mlflow
def test_three_searches_share_an_empty_folder(work):
    """One fails in every trial, one weighs memory, and one runs out of time."""
    (work.folder / "memory.yaml").write_text("x: {choices: [0, 1]}\nkept: {choices: [0, 50]}")
    deep = work.folder / ("very-long-" * 12)
    deep.mkdir()
    common = ["search", *SCRIPTED, "--cpus", 1, "--json"]
    failing = work.start("search", *SCRIPTED, "--in-process", "--trials", 2, "--set", "text=too big")
    weighing = [
        {"space.yaml": "memory.yaml", "scripted:Scripted": "scripted:Weighed"}.get(word, word) for word in common
    ]
    pareto = work.start(*weighing, "--pareto", "--sampler", "grid", env={"TMPDIR": str(deep)})
    timed = work.start(*common, "--trials", 1000, "--time-budget", "0.01s")
    assert "The first error: Out of GPU memory" in work.finish(failing, 1).err
    assert [point["memory"] for point in work.finish(pareto).json["pareto"]] == [0]
    assert work.finish(timed).json["trials"] == {"complete": 1, "pruned": 0, "failed": 0}
    _, parents, children = work.mlflow()
    assert sorted(run.info.status for run in parents) == ["FAILED", "FINISHED", "FINISHED"]
    assert len(children) == 8
