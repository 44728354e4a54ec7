import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import czsl
from czsl.errors import CzslError
from czsl.training.checkpoints import Checkpoints
from tests.commands import ROOT
from tests.learners import Hoarder, Opaque

SMALL = {"tasks": 4, "classes": 12}
CPU = torch.device("cpu")


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_any_changed_bit_is_noticed_and_the_checkpoint_before_is_there(tmp_path_factory, where, bit):
    checkpoints = Checkpoints(str(folder := tmp_path_factory.mktemp("checkpoints")))
    for task in (1, 2):
        checkpoints.save("run", {"task": task, "weights": torch.ones(500)})
    content = bytearray((folder / "run.pt").read_bytes())
    content[int(where * len(content))] ^= 1 << bit
    (folder / "run.pt").write_bytes(content)
    assert [state and state["task"] for state in checkpoints.states("run", CPU)] == [None, 1]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_checkpoint_from_another_gpu_loads_onto_the_device_of_the_run(tmp_path, monkeypatch, device):
    """The device `meta` stands for this machine's GPU. The tensors that were on the CPU must stay there."""
    state = {"weights": torch.ones(5), "counts": torch.ones(3)}
    weights_address = state["weights"].data_ptr()
    checkpoints = Checkpoints(str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(
            torch.serialization,
            "location_tag",
            lambda storage: "cuda:1" if storage.data_ptr() == weights_address else "cpu",
        )
        checkpoints.save("run", state)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    (loaded,) = checkpoints.states("run", torch.device(device))
    assert loaded["weights"].device.type == device
    assert loaded["counts"].device.type == "cpu"


def test_what_is_stored_is_flushed_to_the_disk(tmp_path, monkeypatch):
    import os

    flushed, fsync = [], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: (flushed.append(os.fstat(descriptor).st_ino), fsync(descriptor))
    )
    czsl.train("demo", "eszsl", out=tmp_path, save=tmp_path / "model.pt")
    Checkpoints(str(tmp_path)).save("run", {})
    assert {path.stat().st_ino for path in tmp_path.rglob("*")} <= set(flushed)


@pytest.fixture
def cut_off(tmp_path, monkeypatch, capsys):
    """Trains until the fourth task begins, lets the test at the checkpoints, and goes on. Returns the tasks rerun."""
    from czsl.execution.resources import Resources
    from czsl.training.loop import TrainingLoop

    def cut_off(method, meddle=lambda folder: None):
        def step(run, step=TrainingLoop.step):
            if run.evaluation.tasks_done == 3:
                raise KeyboardInterrupt
            step(run)

        method = f"{ROOT}/tests/learners.py:{method.__name__}"
        whole = czsl.train("demo", method, out=tmp_path / "whole", **SMALL)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Resources, "__post_init__", lambda self: vars(self).update(checkpoint_every=0))
            patch.setattr(TrainingLoop, "step", step)
            czsl.train("demo", method, out=tmp_path, **SMALL)
        meddle(tmp_path / "checkpoints")
        capsys.readouterr()
        assert czsl.train("demo", method, out=tmp_path, **SMALL).metrics == whole.metrics
        return [int(line.split()[1]) for line in capsys.readouterr().out.splitlines()]

    return cut_off


def test_a_run_goes_on_from_its_last_checkpoint(cut_off):
    assert cut_off(Hoarder) == [3]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(cut_off, caplog):
    def meddle(folder):
        latest = min(folder.iterdir(), key=lambda path: len(path.name))
        content = bytearray(latest.read_bytes())
        content[len(content) // 2] ^= 64
        latest.write_bytes(content)

    assert cut_off(Hoarder, meddle) == [2, 3]
    assert "it is damaged" in caplog.text


def test_state_that_cannot_be_kept_is_named_at_once_and_its_run_starts_again(cut_off, caplog):
    assert cut_off(Opaque) == [0, 1, 2, 3]
    assert "cannot keep parts (a range_iterator)" in caplog.records[0].message


def test_a_model_that_would_predict_otherwise_is_refused_after_the_first_task(tmp_path, capsys):
    with pytest.raises(CzslError, match="cannot keep parts"):
        czsl.train("demo", Opaque, out=tmp_path, save=tmp_path / "model.pt", **SMALL)
    assert capsys.readouterr().out.count("task") == 1
    assert not (tmp_path / "model.pt").exists()
