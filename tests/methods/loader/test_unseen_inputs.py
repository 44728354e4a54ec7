"""What a user's method reads and czsl cannot see, what is copied with a method, and what the caller keeps."""

import importlib
import json
import pickle
import sys
import threading

import numpy as np
import pytest

import czsl

SMALL = {"classes": 12, "tasks": 3}
QUIET = {"in_process": True, "no_mlflow": True}
METHOD = """
import glob, os, sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import torch

from czsl.methods import Config, Learner, option

HERE = Path(__file__).parent


@dataclass(frozen=True)
class MineConfig(Config):
    x: float = option(0.5, "anything")


class Mine(Learner):
    config_class = MineConfig
    search_space = {"x": {"low": 0, "high": 1}}

    def learn(self, task):
        with open(HERE / "tasks-learnt", "a") as file:
            file.write(".")
        self.number = int(@READ)

    def scores(self, features, attributes):
        return np.random.default_rng([self.number, int(100 * self.config.x)]).random((len(features), len(attributes)))
"""
READERS = {
    "environment": "os.environ['MINE']",
    "h5py": "h5py.File(HERE / 'input.h5')['x'][()]",
    "glob": "len(glob.glob(str(HERE / 'shard-*')))",
    "existence": "(HERE / 'shard-1').exists()",
}


@pytest.fixture
def set_input(tmp_path, monkeypatch):
    def set_input(number):
        import h5py

        monkeypatch.setenv("MINE", str(number))
        with h5py.File(tmp_path / "input.h5", "w") as file:
            file["x"] = number
        (tmp_path / f"shard-{number}").touch()

    set_input(0)
    return set_input


def write(folder, reader="environment", name="mine"):
    folder.mkdir(exist_ok=True, parents=True)
    (folder / f"{name}.py").write_text(METHOD.replace("@READ", READERS.get(reader, reader)))
    return f"{folder}/{name}.py:Mine"


def tasks_learnt(folder):
    count = len((folder / "tasks-learnt").read_text())
    (folder / "tasks-learnt").write_text("")
    return count


def score(command, method, out, **flags):
    if command == "train":
        return czsl.train("demo", method, out=out, **SMALL, **flags).curves.seen.tolist()
    if command == "search":
        return czsl.search("demo", method, trials=2, out=out, **SMALL, **QUIET, **flags).best.value
    return czsl.compare("demo", ["eszsl", method], trials=0, seeds=2, out=out, **SMALL, **QUIET, **flags).rows.mSA[1]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("command", ["train", "search", "compare"])
def test_after_an_input_has_changed_the_score_is_that_of_an_empty_folder(tmp_path, set_input, reader, command):
    method = write(tmp_path, reader)
    before = score(command, method, tmp_path / "runs")
    set_input(1)
    after = score(command, method, tmp_path / "runs")
    assert after != before
    assert after == score(command, method, tmp_path / "empty")


def test_a_run_of_train_under_another_input_never_reaches_a_search(tmp_path, set_input):
    method = write(tmp_path)
    first = czsl.search("demo", method, trials=1, out=tmp_path / "runs", **SMALL, **QUIET)
    set_input(1)
    czsl.train("demo", method, on="val", out=tmp_path / "runs", **SMALL)
    set_input(0)
    assert czsl.search("demo", method, trials=1, out=tmp_path / "runs", **SMALL, **QUIET).id == first.id


@pytest.mark.parametrize("command", ["train", "search", "compare"])
def test_a_repeated_command_trains_one_run_and_none_if_that_is_declared_harmless(tmp_path, set_input, command):
    method = write(tmp_path)
    score(command, method, tmp_path / "runs")
    tasks_learnt(tmp_path)
    score(command, method, tmp_path / "runs")
    assert tasks_learnt(tmp_path) == 3
    score(command, method, tmp_path / "runs", harmless_edit=True)
    assert tasks_learnt(tmp_path) == 0


def test_a_confirmation_refuses_a_study_whose_input_has_changed(tmp_path, set_input):
    study = czsl.search("demo", write(tmp_path), trials=2, out=tmp_path / "runs", **SMALL, **QUIET)
    set_input(1)
    with pytest.raises(czsl.InputError, match="gave another outcome"):
        study.confirm()


