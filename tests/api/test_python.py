import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import czsl
from czsl.data.source import load, named
from tests.cluster.test_clusters import needs_isolation
from tests.commands import free_port
from tests.learners import Faulty

# It ends with an error if czsl leaves anything of the caller's other than it was.
CALLER = """
import gc, logging, os, random, signal, sys, threading
import matplotlib, numpy, optuna, ray, torch

def everything():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    loggers = map(logging.getLogger, ["", "czsl", "optuna", "ray"])
    loggers = [(each.level, [*each.handlers], each.propagate) for each in loggers]
    generators = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    settings = torch.get_num_threads(), torch.get_deterministic_debug_mode(), matplotlib.rcParams["font.size"]
    settings += gc.isenabled(), gc.get_freeze_count()
    return dict(os.environ), handlers, loggers, generators, settings, sys.stdout, sys.excepthook, os.getcwd()

ray.init(num_cpus=1, include_dashboard=False)
kept, before = ray.put("the caller's"), everything()

import czsl
from czsl.methods import Icgzsl

class Mine(Icgzsl):
    def extra_discriminator_loss(self, task, features, labels, prototypes):
        return prototypes.mean()

def work():
    small = dict(tasks=2, classes=8, set={"epochs": 1, "hidden": 8})
    study = czsl.search("demo", Mine, trials=2, cpus=1, **small)
    again = czsl.search("demo", Mine, trials=2, in_process=True, out="here", **small)
    done.append([*study.trials["value"]] == [*again.trials["value"]] and study.report().exists())

done, thread = [], threading.Thread(target=work)
thread.start()
thread.join()
assert done == [True], done
for part, (old, new) in enumerate(zip(before, everything())):
    assert old == new, (part, old, new)
assert ray.get(ray.remote(lambda x: x).remote(kept)) == "the caller's"
"""


@pytest.mark.slow
@needs_isolation
def test_a_search_from_a_thread_leaves_the_callers_process_and_ray_session_alone(work):
    (work.folder / "caller.py").write_text(CALLER)
    work.finish(work.spawn(sys.executable, "caller.py", env={"RAY_USAGE_STATS_ENABLED": "0"}))


def test_importing_changes_nothing():
    script = "import os, torch; before = dict(os.environ); from czsl import *; assert before == dict(os.environ)"
    subprocess.run([sys.executable, "-c", script], check=True, env={"PATH": "/usr/bin"})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: czsl.search("demo", trails=3), "Did you mean 'trials'"),
        (lambda: czsl.search("demo", trials=0), "at least 1"),
        (lambda: czsl.search("demo", space={"R": (1, 3)}), "a range or two choices"),
        (lambda: czsl.search("demo", space=3), "a dict, a file"),
        (lambda: czsl.search("demo", time_budget="soon"), "length of time"),
        (lambda: czsl.search("demo", method=dict), "subclass"),
        (lambda: czsl.search(np.zeros((3, 3))), "czsl.Dataset"),
        (lambda: czsl.train("demo", set=["epochs=1"]), "takes a dict"),
        (lambda: czsl.train("demo", set={"lr_d": 1, "LR-D": 2}), "twice"),
        (lambda: czsl.train("demo", on="train"), "val, test"),
        (lambda: czsl.train("demo", seed=-1), "at least 0"),
        (lambda: czsl.train("demo", out="space.yaml/runs"), "Not a directory"),
        (lambda: czsl.train(config={"method": "eszsl"}), "'format' is missing"),
        (lambda: czsl.load("nowhere"), "no results folder"),
        (lambda: czsl.load("space.yaml"), "not a model"),
        (lambda: czsl.load(".").study("x"), "no study"),
        (lambda: czsl.Dataset.from_arrays(np.ones((6, 2)), [1, 1, 1, 2, 2, 2], np.eye(2)), "subtract 1"),
        (lambda: czsl.Dataset.from_arrays(np.ones((2, 6)), [0, 0, 0, 1, 1, 1], np.eye(2)), "needs 2 entries"),
        (lambda: czsl.Dataset.from_arrays(np.ones((6, 2)), [*"aaabbb"], np.eye(2)), "class_names"),
        (lambda: czsl.Dataset.from_arrays(np.full((6, 2), np.nan), [0, 0, 0, 1, 1, 1], np.eye(2)), "NaN"),
        (lambda: czsl.Dataset.from_arrays([[1], [1, 2]], [0, 1], np.eye(2)), "cannot be read"),
    ],
)
def test_wrong_input_raises_one_exception(work, monkeypatch, call, words):
    monkeypatch.chdir(work.folder)
    with pytest.raises(czsl.InputError, match=words):
        call()


def test_a_methods_own_exception_is_the_cause(tmp_path):
    with pytest.raises(czsl.CzslError) as raised:
        czsl.train("demo", Faulty, set={"fault": "typo"}, out=tmp_path)
    assert isinstance(raised.value.__cause__, AttributeError)


