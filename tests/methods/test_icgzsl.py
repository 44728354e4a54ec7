"""The vectorised losses against the literal ones, in float64."""

import copy

import pytest
import torch

from czsl.data.source import Source
from czsl.methods import Problem, Task
from czsl.methods.icgzsl import Icgzsl, IcgzslConfig
from czsl.methods.loader.method import Method
from czsl.methods.parts.alignment import Alignment
from czsl.methods.parts.hallucination import cap_norms, interpolate
from czsl.methods.parts.tensors import unit
from czsl.training.recipe import Recipe
from tests import literal

CLASSES, ATTRIBUTES, WIDTH, BATCH = 7, 5, 12, 9


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    """Noise that depends on its row alone is the same however the rows are batched."""
    monkeypatch.setattr(torch, "randn_like", lambda rows: torch.sin(37 * rows.detach()))
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def case(signed=False, **fields):
    learner = Icgzsl(IcgzslConfig(hidden=16, **fields), Problem(WIDTH, ATTRIBUTES, CLASSES, 1))
    learner.means, learner.signed = torch.rand(CLASSES, WIDTH), signed
    return learner, torch.rand(CLASSES, ATTRIBUTES), torch.rand(BATCH, WIDTH), torch.randint(CLASSES, (BATCH,))


def assert_same(fast, slow, parameters):
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(loss, parameters, retain_graph=True) for loss in (fast, slow)]
    assert all(gradient.abs().sum() > 0 for gradient in gradients[1])
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("real_term", ["batch", "matched"])
def test_the_losses_of_d_and_g(real_term, signed):
    learner, attributes, features, labels = case(signed, real_term=real_term, lambda_cls=0.7, lambda_rd=1.3)
    config, means = learner.config, learner.means
    prototypes, generated = learner.prototypes(attributes), learner.generate(attributes[labels])
    assert_same(
        learner.discriminator_loss(prototypes, unit(prototypes), features, labels, generated),
        literal.discriminator_loss(config, prototypes, means, features, labels, generated, signed),
        list(learner.discriminator.parameters()),
    )
    assert_same(
        learner.generator_loss(Alignment.of(attributes, attributes, means, 3), unit(prototypes), generated, labels),
        literal.generator_loss(config, prototypes, means, attributes, generated, labels, signed),
        list(learner.generator.parameters()),
    )


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"R": 0},
        {"R": 6, "gamma": 1.0, "walk_scale": 9.0},
        {"walk_similarity": "distance"},
        {"lambda_i": 0.0},
        {"lambda_c": 7.0, "walk_regulariser": False},
        {"samples_per_centre": 3},
        {"released": True, "lambda_i": 2.0},
    ],
    ids=str,
)
def test_the_inductive_loss(fields):
    learner, attributes, _, labels = case(**fields)
    prototypes, imagined = learner.prototypes(attributes).detach(), torch.rand(BATCH, ATTRIBUTES, requires_grad=True)
    assert_same(
        learner.inductive_loss(attributes, unit(prototypes), imagined, labels),
        literal.inductive_loss(
            learner.config, learner.generate, learner.prototypes, prototypes, attributes, imagined, labels
        ),
        [*learner.generator.parameters(), imagined],
    )


def test_the_released_settings():
    learner, _, _, _ = case(released=True)
    assert learner.config.samples_per_centre == 10
    assert learner.config.lambda_real == 2.5


def test_the_released_walk_over_real_features():
    learner, attributes, features, labels = case(released=True, released_slack=0.03)
    centres = learner.generate(attributes[labels.unique()])
    slow = literal.walk(learner.config, centres, features, "identity")
    assert_same(learner.real_walk(attributes, features, labels), slow, list(learner.generator.parameters()))


def test_the_released_alignment_has_a_wider_margin():
    learner, attributes, _, _ = case(released=True, released_slack=0.03)
    alignment = Alignment.of(attributes, attributes, learner.means, 3)
    generated = torch.rand(CLASSES, WIDTH)
    gaps = literal.cos(learner.means[alignment.neighbours], generated[:, None]) - alignment.similarities
    expected = ((gaps - 0.01 - 0.03).relu() ** 2 + (-gaps - 0.01).relu() ** 2).sum(dim=1)
    torch.testing.assert_close(alignment.excess(generated, torch.arange(CLASSES), 0.01, 0.03), expected)


def test_whole_steps_move_the_weights_alike():
    fast, attributes, features, labels = case()
    slow = copy.deepcopy(fast)
    for step in (fast.stepper(Task(0, features, labels, attributes)), literal.stepper(slow, attributes, interpolate)):
        torch.manual_seed(1)
        for _ in range(4):
            step(features, labels)
    for network in ("generator", "discriminator"):
        torch.testing.assert_close(getattr(fast, network).state_dict(), getattr(slow, network).state_dict())


@pytest.mark.parametrize(
    "fields", [{}, {"hallucination": "dictionary"}, {"hallucination": "unseen"}, {"walk_centres": 3}], ids=str
)
def test_a_step_reads_nothing_back_and_has_static_shapes(fields):
    """The meta device holds no values, so anything that depends on one raises."""
    meta = torch.device("meta")
    learner = Icgzsl(IcgzslConfig(hidden=16, **fields), Problem(WIDTH, ATTRIBUTES, CLASSES, 1, meta))
    _, attributes, features, labels = (part if i == 0 else part.to(meta) for i, part in enumerate(case()))
    learner.means = torch.empty(CLASSES, WIDTH, device=meta)
    learner.stepper(Task(0, features, labels, attributes, attributes[:2]))(features, labels)
    assert all(parameter.grad.is_meta for parameter in learner.generator.parameters())
    with pytest.raises((RuntimeError, NotImplementedError)):
        labels.unique()


def test_imagined_attributes_lie_between_two_classes():
    rows = interpolate(torch.eye(6), 200)
    mixed = rows[(rows > 0).sum(dim=1) == 2]
    assert len(mixed) > 100
    assert 0.2 <= mixed[mixed > 0].min() <= mixed.max() <= 0.8


def test_only_a_norm_above_the_cap_is_reduced():
    table = torch.tensor([[3.0, 4.0], [0.3, 0.4]])
    cap_norms(table, torch.tensor(1.0))
    torch.testing.assert_close(table, torch.tensor([[0.6, 0.8], [0.3, 0.4]]))


@pytest.mark.parametrize(
    ("dataset", "chosen", "lambda_c", "lambda_i", "steps"),
    [
        ("sun", {}, 1, 5, 5),
        ("awa1", {}, 10, 0.5, 3),
        ("awa2", {"hallucination": "dictionary"}, 10, 5, 3),
        ("apy", {}, 1, 1, 3),
    ],
)
def test_the_defaults_are_the_published_ones(dataset, chosen, lambda_c, lambda_i, steps):
    config = Recipe.new(Method.of("icgzsl"), Source(dataset), {}, chosen).config
    assert config.lambda_c == lambda_c
    assert config.lambda_i == lambda_i
    assert steps == config.R
    assert config.gamma == 0.7
    assert config.buffer_size == 5000
