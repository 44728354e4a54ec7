"""The baselines' losses and their gradients, against versions that read like the equations, in float64."""

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from czsl.methods import Problem, Task, gazsl, lsrgan
from czsl.methods.parts import wgan
from czsl.methods.parts.alignment import Alignment
from czsl.methods.parts.networks import mlp
from czsl.methods.parts.tensors import unit
from czsl.methods.registry import learner_class
from tests import literal
from tests.literal import cos
from tests.methods.test_icgzsl import assert_same, exact  # noqa: F401

SEEN, UNSEEN, ATTRIBUTES, WIDTH = 5, 3, 4, 12
LABELS = torch.tensor([0, 3, 3, 1, 0, 4, 3])
DRAWN = torch.tensor([2, 0, 2, 1, 0, 0, 2])  # stands in for a random draw of unseen classes


def case(method, **fields):
    kind = learner_class(method)
    learner = kind(kind.config_class(**fields), Problem(WIDTH, ATTRIBUTES, SEEN + UNSEEN, 2))
    seen, unseen = torch.rand(SEEN, ATTRIBUTES), torch.rand(UNSEEN, ATTRIBUTES)
    return learner, Task(0, torch.rand(len(LABELS), WIDTH), LABELS, seen, unseen)


def mean(terms):
    return torch.stack(list(terms)).mean()


def cross_entropy(logits, labels):
    return mean(row.exp().sum().log() - row[label] for row, label in zip(logits, labels, strict=True))


def conditional_vae(vae, x, a, kl_weight):
    """The loss, the encoder's output and the reconstruction of one example."""
    encoded = vae.encoder(torch.cat([x, a]))
    posterior = Normal(encoded[: vae.latent], (encoded[vae.latent :] / 2).exp())
    rebuilt = vae.decoder(torch.cat([posterior.loc + posterior.scale * torch.randn_like(posterior.loc), a]))
    return ((rebuilt - x) ** 2).mean() + kl_weight * kl_divergence(posterior, Normal(0, 1)).sum(), encoded, rebuilt


def test_czsl_cv():
    (learner, task), (other, _) = (case("czsl-cv", width_factor=0.02, dropout=0.0, distillation=0.7) for _ in range(2))
    terms = []
    for x, a in zip(task.features, task.attributes[LABELS], strict=True):
        loss, encoded, _ = conditional_vae(learner.networks, x, a, 0.1)
        terms.append(loss + 0.7 * (encoded - other.networks.encoder(torch.cat([x, a]))).abs().sum() / WIDTH)
    fast = learner.loss(task.features, task.attributes[LABELS], other.networks, 0.5)
    assert_same(fast, mean(terms), list(learner.networks.parameters()))


def test_dvgr_trains_only_the_tasks_own_vae():
    learner, task = case("dvgr", width_factor=0.02, epochs=1, lr=1e-30, kl_weight=0.3)
    logged = {}
    learner.log = lambda **values: logged.update(values)
    learner.learn(task)
    pairs = zip(task.features, 10 * task.attributes[LABELS], strict=True)
    slow = mean(conditional_vae(learner.vaes[0], x, a, 0.3)[0] for x, a in pairs)
    torch.testing.assert_close(logged["loss"], slow)


