"""ICGZSL, from "Continual Zero-Shot Learning through Semantically Guided Generative Random Walks"."""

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

# λ_c, λ_i and R
PUBLISHED: dict[str, dict[str, tuple[float, float, int]]] = {
    "interpolation": {"awa1": (10, 0.5, 3), "awa2": (1, 1, 3), "cub": (1, 2, 5), "sun": (1, 5, 5)},
    "dictionary": {"awa1": (1, 2, 3), "awa2": (10, 5, 3), "cub": (1, 2, 5), "sun": (1, 1, 5)},
}
RELEASED = {"samples_per_centre": 10, "regulariser_rows": "classes", "lambda_real": 2.5}


@dataclass(frozen=True)
class IcgzslConfig(GanConfig):
    # The paper has batches of 64, but the authors' command for its results has 128.
    batch_size: int = option(128, "rows in a batch", low=2, high=MAX_BATCH)
    # The authors' first release has 20, and their later one has 1.
    lambda_sal: float = option(1.0, "weight of the semantic alignment loss", low=0)
    lambda_c: float = option(1.0, "λ_c, the weight of the creativity loss", low=0)
    lambda_i: float = option(1.0, "λ_i, the weight of the two walks", low=0)
    R: int = option(3, "steps of the walk", low=0, high=100)
    gamma: float = option(0.7, "γ, the decay of longer walks", low=0, high=1)
    hallucination: Literal["interpolation", "dictionary", "unseen"] = option(
        "interpolation", "where imagined attributes come from; unseen is transductive"
    )
    lr_dictionary: float = option(0.05, "the dictionary's learning rate", above=0)
    walk_similarity: Literal["cosine", "distance"] = option("cosine", "distance is the paper's negative squared one")
    walk_scale: float = option(1.0, "multiplies the walk's similarity", above=0)
    walk_regulariser: bool = option(True, "false leaves out R_GRW")
    samples_per_centre: int = option(1, "generated features in each centre of the walk", low=1, high=100)
    walk_centres: int = option(0, "walk from a random sample of this many centres; 0 is all", low=0)
    regulariser_rows: Literal["batch", "classes"] = option(
        "batch", "R_GRW over the batch, weighted by λ_i, or twice over each seen class's samples, at weight 1"
    )
    lambda_real: float = option(0.0, "the weight of a further walk, over the batch's real features", low=0)
    released: bool = option(False, "sets the last two and samples_per_centre as in the authors' code")
    released_slack: float = option(0.0, "with released, what the alignment allows above its margin", low=0)

    quick_start: ClassVar[Mapping[str, Any]] = {"batch_size": 64}  # two epochs of larger batches are too few steps
    added_fields: ClassVar[Mapping[str, Any]] = {
        **GanConfig.added_fields,
        **{"regulariser_rows": "batch", "lambda_real": 0.0, "released": False, "released_slack": 0.0},
    }

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        table = PUBLISHED["dictionary" if chosen.get("hallucination") == "dictionary" else "interpolation"]
        weights = dict(zip(("lambda_c", "lambda_i", "R"), table.get(dataset, ()), strict=False))
        if dataset == "demo":
            return {**super().published(dataset, chosen), "batch_size": 64, "lambda_sal": 20.0}
        return {**super().published(dataset, chosen), **weights, "released_slack": 0.03 if dataset == "cub" else 0.0}

    def in_effect(self) -> "IcgzslConfig":
        """Returns the config in effect.

        With `released`, a field that was left at its default takes the release's value.
        """
        untouched: dict[str, Any] = {
            name: x for name, x in RELEASED.items() if getattr(self, name) == getattr(IcgzslConfig, name)
        }
        return replace(self, **untouched) if self.released else self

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
    """A variant overrides `extra_discriminator_loss` or `extra_generator_loss`."""

    config_class = IcgzslConfig

    def __init__(self, config: IcgzslConfig, problem: Problem) -> None:
        super().__init__(config.in_effect(), problem)

    @property
    def _walk(self) -> Walk:
        return CpuWalk(**vars(self.config.walk)) if self.takes_sparse_path else self.config.walk

    def second_stepper(self, task: Task, optimiser_g: torch.optim.Optimizer) -> SecondStep:
        config, table = self.config, None
        if config.hallucination == "dictionary":
            table = interpolate(task.attributes, self.problem.classes).requires_grad_()
            optimiser_table = adam([table], config.lr_dictionary, capturable=self.graphed)
            largest = task.attributes.norm(dim=1).max()
        elif task.unseen_attributes is not None and len(task.unseen_attributes):
            table = task.unseen_attributes
        learned = [table] if table is not None and table.requires_grad else []

        def step(directions: Tensor, labels: Tensor, features: Tensor) -> None:
            count = len(labels)
            imagined = interpolate(task.attributes[labels], count) if table is None else draw_rows(table, count)
            loss = self.inductive_loss(task.attributes, directions, imagined, labels)
            if config.lambda_real:
                loss = loss + config.lambda_real * self.real_walk(task.attributes, features, labels)
            # G's gradient still holds that of the first step, as in the released code. D gets none.
            loss.backward(inputs=[*self.generator.parameters(), *learned])
            optimiser_g.step()
            self.log(loss_inductive=loss)
            if learned:
                optimiser_table.step()
                optimiser_table.zero_grad()
                cap_norms(learned[0], largest)

        return step

    def inductive_loss(self, attributes: Tensor, directions: Tensor, imagined: Tensor, labels: Tensor) -> Tensor:
        """Eq. 7, and the released code's pull of each imagined feature to its own prototype."""
        config, centred = self.config, attributes
        if 0 < config.walk_centres < len(attributes):
            centred = attributes[torch.rand(len(attributes), device=labels.device).argsort()[: config.walk_centres]]
        over_batch = config.lambda_i and config.walk_regulariser and config.regulariser_rows == "batch"
        wanted = [
            imagined,
            centred.repeat(config.samples_per_centre if config.lambda_i else 0, 1),
            attributes[labels if over_batch else labels[:0]],
        ]
        # One pass through G serves all three.
        novel, samples, fresh = self.generate(torch.cat(wanted)).split([len(rows) for rows in wanted])

        novel_directions = unit(novel)
        logits = config.temperature * (novel_directions @ directions.T)
        creativity = -logits.log_softmax(dim=1).mean() / len(attributes)  # Eq. 6
        agreement = torch.linalg.vecdot(unit(self.prototypes(imagined)), novel_directions).mean()
        loss = config.lambda_c * creativity - config.temperature * agreement

        walk = self._walk
        if len(samples):
            centres = samples if len(samples) == len(centred) else samples.unflatten(0, (-1, len(centred))).mean(dim=0)
            loss = loss + config.lambda_i * walk.to_uniform(centres, novel)
        if len(fresh):
            loss = loss + config.lambda_i * walk.to_own_class(fresh, BatchClasses(labels))
        if config.walk_regulariser and config.regulariser_rows == "classes":
            for points in (self._samples(attributes) for _ in range(2)):
                everyone = torch.ones(len(attributes), dtype=torch.bool, device=labels.device)
                loss = loss + walk.to_identity(points.mean(dim=0), points.flatten(0, 1), everyone)
        return loss

    def real_walk(self, attributes: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """The loss of a walk from the batch's generated class centres, through its real features, back to its start."""
        centres = self._samples(attributes[labels]).mean(dim=0)
        return self._walk.to_identity(centres, features, BatchClasses(labels).first)

    def _samples(self, attributes: Tensor) -> Tensor:
        """Generates features, as (samples, classes, width)."""
        return self.generate(attributes.repeat(self.config.samples_per_centre, 1)).unflatten(0, (-1, len(attributes)))
