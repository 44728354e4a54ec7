"""A score belongs to the code that made it."""

import importlib
import importlib.util
import json
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import czsl
from czsl import libraries
from czsl.methods import Learner
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import shipped_files
from czsl.methods.loader.versions import Versions
from czsl.storage.runs import Store, read_run

SMALL = {"classes": 12, "tasks": 3}
ONE_TRIAL = {"trials": 1, "in_process": True, "no_mlflow": True}
FLAGS = ["--dataset", "demo", "--classes", 12, "--tasks", 3]
# Each @name is a number that reaches the score in a way of its own.
PROJECT = {
    "mine.py": """
import argparse, importlib, importlib.util, json, runpy, types
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import utils
from czsl.methods import Config, Learner, option

HERE = Path(__file__).parent
CFG = dict(s=1)
CFG["s"] = @item
cfg = types.SimpleNamespace(s=1)
cfg.s = @attribute
parser = argparse.ArgumentParser()
parser.add_argument("--s", default=@argument)
ARGS, SETTINGS, HELD = parser.parse_args([]), json.loads((HERE / "settings.json").read_text()), [utils]
DRAWN, CALLS = float(torch.rand(())), []


@torch.jit.script
def scripted(x: int) -> int:
    return x * @script


def by_path():
    spec = importlib.util.spec_from_file_location("anything", HERE / "extra" / "by_path.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.VALUE


@dataclass(frozen=True)
class MineConfig(Config):
    x: float = option(0.5, "anything")


class Mine(Learner):
    '''A docstring.'''

    config_class, search_space = MineConfig, {"x": {"low": 0, "high": 1}}

    def learn(self, task):
        from parts.late import VALUE

        CALLS.append(task.number)
        self.numbers = [
            *(CFG["s"], cfg.s, ARGS.s, SETTINGS, scripted(1), getattr(HELD[0], "hel" + "per")(), VALUE, by_path()),
            importlib.import_module("dyna" + "mic").VALUE,
            int(np.loadtxt(HERE / "table.txt")),
            int(100 * DRAWN * self.config.x),
            len(CALLS),
        ]

    def scores(self, features, attributes):
        return np.random.default_rng(self.numbers).random((len(features), len(attributes)))
""",
    "utils.py": "def helper():\n    return @helper\n",
    "parts/late.py": "VALUE = @late\n",
    "dynamic.py": "VALUE = @dynamic\n",
    "extra/by_path.py": "VALUE = @path\n",
    "settings.json": "@settings",
    "table.txt": "@table",
}
NUMBERS = ["item", "attribute", "argument", "script", "helper", "late", "dynamic", "path", "settings", "table"]


def write(folder, **numbers):
    for name, text in PROJECT.items():
        for number in NUMBERS:
            text = text.replace(f"@{number}", str(numbers.get(number, 1)))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder}/mine.py:Mine"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def curves(method, out, **flags):
    return czsl.train("demo", method, out=out, **SMALL, **flags).to_dict()["curves"]


@pytest.mark.parametrize("processes", ["one", pytest.param("several", marks=pytest.mark.slow)])
def test_after_random_edits_every_score_is_that_of_an_empty_folder(work, processes):
    generator, numbers, met = random.Random(processes), {}, {}
    versions = set()
    edits = [None, *generator.sample(NUMBERS, 10), *generator.choices(NUMBERS, k=12)]
    for step, name in enumerate(edits if processes == "one" else [None, "table", "dynamic", "table", "path"]):
        numbers |= {name: 3 - numbers.get(name, 1)} if name else {}
        method, state = write(work.folder / "project", **numbers), tuple(numbers.get(each, 1) for each in NUMBERS)
        outcome = (work.call if processes == "one" else work.run)("train", *FLAGS, "--method", method, "--json")
        version = outcome.json["config"]["code"]
        remote = write(work.folder / f"copy{step}", **numbers)
        assert outcome.json["curves"] == curves(remote, work.folder / f"empty{step}")
        assert (version in versions) == (state in met)
        versions.add(version)
        assert state in met or outcome.json["curves"] not in met.values()  # or the edit proved nothing
        met[state] = outcome.json["curves"]


