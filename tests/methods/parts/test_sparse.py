"""The sparse path against the dense one."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import czsl
from czsl.methods import Problem, Task
from czsl.methods.parts.networks import mlp
from czsl.methods.parts.sparse import SkippingMlp
from czsl.methods.registry import learner_class
from czsl.training.model import TrainedModel
from scripts.benchmarks.steps import thin_out
from tests.builders import new_run

CLASSES, ATTRIBUTES, WIDTH, BATCH = 7, 5, 12, 9
SMALL = {"dataset": "demo", "classes": 12, "tasks": 3}


@given(st.integers(1, 9), st.integers(1, 40), st.floats(-4, 1), st.integers(0, 99), st.booleans())
def test_the_layers_and_every_gradient_equal_the_dense_ones(rows, hidden, bias, seed, kept):
    torch.manual_seed(seed)
    dense, twin = mlp(3, hidden, 5).double(), mlp(3, hidden, 5).double()
    torch.nn.init.constant_(dense[0].bias, bias / 4)
    sparse = SkippingMlp.like(twin)
    sparse.load_state_dict(dense.state_dict())
    inputs, weights = torch.randn(rows, 3).double().requires_grad_(), torch.randn(rows, 5).double()
    found = []
    for network in (dense, sparse):
        outputs, inputs.grad = network(inputs), None
        if kept:
            network.zero_grad()
        (outputs * weights).sum().backward()
        found.append([outputs, inputs.grad, *(parameter.grad for parameter in network.parameters())])
    found[1][4] = found[1][4].T  # that layer is held inputs-first
    torch.testing.assert_close(*found, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "line",
    ["icgzsl", "icgzsl hallucination=dictionary", "icgzsl walk_similarity=distance", "bd-cgzsl", "bd-cgzsl-in"],
)
def test_many_steps_give_the_same_losses_gradients_and_weights_and_a_unit_wakes(line, request):
    torch.set_default_dtype(torch.float64)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    method, *assignments = line.split()
    learner, fields = learner_class(method), dict(text.split("=") for text in assignments)
    torch.manual_seed(0)
    attributes, features, labels = torch.rand(CLASSES, ATTRIBUTES), torch.rand(BATCH, WIDTH), torch.arange(BATCH) % 7
    task, traces = Task(0, features, labels, attributes, torch.rand(3, ATTRIBUTES)), []
    for sparse in (False, True):
        torch.manual_seed(1)
        config = learner.config_class(hidden=64, sparse=sparse, weight_decay=0.01, **fields)
        gan, trace, firing, skipped = learner(config, Problem(WIDTH, ATTRIBUTES, CLASSES, 1)), [], [], []
        gan.means, gan.log = torch.rand(CLASSES, WIDTH), lambda trace=trace, **losses: trace.append(losses)
        thin_out(gan, attributes, 0.08, 0.08)
        step, networks = gan.stepper(task), (gan.discriminator, gan.generator)
        for _ in range(60):
            firing.append((gan.discriminator[0](attributes) > 0).any(dim=0))
            step(features, labels)
            skipped.append([getattr(network, "skipping", False) for network in networks])
            for network in networks:
                gradients = [parameter.grad.clone() for parameter in network.parameters()]
                gradients[2] = gradients[2].T if sparse else gradients[2]
                trace += [gradients, {name: value.clone() for name, value in network.state_dict().items()}]
        traces.append(trace)
    torch.testing.assert_close(*traces, rtol=1e-7, atol=1e-9)
    assert np.sum(skipped, axis=0).min() >= 5
    assert (~firing[0] & torch.stack(firing).any(dim=0)).any()


def test_the_path_follows_the_density():
    network, inputs = SkippingMlp.like(mlp(4, 200, 3)), torch.randn(30, 4)
    network(inputs)
    assert not network.skipping
    assert round(network.density, 1) == 0.5
    torch.nn.init.constant_(network[0].bias, -0.3)
    network(inputs)
    assert network.skipping
    assert network(inputs * torch.nan).isnan().all()  # a diverged run must not pass for a silent one


@pytest.mark.parametrize("sparse", [False, True])
def test_a_saved_model_loads_either_way(dataset, tmp_path, sparse):
    run = new_run(dataset, epochs=1, hidden=64, sparse=sparse)  # as wide as the features, so a transposition would fit
    run.finish()
    model = TrainedModel.of(run)
    replace(model, recipe=model.recipe.with_params({"sparse": not sparse})).save(tmp_path / "m.pt")
    other = TrainedModel.load(tmp_path / "m.pt")
    assert other.learner.takes_sparse_path is not sparse
    scores = [next(each.scores(dataset.features[:9], model.class_names, model.attributes)) for each in (model, other)]
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_config_from_before_the_field_stays_dense(tmp_path):
    config = czsl.train(**SMALL, set={"epochs": 1}, out=tmp_path).config
    assert config["params"].pop("sparse") is True
    earlier = czsl.train(config=json.loads(json.dumps(config)), out=tmp_path)
    assert not earlier.model.record.learner.takes_sparse_path


TRAIN = ["train", *(f"--{name}={value}" for name, value in SMALL.items()), "--set", "epochs=1", "--json"]


def test_skipping_the_last_task_changes_only_what_needs_that_task(work):
    whole = work.call(*TRAIN).json
    short = work.call(*TRAIN, "--skip-last-task").json
    for name in ("mHA", "mUA", "top1"):
        assert short[name] == whole[name], name
    for name in ("mSA", "BWT", "forgetting"):
        assert short[name] is None, name
    assert len(short["curves"]["seen"]) == 2
    assert len(whole["curves"]["seen"]) == 3


def test_a_last_task_that_is_scored_cannot_be_skipped(work):
    assert "is scored" in work.call(*TRAIN, "--skip-last-task", "--setting", "dynamic", code=2).err


def test_the_last_task_cannot_be_skipped_for_a_saved_model(work):
    assert "lack its classes" in work.call(*TRAIN, "--skip-last-task", "--save", "m.pt", code=2).err
