"""A result depends on its recipe, and not on the state that the process happens to be in."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import czsl
from czsl.methods import Icgzsl, Problem
from czsl.methods.loader import generators
from czsl.methods.loader.method import Method
from czsl.methods.parts import statistics
from czsl.methods.parts.networks import adam
from czsl.methods.state.snapshot import Stateful, restore, snapshot
from czsl.training.folds import FoldedRun
from czsl.training.randomness import reproducibly
from czsl.training.scoring import DrawsOnTheCpu
from tests.builders import new_run

CPU = torch.device("cpu")


def test_a_cpu_run_is_deterministic_though_cuda_has_been_initialised(dataset, monkeypatch):
    recipe = replace(new_run(dataset, "eszsl").recipe, threads=2)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with reproducibly(recipe, CPU):
        assert torch.get_deterministic_debug_mode()


def test_a_users_matmul_precision_changes_no_run_and_is_kept(dataset):
    plain = new_run(dataset, "class-norm", hidden=512, epochs=1).finish().evaluation.gaps
    torch.set_float32_matmul_precision("medium")
    try:
        with reproducibly((run := new_run(dataset, "class-norm", hidden=512, epochs=1)).recipe, CPU):
            assert torch.get_float32_matmul_precision() == "highest"
        assert np.array_equal(run.finish().evaluation.gaps, plain)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_every_generator_is_rewound_between_blocks(monkeypatch):
    states = [torch.tensor([1], dtype=torch.uint8)]
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda: states[-1])
    monkeypatch.setattr(torch.cuda, "set_rng_state", states.append)
    rewind = generators.rewinder(torch.device("cuda"))
    from_numpy = np.random.rand()
    from_torch = torch.rand(1)
    states.append(torch.tensor([2], dtype=torch.uint8))
    rewind()
    assert np.random.rand() == from_numpy
    assert torch.rand(1) == from_torch
    assert int(states[-1]) == 1


def test_scoring_on_a_device_draws_from_the_cpus_generator():
    def next_after(device):
        torch.manual_seed(0)
        with DrawsOnTheCpu():
            drawn = [torch.randn(40, device=device), torch.randn_like(torch.ones(40, device=device))]
            drawn.append(torch.randint(9, (5,), device=device))
        assert {each.device.type for each in drawn} == {device}
        return torch.rand(1)

    assert next_after("meta") == next_after("cpu")


def test_a_generator_of_a_gpu_opens_on_a_cpu():
    (owner := Stateful()).generator = torch.Generator()
    state = snapshot(type("Own", (Stateful,), {"__init__": lambda self: vars(self).update(vars(owner))})()).state
    node = state["attributes"]["generator"]
    node["device"]["text"], node["state"] = "cuda:0", torch.arange(16, dtype=torch.uint8)
    draws = []
    for _ in range(2):
        restore(opened := Stateful(), state)
        draws.append(torch.rand(3, generator=opened.generator))
    assert torch.equal(*draws)


def test_a_variant_cannot_have_its_step_recorded_as_a_graph(tmp_path):
    class Variant(Icgzsl):
        pass

    with pytest.raises(czsl.CzslError, match="stop running"):
        czsl.train("demo", Variant, set={"cuda_graph": True}, out=tmp_path)


def test_an_optimiser_is_not_capturable_without_a_graph(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    assert not adam([torch.ones(2, requires_grad=True)], 0.1).defaults["capturable"]


def test_a_step_is_recorded_as_a_graph_on_a_gpu_if_that_is_asked_for():
    config = Method.of("icgzsl").load().config_class(cuda_graph=True, hidden=2)
    learner = Icgzsl(config, Problem(2, 2, 2, 1))
    learner.problem.device = torch.device("cuda")
    assert learner.graphed


def test_the_statistics_of_all_folds_share_one_cap(dataset, monkeypatch):
    run, shared = new_run(dataset, "eszsl", seen_offset=0), {}
    held = sum(tensor.nbytes for tensor in statistics._CACHED.values())
    monkeypatch.setattr(statistics, "MAX_SHARED_BYTES", held + 140_000)
    FoldedRun(replace(run.recipe, folds=3), run.stream, CPU, shared).finish()
    cached = [tensor for fold in shared.values() for entry in fold["stream"].values() for tensor in entry]
    assert 0 < sum(tensor.nbytes for tensor in cached) <= 140_000