def test_comments_docstrings_layout_and_the_way_it_is_named_are_no_edit(work, monkeypatch):
    before = Method.of(write(work.folder))
    edit(work.folder / "mine.py", "A docstring.", "Another.")
    edit(work.folder / "utils.py", "    return 1", "    # a remark\n    return (\n1)")
    monkeypatch.chdir(work.folder)
    assert Method.of("mine.py:Mine") == Method.of("mine:Mine") == before


def test_the_version_of_a_package_that_czsl_does_not_need_is_recorded(work, monkeypatch):
    before = Method.of(write(work.folder))
    monkeypatch.chdir(work.folder)
    assert "package numpy" not in before.files
    edit(work.folder / "utils.py", "def", "import sklearn\ndef")
    assert Method.of("mine:Mine").files["package sklearn"] == libraries.installed_version("sklearn") != ""


def test_the_callers_own_stale_import_is_neither_used_nor_replaced(tmp_path, monkeypatch):
    write(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    stale = importlib.import_module("utils")
    try:
        edited = curves(write(tmp_path, helper=2), tmp_path / "runs")
        assert sys.modules["utils"] is stale
        assert "mine" not in sys.modules
    finally:
        del sys.modules["utils"]
    assert edited == curves(write(tmp_path / "copy", helper=2), tmp_path / "other")


@pytest.mark.parametrize("where", ["--in-process", pytest.param("--cpus=1", marks=pytest.mark.slow)])
def test_several_folders_each_run_their_own_files(work, where):
    methods = [write(work.folder / "v1,a"), write(work.folder / "v2", helper=2), write(work.folder / "v3", table=2)]
    words = [f"--method={method}" for method in methods]
    rows = work.call("compare", *FLAGS, *words, "--trials=0", "--seeds=1", "--set=seen_offset=0", where, "--json").json
    alone = [
        czsl.train("demo", each, out=work.folder / str(n), **SMALL).metrics["mHA"] for n, each in enumerate(methods)
    ]
    assert [row["metrics"]["mHA"]["mean"] for row in rows["rows"]] == alone
    assert alone[0] not in alone[1:]


def test_running_a_method_loads_no_module_that_the_caller_imported_lazily(tmp_path, monkeypatch):
    (tmp_path / "heavy.py").write_text("raise RuntimeError('it was loaded')")
    spec = importlib.util.spec_from_file_location("heavy", tmp_path / "heavy.py")
    monkeypatch.setitem(sys.modules, "heavy", importlib.util.module_from_spec(spec))
    importlib.util.LazyLoader(spec.loader).exec_module(sys.modules["heavy"])
    assert curves(write(tmp_path / "mine"), tmp_path / "runs")


def test_a_file_that_a_method_never_closes_is_whole_when_the_command_ends(work):
    (work.folder / "noting.py").write_text(
        "notes = open('notes.txt', 'w')\nnotes.write('begun')\nfrom czsl.methods import ClassNorm\n"
        "class Noting(ClassNorm):\n    def learn(self, task):\n        notes.write('.')\n        super().learn(task)\n"
    )
    work.run("train", *FLAGS, "--method=noting.py:Noting", "--on=val", "--set=epochs=1", "--set=seen_offset=0")
    assert (work.folder / "notes.txt").read_text() == "begun..."


def test_a_file_that_changes_between_trials_fails_them_and_mixes_nothing(work):
    write(work.folder)
    edit(
        work.folder / "mine.py",
        "        CALLS.append",
        "        if self.config.x != 0.5: os.system('echo 7 > table.txt')\n        CALLS.append",
    )
    edit(work.folder / "mine.py", "import argparse", "import os, argparse")
    found = work.call("search", *FLAGS, "--method=mine.py:Mine", "--in-process", "--json", code=1)
    assert "table.txt changed while" in found.err
    assert found.json["trials"]["complete"] == 1


def test_a_file_that_is_read_on_import_can_be_edited_during_a_search(tmp_path):
    method = Method.of(write(tmp_path, settings=5))
    method.for_a_run()
    (tmp_path / "settings.json").write_text("6")
    in_a_later_trial = method.for_a_run().load()
    assert in_a_later_trial.learn.__globals__["SETTINGS"] == 5


def test_a_class_is_trained_again_unless_it_is_declared_harmless(tmp_path):
    state = {"sign": 1}

    class Live(Learner):
        def learn(self, task): ...

        def scores(self, features, attributes):
            return state["sign"] * features[:, : attributes.shape[1]] @ attributes.T

    first = curves(Live, tmp_path, save=tmp_path / "model.pt")
    assert czsl.load(tmp_path / "model.pt", method=Live).classes
    state["sign"] = -1
    assert curves(Live, tmp_path, harmless_edit=True) == first
    assert curves(Live, tmp_path, harmless_edit="false") != first
    with pytest.raises(czsl.InputError, match="no longer scores as it did"):
        czsl.load(tmp_path / "model.pt", method=Live)


def test_arrays_that_were_changed_in_place_are_other_data(tmp_path, dataset):
    data = czsl.Dataset.from_arrays(dataset.features, dataset.labels, dataset.attributes)
    before = czsl.train(data, "eszsl", out=tmp_path).metrics["mHA"]
    assert data.fingerprint
    data.features[:, 2:] = 0
    assert czsl.train(data, "eszsl", out=tmp_path).metrics["mHA"] < before - 5


@pytest.mark.parametrize("changed", ["helper", "table"])
def test_a_config_and_a_model_refuse_edited_code(work, changed):
    run = czsl.train("demo", write(work.folder), out=work.folder / "runs", save=work.folder / "m.pt", **SMALL)
    run.export(work.folder / "c.yaml")
    assert work.call("train", "--config", "c.yaml", "--json").json["mHA"] == run.metrics["mHA"]
    write(work.folder, **{changed: 2})
    said = work.call("train", "--config", "c.yaml", code=2).err
    assert all(words in said for words in ("has changed", "--harmless-edit"))
    assert ("\n+" in said) == (changed == "helper")  # only Python files are kept, so only they have a diff
    with pytest.raises(czsl.InputError, match="has changed"):
        czsl.load(work.folder / "m.pt")
    assert czsl.load(work.folder / "m.pt", harmless_edit=True).classes
    work.call("train", "--config", "c.yaml", "--harmless-edit")
    work.call("train", "--config", "c.yaml")  # it has been declared harmless


def test_a_strangers_config_model_or_study_runs_no_code_unasked(work, monkeypatch):
    method = write(work.folder)
    edit(work.folder / "utils.py", "def", f"open({str(work.folder / 'ran')!r}, 'w').close()\ndef")
    flags = {"out": work.folder / "runs", **SMALL}
    czsl.train("demo", method, save=work.folder / "m.pt", **flags).export(work.folder / "c.yaml")
    czsl.search("demo", method, **ONE_TRIAL, **flags)
    (work.folder / "ran").unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(work.folder / "another user"))
    for words in (["train", "--config=c.yaml"], ["predict", "--model=m.pt", "--features=x.npy"], ["confirm"]):
        assert "give --method" in work.call(*words, "--harmless-edit", code=2).err
    assert not (work.folder / "ran").exists()
    work.call("train", "--config=c.yaml", "--method", method)
    work.call("train", "--config=c.yaml")