def test_a_czsl_reverses_the_discriminators_gradient():
    learner, task = case("a-czsl", width_factor=0.02, latent=3, adversary=0.4)
    private, head, discriminator = learner.new_vae([9], [9]), mlp(2 * WIDTH, SEEN), mlp(3, 9, 2)
    learner.tasks_of = torch.tensor([0, 0, 0, 1, 1])
    fast = learner.losses(private, head, discriminator, task.features, task.attributes[LABELS], LABELS)
    rebuilding, logits, guesses = [], [], []
    for x, a in zip(task.features, 10 * task.attributes[LABELS], strict=True):
        (shared_loss, encoded, common), (private_loss, _, own) = (
            conditional_vae(vae, x, a, 0.1) for vae in (learner.shared, private)
        )
        rebuilding.append(WIDTH * (shared_loss + private_loss))
        logits.append(head(torch.cat([common, own])))
        guesses.append(discriminator(encoded[:3]))
    helping = mean(rebuilding) + cross_entropy(logits, LABELS)
    guess = cross_entropy(guesses, learner.tasks_of[LABELS])
    assert_same(sum(fast.values()), helping + guess, [*head.parameters(), *discriminator.parameters()])
    encoder = list(learner.shared.encoder.parameters())
    gradients = (torch.autograd.grad(loss, encoder) for loss in (sum(fast.values()), helping - 0.4 * guess))
    torch.testing.assert_close(*gradients)


def test_bd_cgzsls_unseen_classes(monkeypatch):
    learner, task = case("bd-cgzsl", hidden=16)
    monkeypatch.setattr(torch, "randint", lambda *_, **__: DRAWN)
    prototypes = learner.prototypes(torch.cat([task.attributes, task.unseen_attributes])).detach()
    logits = [10 * cos(learner.generate(task.unseen_attributes[u][None])[0], prototypes) for u in DRAWN]
    fast = learner.unseen_loss(task, unit(prototypes[:SEEN]))
    assert_same(fast, cross_entropy(logits, SEEN + DRAWN), list(learner.generator.parameters()))


def test_class_norm():
    learner, task = case("class-norm", hidden=16, epochs=1, lr=1e-30, weight_decay=0.0)
    logged = {}
    learner.log = lambda **values: logged.update(values)
    learner.learn(task)
    first, second, last = (layer for layer in learner.network if isinstance(layer, torch.nn.Linear))

    def across_classes(rows):
        return (rows - rows.mean(dim=0)) / (((rows - rows.mean(dim=0)) ** 2).mean(dim=0) + 1e-5).sqrt()

    attributes = torch.stack([a / a.norm() * ATTRIBUTES**0.5 for a in task.attributes])
    prototypes = last(across_classes(across_classes(second(first(attributes).relu())).relu())).relu()
    torch.testing.assert_close(logged["loss"], cross_entropy([25 * cos(x, prototypes) for x in task.features], LABELS))


def hidden(critic, x, a):
    return critic.body(torch.cat([x, a], dim=-1)).relu()


def wasserstein(critic, real, fake, conditions):
    """WGAN-GP, at the point three tenths of the way from real to fake."""
    terms = []
    for x, generated, a in zip(real, fake, conditions, strict=True):
        between = (0.7 * x + 0.3 * generated).requires_grad_()
        (slope,) = torch.autograd.grad(critic.realness(hidden(critic, between, a)), between, create_graph=True)
        gap = critic.realness(hidden(critic, generated, a)) - critic.realness(hidden(critic, x, a))
        terms.append(gap[0] + 10 * (slope.norm() - 1) ** 2)
    return mean(terms)


def pull(generated, means):
    return sum((generated[c == LABELS].mean(dim=0) - means[c]).norm() for c in LABELS.unique()) / SEEN


def walk(config, centres, points, target):
    settings = learner_class("icgzsl").config_class(R=config.R, gamma=config.gamma)
    return config.lambda_i * literal.walk(settings, centres, points, target)


def returning(config, embedded):
    if config.inductive_loss != "grw":
        return 0
    return walk(config, torch.stack([embedded[c == LABELS].mean(dim=0) for c in LABELS.unique()]), embedded, "identity")


def creativity(critic, imagined):
    return mean(-critic.realness(row)[0] - 0.1 * critic.head(row).softmax(dim=0).log().mean() for row in imagined)


@pytest.fixture(params=["none", "creativity", "grw"])
def inductive_loss(request, monkeypatch):
    monkeypatch.setattr(torch, "rand_like", lambda rows: torch.full_like(rows, 0.3))
    monkeypatch.setattr(torch, "randn", lambda *shape, **_: torch.full(shape, 0.2))
    monkeypatch.setattr(torch, "randint_like", lambda *_: SEEN + DRAWN)
    for module in (gazsl, lsrgan):
        monkeypatch.setattr(module, "interpolate", lambda rows, count: (rows + rows.roll(1, 0)) / 2)
    return request.param