def test_after_an_edit_a_comparison_trains_only_that_methods_rows(tmp_path, set_input):
    method = write(tmp_path)
    score("compare", method, tmp_path / "runs")
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/results/*.npz")}
    score("compare", write(tmp_path, "7"), tmp_path / "runs")
    runs = czsl.load(tmp_path / "runs").runs
    assert {path: path.stat().st_mtime_ns for path in stored} == stored
    assert (runs.method == "eszsl").sum() == 4


@pytest.mark.parametrize("command", ["search", "compare"])
def test_a_harmless_edit_goes_on_although_the_edited_code_has_run(tmp_path, set_input, command):
    method = write(tmp_path)
    score(command, method, tmp_path / "runs")
    write(tmp_path, "os.environ['MINE'] + ''")
    czsl.train("demo", method, out=tmp_path / "runs", **SMALL)
    tasks_learnt(tmp_path)
    score(command, method, tmp_path / "runs", harmless_edit=True)
    assert tasks_learnt(tmp_path) == 0


def test_the_advice_to_restore_edited_code_names_the_folder_that_has_it(tmp_path):
    czsl.train("demo", write(tmp_path, "1"), out=tmp_path / "elsewhere", save=tmp_path / "m.pt", **SMALL)
    write(tmp_path, "2")
    with pytest.raises(czsl.InputError, match=f"Restore it from {tmp_path}/elsewhere/code/texts"):
        czsl.load(tmp_path / "m.pt")


SECRET = "sk-not-for-others"
READS_A_SECRET = "len((HERE / '.env').read_text() if (HERE / '.env').exists() else '') * 0"


def files_with(text, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if text.encode() in path.read_bytes()]


@pytest.fixture
def compared(tmp_path, dataset):
    """A comparison on the user's own data, with a method that reads a secret."""
    method = write(tmp_path / "project", READS_A_SECRET)
    (tmp_path / "project" / ".env").write_text(f"KEY={SECRET}")
    data = czsl.Dataset.from_arrays(dataset.features, dataset.labels, dataset.attributes)
    return czsl.compare(data, ["eszsl", method], trials=0, seeds=1, out=tmp_path / "runs", **SMALL, **QUIET)


def test_a_file_that_is_no_module_is_named_and_not_copied(tmp_path, compared):
    compared.export(tmp_path / "handover")
    assert files_with(SECRET, tmp_path / "handover", tmp_path / "runs") == []
    assert ".env" in (tmp_path / "handover" / "README.md").read_text()


def test_a_file_is_copied_if_it_is_included(tmp_path, compared):
    compared.export(tmp_path / "handover", include=[tmp_path / "project" / ".env"])
    assert files_with(SECRET, tmp_path / "handover") == [".env"]


def test_a_handover_holds_no_path_of_this_machine(tmp_path, compared):
    compared.export(tmp_path / "handover")
    assert files_with(str(tmp_path), tmp_path / "handover") == []


@pytest.mark.slow
def test_a_registered_model_holds_no_secret_and_no_path_of_this_machine(tmp_path):
    method = write(tmp_path / "project", READS_A_SECRET)
    (tmp_path / "project" / ".env").write_text(f"KEY={SECRET}")
    czsl.train("demo", method, register=True, out=tmp_path / "runs", **SMALL)
    (model,) = (path.parent for path in tmp_path.rglob("MLmodel"))
    assert files_with(SECRET, model) == []
    assert files_with(str(tmp_path), model) == []


@pytest.mark.slow
def test_a_model_that_scores_otherwise_without_a_file_is_not_registered_without_it(tmp_path):
    method = write(tmp_path / "project", "1")
    with (tmp_path / "project" / "mine.py").open("a") as file:
        file.write("SCALE = float((HERE / 'scale').read_text()) if (HERE / 'scale').exists() else 1\n")
        file.write(
            "class Scaled(Mine):\n    def scores(self, *given):\n        return SCALE * super().scores(*given)\n"
        )
    (tmp_path / "project" / "scale").write_text("3")
    model = czsl.train("demo", method.replace(":Mine", ":Scaled"), out=tmp_path / "runs", **SMALL).model
    with pytest.raises(czsl.InputError, match="It reads scale"):
        model.register(out=tmp_path / "runs")
    assert model.register(out=tmp_path / "runs", include=[tmp_path / "project" / "scale"]).endswith("@trained")


def test_a_handover_holds_a_module_above_the_methods_folder_and_a_metrics_neighbour(tmp_path):
    reader = "sys.path.append(str(HERE.parent / 'common')) or __import__('util').NUMBER"
    method = write(tmp_path / "project" / "method", reader)
    (tmp_path / "project" / "common").mkdir()
    (tmp_path / "project" / "common" / "util.py").write_text("NUMBER = 5\n")
    (tmp_path / "project" / "neighbour_of_a_metric.py").write_text("SCALE = 2\n")
    metric = "def rows(table):\n    import neighbour_of_a_metric as own\n    return own.SCALE * len(table)\n"
    (tmp_path / "project" / "metric.py").write_text(metric)
    flags = {"trials": 0, "seeds": 1, "metrics": ["mSA", f"{tmp_path}/project/metric.py:rows"], **SMALL, **QUIET}
    first = czsl.compare("demo", ["eszsl", method], out=tmp_path / "runs", **flags)
    file = first.export(tmp_path / "handover")
    (tmp_path / "project").rename(tmp_path / "gone")
    del sys.modules["neighbour_of_a_metric"]
    again = czsl.experiment(file, out=tmp_path / "again", **QUIET)
    assert again.rows[["mSA", "rows"]].equals(first.rows[["mSA", "rows"]])


def test_the_callers_modules_stay_while_a_method_runs_in_another_thread(tmp_path, monkeypatch):
    """The caller has imported the method's own file too."""
    (tmp_path / "application.py").write_text("class Request:\n    pass\n")
    method = write(tmp_path, "1", name="waiting")
    with (tmp_path / "waiting.py").open("a") as file:
        file.write("class Waiting(Mine):\n    def scores(self, *given):\n        getattr(sys, 'pause', int)()\n")
        file.write("        return super().scores(*given)\n")
    monkeypatch.syspath_prepend(tmp_path)
    own = {name: importlib.import_module(name) for name in ("application", "waiting")}
    model = czsl.train("demo", method.replace(":Mine", ":Waiting"), out=tmp_path / "runs", **SMALL).model
    barrier = threading.Barrier(2, timeout=30)
    monkeypatch.setattr(sys, "pause", lambda: (barrier.wait(), barrier.wait()), raising=False)
    thread = threading.Thread(target=model.predict, args=[np.zeros((1, 64))])
    thread.start()
    barrier.wait()
    try:
        assert {name: sys.modules.get(name) for name in own} == own
        assert pickle.loads(pickle.dumps(own["application"].Request()))
    finally:
        barrier.wait()
        thread.join()
        for name in own:
            del sys.modules[name]


def test_a_package_with_relative_and_circular_imports_loads_beside_the_callers_copy(tmp_path, monkeypatch):
    package = tmp_path / "own_package"
    write(package, "parts.NUMBER + ALSO")
    (package / "__init__.py").write_text("from . import parts\n")
    (package / "parts.py").write_text("from own_package import other\nNUMBER = 1\n")
    (package / "other.py").write_text("from . import parts\n__all__ = ['ALSO']\nALSO = 2\n")
    text = (package / "mine.py").read_text()
    (package / "mine.py").write_text(
        f"from __future__ import annotations\nfrom . import parts\nfrom .other import *\n{text}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("own_package.mine")
    (package / "parts.py").write_text("from own_package import other\nNUMBER = 40\n")
    try:
        model = czsl.train("demo", "own_package.mine:Mine", out=tmp_path / "runs", **SMALL).model
        assert model.record.learner.number == 42
        assert sys.modules["own_package.parts"].NUMBER == 1
    finally:
        for name in [name for name in sys.modules if name.startswith("own_package")]:
            del sys.modules[name]


def test_the_export_of_a_large_sweep_is_read_back(tmp_path):
    rows = [{"label": "gp-lda", "method": "gp-lda", "set": {f"key{n}": n for n in range(30)}} for _ in range(1000)]
    (tmp_path / "large.yaml").write_text(json.dumps({"rows": rows}, indent=1))
    assert len(czsl.yaml_files.read_yaml(tmp_path / "large.yaml")["rows"]) == 1000