def test_adding_an_option_can_be_declared_harmless_and_trains_nothing_again(work):
    write(work.folder)
    search = ["search", *FLAGS, "--method=mine.py:Mine", "--trials=2", "--in-process", "--name=mine"]
    compare = ["compare", *FLAGS, "--method=eszsl,mine.py:Mine", "--trials=1", "--seeds=1", "--in-process"]
    work.call(*search), work.call(*compare)
    runs = {*work.folder.glob("runs/results/*.npz")}
    edit(work.folder / "mine.py", '"anything")\n', '"anything")\n    widths: list[int] = option([1, 2], "new")\n')
    assert "2 trials already" in work.call(*search, "--harmless-edit").err
    work.call(*compare)
    assert {*work.folder.glob("runs/results/*.npz")} == runs
    assert len([*work.folder.glob("runs/experiments/*")]) == 1

    found = work.call(*compare, "--set", "widths=[3, 4,5]", "--json").json
    assert found["rows"][1]["set"]["widths"] == [3, 4, 5]
    assert czsl.load(work.folder / "runs").experiment("compare").record.folder.name == found["experiment"]
    assert "a list with commas" in work.call(*compare, "--set", "widths=a", code=2).err


def test_a_run_from_another_torch_is_trained_again_unless_declared_harmless(work, caplog):
    flags = {"out": work.folder / "runs", **SMALL}
    study = czsl.search("demo", "eszsl", **ONE_TRIAL, **flags)
    store, (run,) = Store(work.folder / "runs"), study.record.runs()
    old = read_run(store.path(run))
    store.save(run, replace(old, versions={**old.versions, "torch": "2.6.0+cpu"}, seconds=99))
    (path := study.record.folder / "study.json").write_text(
        czsl.files.with_checksum({**study.record.stored, "libraries": {"torch": "2.6.0"}})
    )
    assert czsl.train("demo", "eszsl", on="val", harmless_edit=True, **flags).seconds == 99
    assert czsl.search("demo", "eszsl", **ONE_TRIAL, harmless_edit=True, **flags).id == study.id
    assert czsl.train("demo", "eszsl", on="val", **flags).seconds < 99
    assert read_run(store.path(run)).seconds == 99
    assert czsl.search("demo", "eszsl", **ONE_TRIAL, **flags).id != study.id
    assert json.loads(path.read_text())["libraries"] == {"torch": "2.6.0"}