def imagined(rows):
    return (rows + rows.roll(1, 0)) / 2


def test_gazsl(inductive_loss):
    learner, task = case("gazsl", hidden=16, inductive_loss=inductive_loss, lambda_i=0.6, R=2)
    config, real, a, nothing = learner.config, task.features, task.attributes, task.features[:, :0]
    critic, means, fake = wgan.Critic(WIDTH, 0, SEEN, config), torch.rand(SEEN, WIDTH), learner.generate(a[LABELS])

    def embed(rows):
        return hidden(critic, rows, rows[:, :0])

    slow = wasserstein(critic, real, fake.detach(), nothing) + returning(config, embed(fake.detach()))
    slow = slow + sum(cross_entropy(critic.head(embed(rows)), LABELS) for rows in (real, fake.detach()))
    assert_same(learner.critic_loss(critic, real, fake.detach(), LABELS), slow, list(critic.body.parameters()))

    slow = -critic.realness(embed(fake)).mean() + cross_entropy(critic.head(embed(fake)), LABELS) / 2
    slow, novel = slow + 5 * pull(fake, means), embed(learner.generate(imagined(a[LABELS])))
    if inductive_loss == "creativity":
        slow = slow + creativity(critic, novel)
    if inductive_loss == "grw":
        slow = slow + walk(config, embed(learner.generate(a)), novel, "uniform") + returning(config, embed(fake))
    assert_same(learner.generator_loss(critic, a, LABELS, means), slow, list(learner.generator.parameters()))


def test_lsrgan(inductive_loss):
    learner, task = case("lsrgan", hidden=16, inductive_loss=inductive_loss, neighbours=2, sal_margin=0.02, R=2)
    config, real, a = learner.config, task.features, task.attributes
    learner.seen, learner.signed, everyone = a, False, torch.cat([a, task.unseen_attributes])
    critic, means = wgan.Critic(WIDTH, ATTRIBUTES, SEEN, config), torch.rand(SEEN, WIDTH)
    alignment, fake = Alignment.of(everyone, a, means, 2), learner.generate(a[LABELS])

    def embed(attributes):
        return hidden(critic, learner.generate(attributes), attributes)

    def misalignment(labels):
        terms = []
        for c in labels.unique():
            centre, alike = learner.generate(everyone[labels[labels == c]]).mean(dim=0), cos(a, everyone[c])
            nearest = alike.argsort(descending=True)[:2]
            terms.append(sum(((cos(centre, means[j]) - alike[j]).abs() - 0.02).relu() ** 2 for j in nearest))
        return mean(terms)

    slow = wasserstein(critic, real, fake.detach(), a[LABELS]) + returning(config, embed(a[LABELS]))
    if inductive_loss == "creativity":
        slow = slow + cross_entropy(critic.head(hidden(critic, real, a[LABELS])), LABELS)
    assert_same(learner.critic_loss(critic, real, LABELS), slow, list(critic.body.parameters()))

    trained = list(learner.generator.parameters())
    slow = -critic.realness(embed(a[LABELS])).mean() + pull(fake, means) + misalignment(LABELS)
    assert_same(
        learner.seen_loss(critic, alignment, means, LABELS), slow + returning(config, embed(a[LABELS])), trained
    )

    slow = misalignment(SEEN + DRAWN)
    if inductive_loss == "creativity":
        slow = slow + creativity(critic, embed(imagined(a[LABELS])))
    if inductive_loss == "grw":
        slow = slow + walk(config, embed(a), embed(everyone[SEEN + DRAWN]), "uniform")
    assert_same(learner.unseen_loss(critic, alignment, everyone, LABELS), slow, trained)
