"""A saved model on another device than the one that trained it. The device `meta` plays this machine's GPU."""

import io

import numpy as np
import pytest
import torch

import czsl
from czsl.execution.gpus import Gpu, Gpus
from czsl.methods import Config, Learner, Problem
from czsl.methods.state.snapshot import restore, snapshot
from czsl.training.model_file import read_stored, with_learner_on

CPU = torch.device("cpu")
META = torch.device("meta")


def saved_from_second_gpu(stored, on_cpu=()):
    """Returns a file whose storages are tagged cuda:1, except those of the tensors in `on_cpu`."""
    kept = {tensor.untyped_storage().data_ptr() for tensor in on_cpu}
    file = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda data: "cpu" if data.data_ptr() in kept else "cuda:1")
        torch.save({**stored, "device": "cuda"}, file)
    file.seek(0)
    return file


@pytest.fixture
def from_second_gpu(work, dataset):
    """Writes a model that cuda:1 trained, and some images. Returns the model's predictions."""
    path = work.folder / "m.pt"
    run = czsl.train("demo", "eszsl", classes=12, tasks=3, save=path, out=work.folder / "runs")
    path.write_bytes(saved_from_second_gpu(torch.load(path, weights_only=True)).getvalue())
    np.savez(work.folder / "x.npz", features=dataset.features[:9], labels=["synthetic 1"] * 9)
    return run.model.predict(dataset.features[:9]).tolist()


@pytest.mark.parametrize(("capability", "used"), [(9.0, 0.99), (3.5, 0)], ids=["full", "unsupported"])
def test_a_model_predicts_on_the_cpu_if_the_gpu_is_of_no_use(work, from_second_gpu, monkeypatch, capability, used):
    gpus = Gpus((Gpu("GPU", 580, capability, used=used),), "2.13.0", "13.0", available=True, built_for=("sm_90",))
    monkeypatch.setattr(Gpus, "here", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert work.call("predict", "--model=m.pt", "--features=x.npz", "--json").json["predictions"] == from_second_gpu


@pytest.mark.parametrize("command", [["predict"], ["evaluate"], ["learn", "--to=new.pt"]], ids=lambda words: words[0])
def test_a_command_runs_on_the_device_that_it_is_given(work, from_second_gpu, command):
    words = [*command, "--model=m.pt", "--features=x.npz"]
    work.call(*words, "--device=cpu")
    assert "no NVIDIA GPU" in work.call(*words, "--device=cuda", code=2).err


def test_a_device_is_refused_for_a_results_folder(tmp_path):
    with pytest.raises(czsl.InputError, match="device is for a model's file"):
        czsl.load(tmp_path, device="cpu")


def test_only_the_tensors_of_the_old_gpu_go_to_the_new_gpu():
    steps = torch.ones(1)
    file = saved_from_second_gpu({"learner": {"weights": torch.ones(2), "steps": steps}}, on_cpu=[steps])
    learner = with_learner_on(META, read_stored(file), file)["learner"]
    assert {name: tensor.device for name, tensor in learner.items()} == {"weights": META, "steps": CPU}


def test_a_learner_that_a_cpu_trained_goes_to_the_gpu_whole():
    file = io.BytesIO()
    torch.save({"device": "cpu", "learner": {"weights": torch.ones(2)}}, file)
    file.seek(0)
    assert with_learner_on(META, read_stored(file), file)["learner"]["weights"].device == META


class Noting(Learner):
    def __init__(self, config, problem):
        super().__init__(config, problem)
        self.device = problem.device
        self.device_name = str(problem.device)

    def learn(self, task): ...

    def scores(self, features, attributes): ...


@pytest.mark.parametrize(("old", "new"), [("cuda:1", "cuda"), ("cuda:1", "cpu"), ("cpu", "cuda")])
def test_a_device_in_the_state_becomes_the_new_device(monkeypatch, old, new):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    trained = Noting(Config(), Problem(4, 3, 5, 2, torch.device(old)))
    trained.noted_later = [torch.device(old)]
    loaded = Noting(Config(), Problem(4, 3, 5, 2, torch.device(new)))
    restore(loaded, snapshot(trained).state, trained_on_cpu=old == "cpu")
    assert (loaded.device, loaded.noted_later, loaded.device_name) == (torch.device(new), [torch.device(new)], new)