def test_a_change_of_folder_and_output_from_c_stay_the_learners_own(work):
    write(work.folder)
    lines = "        os.chdir(HERE / 'parts'); ctypes.CDLL(None).puts(b'from C')\n        CALLS.append"
    edit(work.folder / "mine.py", "        CALLS.append", lines)
    edit(work.folder / "mine.py", "import argparse", "import ctypes, os, argparse")
    found = work.run("train", *FLAGS, "--method=mine.py:Mine", "--set=seen_offset=past", "--json")
    assert found.json["on"] == "test"
    assert "from C" in found.err
    assert len([*work.folder.glob("runs/results/*.npz")]) == 2
    assert not (work.folder / "parts" / "runs").exists()


def test_a_worker_without_the_users_folder_runs_what_was_shipped(tmp_path):
    from czsl.methods.loader.program import LoadedProgram

    method = Method.of(write(tmp_path / "project", settings=5))
    sources = method.sources.for_a_cluster(
        shipped_files(
            method, Versions(tmp_path), [f"{tmp_path}/project/{name}" for name in ("dynamic.py", "settings.json")]
        )
    )
    shutil.rmtree(tmp_path / "project")
    program = LoadedProgram(sources.on_this_machine(), "mine:Mine")
    assert program.learner.learn.__globals__["SETTINGS"] == 5
    assert program.sources.record == sources.record
    with program.running():
        assert Path(importlib.import_module("parts.late").__file__).exists()
        assert importlib.import_module("dynamic").VALUE == 1


@pytest.mark.slow
def test_what_libraries_read_as_they_are_imported_is_no_part_of_a_method(work):
    """As they are first imported, torch reads its callers' sources, and Matplotlib its settings."""
    (work.folder / "matplotlibrc").write_text("lines.linewidth: 2\n")
    (work.folder / "drawing.py").write_text("import matplotlib\nfrom learners import Hoarder\n")
    program = "from czsl.methods.loader.method import Method; print(*Method.of('drawing.py:Hoarder').files)"
    (work.folder / "script.py").write_text(program)
    recorded = work.finish(work.spawn(sys.executable, "script.py")).out.split()
    assert sorted(recorded) == ["drawing.py", "learners.py", "matplotlib", "package"]
