"""Prior-LDA: GP-LDA for images and names in one space. It starts from zero-shot, and learns only the remainder.

The prior expects a class's mean image to differ from the average class in the direction in which its name differs
from the average name. Kernel ridge regression fits only what this prior leaves unexplained. An image's score adds its
whitened cosine with the resulting prototype, its zero-shot cosine with the name, and an allowance for uncertainty.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import Config, FittingLearner, Problem, Task
from czsl.methods.parts.kernel_ridge import KernelRidge
from czsl.methods.parts.statistics import empty_scatter, shared, spectrum, triangle_rows, whitener
from czsl.methods.parts.tensors import class_sums, unit


@dataclass(frozen=True)
class PriorLdaConfig(Config):
    prior: float = option(
        0.3,
        "a: the first guess of a prototype is a times the difference between its name and the mean seen name",
        low=0,
    )
    blend: float = option(
        6.0, "w, the weight in the score of the zero-shot cosine between the image and the class's name", low=0
    )
    allowance: float = option(
        0.35, "κ: a class's score rises by κ times the variance (the uncertainty) of the class's prototype", low=0
    )
    shrink: float = option(
        0.85,
        "how far the within-class covariance is moved towards a multiple of the identity matrix; 1 is all the way",
        above=0,
        high=1,
    )
    width: float = option(0.5, "how fast the kernel falls with the distance between names", above=0)
    ridge: float = option(
        3.0,
        "the ridge (L2) penalty of the kernel regression; for each class, it is divided by the number of images",
        above=0,
    )

    needs_one_space: ClassVar[bool] = True


class PriorLda(FittingLearner[PriorLdaConfig]):
    """Keeps class means, their counts and the pooled scatter, so the result equals a single fit on all the data."""

    config_class = PriorLdaConfig
    revisits_classes = True

    def __init__(self, config: PriorLdaConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.means = torch.empty(0, problem.width, device=problem.device)
        self.counts = torch.empty(0, 1, device=problem.device)
        self.scatter = empty_scatter(problem)

    @property
    def memory(self) -> int:
        return triangle_rows(self.problem.width)

    def learn(self, task: Task) -> None:
        def statistics() -> tuple[Tensor, ...]:
            features = unit(task.features)
            known = len(self.means)  # the number of classes from earlier tasks
            sums, counts = class_sums(features, task.labels, len(task.attributes))
            sums[:known] += self.counts * self.means
            counts[:known] += self.counts
            means = sums / counts
            # When a known class gets more images, its mean moves. Its earlier images then lie further from the mean,
            # and the second group of residuals adds that distance to the scatter.
            residuals = torch.cat([features - means[task.labels], self.counts.sqrt() * (self.means - means[:known])])
            scatter = self.scatter + residuals.T @ residuals
            eigenvalues, eigenvectors = spectrum(scatter)
            return means, counts, scatter, eigenvalues, eigenvectors

        key = ("prior-lda", task.number)
        self.means, self.counts, self.scatter, self.values, self.vectors = shared(self.problem, key, statistics)
        self.seen = unit(task.attributes)

    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        config = self.config
        names = unit(attributes)
        centre = self.means.mean(dim=0)
        whiten = whitener(self.values, self.vectors, config.shrink)
        expected = config.prior * (names - self.seen.mean(dim=0))
        expected_seen = config.prior * (self.seen - self.seen.mean(dim=0))
        regression = KernelRidge(self.seen, config.width, config.ridge / self.counts[:, 0])
        predict_remainder = regression.fit(self.means - centre - expected_seen)
        prototypes = unit(whiten(expected + predict_remainder(names)))
        # An uncertain prototype has a lower cosine with the images of its own class.
        # Without an allowance for the uncertainty, those images would be assigned to seen classes.
        allowances = config.allowance * regression.variance(names)

        def scores(features: Tensor) -> Tensor:
            images = unit(features)
            return unit(whiten(images - centre)) @ prototypes.T + config.blend * images @ names.T + allowances

        return scores