def test_arrays_in_any_form_make_the_dataset_that_importing_them_does(work, dataset):
    names = [f"bird {number}" for number in range(40)]
    labels, table = (
        [names[label] for label in dataset.labels],
        pd.DataFrame(3 * dataset.attributes.astype(float), names),
    )
    table.columns = [f"a{number}" for number in table.columns]
    forms = [
        czsl.Dataset.from_arrays(dataset.features, dataset.labels, table.to_numpy(), class_names=names),
        czsl.Dataset.from_arrays(torch.tensor(dataset.features), pd.Series(labels), table),
        czsl.Dataset.from_arrays(
            pd.DataFrame(dataset.features), labels, dict(zip(names, table.to_numpy(), strict=True))
        ),
    ]
    np.savez(work.folder / "x.npz", features=dataset.features, labels=labels)
    table.to_csv(work.folder / "a.csv")
    work.call("data", "import", "--features", "x.npz", "--attributes", "a.csv", "--to", "ds")
    assert {form.fingerprint for form in forms} == {load(named(str(work.folder / "ds")))[0].fingerprint}

    run = czsl.train(forms[0], "gp-lda", setting="dynamic", out=work.folder / "runs")
    run.export(work.folder / "run.yaml")
    assert run.config["data"]["fingerprint"] == forms[0].fingerprint
    (work.folder / "runs").rename(work.folder / "moved")
    replayed = work.call("train", "--config", "run.yaml", "--out", "moved", "--rerun", "--json").json
    assert replayed["mHA"] == run.metrics["mHA"]


def test_a_run_has_curves_logs_and_a_model_even_when_it_was_stored(tmp_path, dataset):
    data = czsl.Dataset.from_arrays(dataset.features, dataset.labels, dataset.attributes)
    first, stored = (
        czsl.train(data, "class-norm", classes=36, tasks=2, set={"epochs": 5}, out=tmp_path) for _ in range(2)
    )
    assert first.curves["harmonic"].mean() == pytest.approx(stored.metrics["mHA"])
    assert first.logs.equals(stored.logs)
    assert first.logs["value"].iloc[-1] < first.logs["value"].iloc[0]
    known = dataset.labels < 36
    assert np.mean(stored.model.predict(dataset.features[known]) == dataset.labels[known]) > 0.7
    assert np.array_equal(first.model.scores(dataset.features), stored.model.scores(dataset.features))
    new = stored.model.predict(dataset.features[~known], dict(zip("abcd", dataset.attributes[36:], strict=True)))
    assert np.mean(new == np.array([*"abcd"])[dataset.labels[~known] - 36]) > 0.5


def test_runs_in_two_threads_do_not_draw_from_each_others_generators(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    def curves(seed, out):
        return czsl.train("demo", seed=seed, set={"epochs": 1}, tasks=3, classes=12, out=tmp_path / out).to_dict()[
            "curves"
        ]

    with ThreadPoolExecutor(2) as threads:
        assert [*threads.map(curves, (1, 2), "ab")] == [*map(curves, (1, 2), "cd")]


@pytest.mark.slow
@pytest.mark.mlflow
def test_list_remove_and_the_runs_that_studies_share(work):
    out, flags = work.folder / "runs", {"in_process": True, "sampler": "grid"}
    czsl.search("demo", "eszsl", space={"alpha": {"choices": [1, 100]}}, name="few", out=out, **flags)
    many = czsl.search("demo", "eszsl", space={"alpha": {"choices": [1, 10, 100]}}, name="many", out=out, **flags)
    czsl.train(config=many.best.config, out=out)
    results = czsl.load(out)
    assert sorted(results.runs["on"]) == ["test", "val", "val", "val"]
    assert dict(zip(results.studies["name"], results.studies["trials"], strict=True)) == {"few": 2, "many": 3}
    assert many.trials["value"].max() == many.best.value == results.study("many").best.value
    assert "many" in work.call("list").out

    assert "Nothing was removed" in work.run("remove", "many", code=2, stdin=subprocess.DEVNULL).err
    process = work.start("remove", "many", stdin=subprocess.PIPE)
    process.communicate(b"y\n")
    work.finish(process)
    assert sorted(results.runs["on"]) == ["test", "val", "val"]
    assert [*results.studies["name"]] == ["few"]
    client, (parent,), children = work.mlflow()
    assert parent.info.run_name == "few"
    assert len(children) == 2
    assert client.get_model_version_by_alias("demo-eszsl", "best").run_id == parent.info.run_id

    results.ui(free_port()).prepare()
    assert sorted(run.info.run_name for run in work.mlflow()[1]) == ["few", "train eszsl, seed 0, on test"]
