"""ICGZSL, from "Continual Zero-Shot Learning through Semantically Guided Generative Random Walks".

ICGZSL is a `PrototypeGan`, with a discriminator D and a generator G, that makes a second update of G in each batch.
This update imagines attribute vectors of classes that do not exist, and generates features from them. Its inductive
loss asks that these features resemble no seen class in particular: a random walk through them should reach every seen
class equally often.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import Problem, Task
from czsl.methods.parts.cpu_losses import CpuWalk
from czsl.methods.parts.hallucination import cap_norms, draw_rows, interpolate
from czsl.methods.parts.networks import MAX_BATCH, adam
from czsl.methods.parts.prototype_gan import GanConfig, PrototypeGan, SecondStep
from czsl.methods.parts.tensors import BatchClasses, unit
from czsl.methods.parts.walk import Walk

# The paper's λ_c, λ_i and R, for each kind of hallucination and each dataset.
PUBLISHED: dict[str, dict[str, tuple[float, float, int]]] = {
    "interpolation": {"awa1": (10, 0.5, 3), "awa2": (1, 1, 3), "cub": (1, 2, 5), "sun": (1, 5, 5)},
    "dictionary": {"awa1": (1, 2, 3), "awa2": (10, 5, 3), "cub": (1, 2, 5), "sun": (1, 1, 5)},
}
# The values in the authors' released code, which `released=true` selects.
RELEASED = {"samples_per_centre": 10, "regulariser_rows": "classes", "lambda_real": 2.5}


@dataclass(frozen=True)
class IcgzslConfig(GanConfig):
    # The paper has batches of 64, but the authors' command for its results has 128.
    batch_size: int = option(128, "the number of examples in a batch", low=2, high=MAX_BATCH)
    # The authors' first release has 20, and their later release has 1.
    lambda_sal: float = option(1.0, "weight of the semantic alignment loss", low=0)
    lambda_c: float = option(
        1.0,
        "λ_c, the weight of the creativity loss, which asks that imagined classes resemble no single seen class",
        low=0,
    )
    lambda_i: float = option(
        1.0, "λ_i, the weight of the random walk loss and, with regulariser_rows=batch, of its regulariser R_GRW", low=0
    )
    R: int = option(
        3, "the largest number of steps that the random walk takes from one feature to another", low=0, high=100
    )
    gamma: float = option(
        0.7,
        "γ, which makes longer random walks count less: the loss of a walk of r steps is multiplied by γ^r",
        low=0,
        high=1,
    )
    hallucination: Literal["interpolation", "dictionary", "unseen"] = option(
        "interpolation",
        "the source of imagined classes' attributes; unseen uses the real unseen classes, which is transductive",
    )
    lr_dictionary: float = option(
        0.05, "with hallucination=dictionary, the learning rate of the dictionary of imagined attributes", above=0
    )
    walk_similarity: Literal["cosine", "distance"] = option(
        "cosine",
        "how the random walk measures similarity; distance means the negative squared distance, as in the paper",
    )
    walk_scale: float = option(
        1.0, "the factor that multiplies the random walk's similarities before the softmax", above=0
    )
    walk_regulariser: bool = option(
        True, "whether to add the regulariser R_GRW, which asks that a walk returns to the class where it started"
    )
    samples_per_centre: int = option(
        1,
        "the number of generated features that are averaged into each class centre of the random walk",
        low=1,
        high=100,
    )
    walk_centres: int = option(
        0, "the number of randomly chosen seen classes at whose centres the walk starts; 0 uses all seen classes", low=0
    )
    regulariser_rows: Literal["batch", "classes"] = option(
        "batch",
        "batch computes R_GRW on the batch, with weight λ_i; classes does so twice on all seen classes, with weight 1",
    )
    lambda_real: float = option(
        0.0, "the weight of the loss of an extra random walk, which steps among the real features of the batch", low=0
    )
    released: bool = option(
        False, "true gives samples_per_centre, regulariser_rows and lambda_real the defaults of the authors' code"
    )
    released_slack: float = option(
        0.0,
        "with released=true, how far a cosine may rise above sal_margin's limit before the alignment loss applies",
        low=0,
    )

    quick_start: ClassVar[Mapping[str, Any]] = {"batch_size": 64}  # two epochs of larger batches are too few steps
    added_fields: ClassVar[Mapping[str, Any]] = {
        **GanConfig.added_fields,
        "regulariser_rows": "batch",
        "lambda_real": 0.0,
        "released": False,
        "released_slack": 0.0,
    }

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        defaults = dict(super().published(dataset, chosen))
        if dataset == "demo":
            return {**defaults, "batch_size": 64, "lambda_sal": 20.0}
        hallucination = "dictionary" if chosen.get("hallucination") == "dictionary" else "interpolation"
        if dataset in PUBLISHED[hallucination]:
            lambda_c, lambda_i, walk_steps = PUBLISHED[hallucination][dataset]
            defaults.update(lambda_c=lambda_c, lambda_i=lambda_i, R=walk_steps)
        defaults["released_slack"] = 0.03 if dataset == "cub" else 0.0
        return defaults

    def in_effect(self) -> "IcgzslConfig":
        """Returns the config in effect.

        With `released`, a field that was left at its default takes the release's value.
        """
        if not self.released:
            return self
        changes: dict[str, Any] = {}
        for name, released_value in RELEASED.items():
            if getattr(self, name) == getattr(IcgzslConfig, name):
                changes[name] = released_value
        return replace(self, **changes)

    @property
    def slack_above(self) -> float:
        return self.released_slack if self.released else 0.0

    @property
    def walk(self) -> Walk:
        return Walk(self.R, self.gamma, self.walk_similarity, self.walk_scale)

    @property
    def transductive(self) -> bool:
        return self.hallucination == "unseen"


class Icgzsl(PrototypeGan[IcgzslConfig]):
    """To write a variant, subclass this learner and override `extra_discriminator_loss` or `extra_generator_loss`."""

    config_class = IcgzslConfig

    def __init__(self, config: IcgzslConfig, problem: Problem) -> None:
        super().__init__(config.in_effect(), problem)

    @property
    def _walk(self) -> Walk:
        walk = self.config.walk
        return CpuWalk(**vars(walk)) if self.takes_sparse_path else walk

    def second_stepper(self, task: Task, optimiser_g: torch.optim.Optimizer) -> SecondStep:
        config = self.config
        table = None  # the attribute vectors to draw imagined classes from; without a table they are interpolated
        if config.hallucination == "dictionary":
            table = interpolate(task.attributes, self.problem.classes).requires_grad_()
            optimiser_table = adam([table], config.lr_dictionary, capturable=self.graphed)
            largest_norm = task.attributes.norm(dim=1).max()
        elif task.unseen_attributes is not None and len(task.unseen_attributes):
            table = task.unseen_attributes
        trained_tables = [table] if table is not None and table.requires_grad else []

        def step(directions: Tensor, labels: Tensor, features: Tensor) -> None:
            if table is None:
                imagined = interpolate(task.attributes[labels], len(labels))
            else:
                imagined = draw_rows(table, len(labels))
            loss = self.inductive_loss(task.attributes, directions, imagined, labels)
            if config.lambda_real:
                loss = loss + config.lambda_real * self.real_walk(task.attributes, features, labels)
            # G still holds the gradient of its first step, as in the released code. D gets no gradient.
            loss.backward(inputs=[*self.generator.parameters(), *trained_tables])
            optimiser_g.step()
            self.log(loss_inductive=loss)
            if trained_tables:
                optimiser_table.step()
                optimiser_table.zero_grad()
                cap_norms(trained_tables[0], largest_norm)

        return step

    def inductive_loss(self, attributes: Tensor, directions: Tensor, imagined: Tensor, labels: Tensor) -> Tensor:
        """Eq. 7, plus a term of the released code that pulls each imagined feature towards its own prototype.

            λ_c·L_creativity − τ·mean cos(D(ã), G(z, ã)) + λ_i·(L_GRW + R_GRW)

        Args:
            attributes: the attributes of the seen classes.
            directions: the prototypes of the seen classes, at unit length.
            imagined: the imagined attribute vectors ã.
            labels: the labels of the batch.
        """
        config = self.config
        centre_attributes = attributes
        if 0 < config.walk_centres < len(attributes):
            shuffled = torch.rand(len(attributes), device=labels.device).argsort()
            centre_attributes = attributes[shuffled[: config.walk_centres]]

        # One pass through G generates three groups of features. A group that no term needs has no rows.
        samples_per_centre = config.samples_per_centre if config.lambda_i else 0
        regularises_batch = config.lambda_i and config.walk_regulariser and config.regulariser_rows == "batch"
        groups = [
            imagined,
            centre_attributes.repeat(samples_per_centre, 1),
            attributes[labels if regularises_batch else labels[:0]],
        ]
        generated = self.generate(torch.cat(groups))
        imagined_features, centre_samples, batch_samples = generated.split([len(group) for group in groups])

        imagined_directions = unit(imagined_features)
        logits = config.temperature * (imagined_directions @ directions.T)
        creativity = -logits.log_softmax(dim=1).mean() / len(attributes)  # Eq. 6
        agreement = torch.linalg.vecdot(unit(self.prototypes(imagined)), imagined_directions).mean()
        loss = config.lambda_c * creativity - config.temperature * agreement

        walk = self._walk
        if len(centre_samples):
            if len(centre_samples) == len(centre_attributes):
                centres = centre_samples
            else:
                centres = centre_samples.unflatten(0, (-1, len(centre_attributes))).mean(dim=0)
            loss = loss + config.lambda_i * walk.to_uniform(centres, imagined_features)  # L_GRW
        if len(batch_samples):
            loss = loss + config.lambda_i * walk.to_own_class(batch_samples, BatchClasses(labels))  # R_GRW
        if config.walk_regulariser and config.regulariser_rows == "classes":
            for _ in range(2):  # R_GRW as in the released code: twice, over all seen classes, with weight 1
                points = self._generate_samples(attributes)
                all_present = torch.ones(len(attributes), dtype=torch.bool, device=labels.device)
                loss = loss + walk.to_identity(points.mean(dim=0), points.flatten(0, 1), all_present)
        return loss

    def real_walk(self, attributes: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """The loss of a walk that starts at a generated class centre, crosses the real features, and should return."""
        centres = self._generate_samples(attributes[labels]).mean(dim=0)
        return self._walk.to_identity(centres, features, BatchClasses(labels).first)

    def _generate_samples(self, attributes: Tensor) -> Tensor:
        """Generates `samples_per_centre` features for each row of `attributes`, as (samples, rows, width)."""
        generated = self.generate(attributes.repeat(self.config.samples_per_centre, 1))
        return generated.unflatten(0, (-1, len(attributes)))
