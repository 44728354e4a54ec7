"""ICGZSL written as its equations read, with loops and no shortcuts. Tests and the benchmark compare against it."""

import torch
from torch.nn.functional import cosine_similarity, cross_entropy


def cos(left, right):
    return cosine_similarity(left, right, dim=-1)


def log_similarity(cosine, signed):
    return torch.log((1 + cosine) / 2 if signed else cosine)


def logits(rows, prototypes, temperature):
    return temperature * torch.stack([cos(rows, prototype) for prototype in prototypes], dim=1)


def discriminator_loss(config, prototypes, means, features, labels, generated, signed=False):
    if config.real_term == "batch":
        rho_real = torch.stack([cos(features, prototypes[label]) for label in labels]).mean()
    else:
        rho_real = cos(prototypes[labels], features).mean()
    rho_fake = cos(prototypes[labels], generated.detach()).mean()
    return (
        -log_similarity(rho_real, signed)
        + log_similarity(rho_fake, signed)
        + config.lambda_cls * cross_entropy(logits(features, prototypes, config.temperature), labels)
        + config.lambda_rd * ((prototypes - means) ** 2).mean()
    )


def generator_loss(config, prototypes, means, attributes, generated, labels, signed=False):
    loss = -log_similarity(cos(prototypes[labels], generated).mean(), signed)
    loss = loss + config.lambda_cls * cross_entropy(logits(generated, prototypes, config.temperature), labels)
    for c in labels.unique():
        mean = generated[labels == c].mean(dim=0)
        loss = loss + (mean - means[c]).norm() / len(attributes)
        similarities = cos(attributes, attributes[c])
        for j in similarities.argsort(descending=True)[:3]:
            excess = (cos(mean, means[j]) - similarities[j]).abs() - config.sal_margin
            loss = loss + config.lambda_sal * excess.relu() ** 2
    return loss


def walk(config, centres, points, target):
    def similarity(rows, columns):
        if config.walk_similarity == "cosine":
            return config.walk_scale * torch.stack([cos(rows, column) for column in columns], dim=1)
        return -config.walk_scale * torch.stack([((rows - column) ** 2).sum(dim=1) for column in columns], dim=1)

    p, q = similarity(centres, points).softmax(dim=1), similarity(points, centres).softmax(dim=1)
    s = (similarity(points, points) + torch.diag(points.new_full((len(points),), -torch.inf))).softmax(dim=1)
    loss = -p.mean(dim=0).clamp(min=1e-10).log().mean()
    for r in range(config.R + 1):
        landing = (p @ torch.linalg.matrix_power(s, r) @ q).clamp(min=1e-10).log()
        loss = loss - config.gamma**r * (landing if target == "uniform" else landing.diag()).mean()
    return loss


def inductive_loss(config, generate, discriminate, prototypes, attributes, imagined, labels):
    novel = generate(imagined)
    centres = torch.stack([generate(attributes) for _ in range(config.samples_per_centre)]).mean(dim=0)
    creativity = -logits(novel, prototypes, config.temperature).log_softmax(dim=1).mean() / len(attributes)
    loss = config.lambda_c * creativity - config.temperature * cos(discriminate(imagined), novel).mean()
    loss = loss + config.lambda_i * walk(config, centres, novel, "uniform")
    if config.walk_regulariser and config.regulariser_rows == "classes":
        for _ in range(2):
            samples = [generate(attributes) for _ in range(config.samples_per_centre)]
            loss = loss + walk(config, torch.stack(samples).mean(dim=0), torch.cat(samples), "identity")
    elif config.walk_regulariser:
        fresh = generate(attributes[labels])
        class_means = torch.stack([fresh[labels == c].mean(dim=0) for c in labels.unique()])
        loss = loss + config.lambda_i * walk(config, class_means, fresh, "identity")
    return loss


def stepper(learner, attributes, imagine):
    """One D step and two G steps on a learner's networks, with torch's plain Adam."""
    config = learner.config
    optimiser_d = torch.optim.Adam(learner.discriminator.parameters(), config.lr_d, weight_decay=config.weight_decay)
    optimiser_g = torch.optim.Adam(learner.generator.parameters(), config.lr_g, weight_decay=config.weight_decay)

    def step(features, labels):
        prototypes, generated = learner.prototypes(attributes), learner.generate(attributes[labels])
        optimiser_d.zero_grad()
        discriminator_loss(config, prototypes, learner.means, features, labels, generated).backward()
        optimiser_d.step()

        prototypes = prototypes.detach()
        optimiser_g.zero_grad()
        generator_loss(config, prototypes, learner.means, attributes, generated, labels).backward()
        optimiser_g.step()

        imagined = imagine(attributes[labels], len(labels))
        inductive_loss(
            config, learner.generate, learner.prototypes, prototypes, attributes, imagined, labels
        ).backward()
        optimiser_g.step()

    return step
