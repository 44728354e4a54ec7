"""The other methods' shortcuts, against their equations as written."""

import numpy as np
import torch
from torch.distributions import Normal, kl_divergence

from czsl.methods.parts import wgan
from czsl.methods.parts.classifier import real_examples
from czsl.methods.parts.retention import Anchor, project_gradients
from czsl.methods.parts.vae import Gaussian
from tests.builders import new_run


def fitted(dataset, method, **options):
    run = new_run(dataset, method, **options)
    run.step()
    run.step()
    stream, rows = run.stream, run.stream.train.labels < 12
    scores = run.learner.scores(torch.tensor(stream.held_out.features), torch.tensor(stream.attributes))
    return scores.numpy(), stream.train.features[rows].astype(float), stream.train.labels[rows], stream


def test_eszsl_equals_one_fit_on_all_data(dataset):
    scores, x, labels, stream = fitted(dataset, "eszsl", alpha=3, lambda_a=0.2)
    a = stream.attributes[:12]
    v = (
        np.linalg.inv(x.T @ x + 3 * np.eye(64))
        @ x.T
        @ np.eye(12)[labels]
        @ a
        @ np.linalg.inv(a.T @ a + 0.2 * np.eye(16))
    )
    np.testing.assert_allclose(scores, stream.held_out.features @ v @ stream.attributes.T, atol=1e-4)


def test_gp_lda_equals_one_fit_on_all_data_with_another_trials_statistics(dataset):
    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    shared = {}
    fitted(dataset, "gp-lda", shared=shared)
    left = dict(shared["stream"])
    scores, x, labels, stream = fitted(dataset, "gp-lda", shared=shared, shrink=0.2, width=0.7, ridge=0.1)
    assert len(left) == 2
    assert all(entry is left[name] for name, entry in shared["stream"].items())

    x, a = unit(np.sqrt(x)), unit(np.sqrt(stream.attributes))
    means = np.array([x[labels == c].mean(axis=0) for c in range(12)])
    covariance = np.cov((x - means[labels]).T)
    whiten = np.linalg.cholesky(np.linalg.inv(0.8 * covariance + 0.2 * np.trace(covariance) / 64 * np.eye(64)))
    distances = ((a[:, None] - a[:12]) ** 2).sum(axis=2)
    kernel = np.exp(-0.7 * distances / distances[:12][~np.eye(12, dtype=bool)].mean())
    prototypes = kernel @ np.linalg.inv(kernel[:12] + 0.1 * np.eye(12)) @ (means - means.mean(axis=0))
    images = unit(np.sqrt(stream.held_out.features)) - means.mean(axis=0)
    np.testing.assert_allclose(scores, unit(images @ whiten) @ unit(prototypes @ whiten).T, atol=1e-4)


def test_cadas_loss(dataset, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", lambda rows: torch.full_like(rows, 0.3))
    learner, teacher = (new_run(dataset, "czsl-ca", seed=seed, sampling="textbook").learner for seed in (0, 1))
    nets, config, inputs = learner.networks, learner.config, {"x": torch.rand(4, 64), "a": torch.rand(4, 16)}
    fast = learner.loss(inputs["x"], inputs["a"], teacher.networks, 0.48)
    inputs["a"] = config.attribute_gain * inputs["a"]
    encoded = {side: nets[f"encode_{side}"](rows) for side, rows in inputs.items()}
    q = {side: Normal(rows[:, :16], (rows[:, 16:] / 2).exp()) for side, rows in encoded.items()}

    def rebuilt(target, source):
        return (nets[f"decode_{target}"](q[source].loc + 0.3 * q[source].scale) - inputs[target]).abs().sum()

    apart = torch.cat([q["x"].loc - q["a"].loc, q["x"].scale - q["a"].scale], dim=1).norm(dim=1).sum()
    expected = (
        rebuilt("x", "x")
        + rebuilt("a", "a")
        + config.beta * 0.48 / 0.93 * sum(kl_divergence(each, Normal(0, 1)).sum() for each in q.values())
        + config.gamma * 0.5 * (rebuilt("x", "a") + rebuilt("a", "x"))
        + config.delta * apart
        + sum((encoded[side] - teacher.networks[f"encode_{side}"](inputs[side])).abs().sum() for side in "xa")
    )
    torch.testing.assert_close(fast, expected)


def test_the_released_sampling_draws_one_number_for_each_row():
    drawn = Gaussian(torch.zeros(5, 2), torch.tensor([1.0, 3.0]).log().expand(5, 2)).sample(released=True)
    torch.testing.assert_close(drawn[:, 1], 3 * drawn[:, 0])


def test_the_closed_form_gradient_penalty():
    critic, point, conditions = wgan.Critic(6, 2, 3, wgan.WganConfig(hidden=9)), torch.randn(5, 6), torch.randn(5, 2)
    fast = critic.penalty(point, point, conditions)
    (slope,) = torch.autograd.grad(
        critic.realness(critic.embed(point.requires_grad_(), conditions)).sum(), point, create_graph=True
    )
    slow, weights = 10 * ((slope.norm(dim=1) - 1) ** 2).mean(), [critic.body[0].weight, critic.realness[0].weight]
    torch.testing.assert_close((fast, torch.autograd.grad(fast, weights)), (slow, torch.autograd.grad(slow, weights)))


def test_a_gem_projects_only_a_conflicting_gradient():
    for gradient, expected in (([-2.0, 1.0], [0.0, 1.0]), ([2.0, 1.0], [2.0, 1.0])):
        weights = torch.zeros(2, requires_grad=True)
        weights.grad = torch.tensor(gradient)
        project_gradients([weights], 3 * weights[0])
        assert weights.grad.tolist() == expected


def test_the_anchor_adds_the_gradient_of_its_penalty():
    weights, anchor = torch.tensor([1.0, 2.0], requires_grad=True), Anchor()
    anchor.fix([weights], [weights @ torch.tensor([1.0, 2.0]), weights @ torch.tensor([-3.0, 0.0])], torch.square)
    weights.data += 1
    weights.grad = torch.zeros(2)
    anchor.pull([weights], 0.5)
    assert weights.grad.tolist() == [5, 2]


def test_real_examples_are_taken_in_turn_from_each_candidates_class():
    labels = torch.tensor([2, 0, 2, 0, 0])
    rows, candidates = real_examples(labels, torch.tensor([2, -1, 1, 0]), 3)
    assert candidates.tolist() == [0, 0, 0, 3, 3, 3]
    assert set(rows[:3].tolist()) == {0, 2}
    assert set(rows[3:].tolist()) == {1, 3, 4}
