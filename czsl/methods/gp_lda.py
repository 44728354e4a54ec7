"""GP-LDA: kernel ridge regression from attributes to class means, scored by cosine in a whitened space."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import SEEN_OFFSET_HELP, Config, FittingLearner, Problem, Task
from czsl.methods.parts.kernel_ridge import KernelRidge
from czsl.methods.parts.statistics import empty_scatter, shared, spectrum, triangle_rows, whitener
from czsl.methods.parts.tensors import extended_means, unit
from czsl.protocol.calibration import Rule


@dataclass(frozen=True)
class GpLdaConfig(Config):
    seen_offset: float | Rule = option("past", SEEN_OFFSET_HELP)
    power: float = option(
        0.5, "the power p to which each entry x of the features is raised, as sign(x)·abs(x)^p", above=0, high=4
    )
    attribute_power: float = option(
        0.5, "the power p to which each entry x of the attributes is raised, as sign(x)·abs(x)^p", above=0, high=4
    )
    shrink: float = option(
        0.5,
        "how far the within-class covariance is moved towards a multiple of the identity matrix; 1 is all the way",
        above=0,
        high=1,
    )
    width: float = option(0.3, "how fast the kernel falls with the distance between attributes", above=0)
    ridge: float = option(0.05, "the strength of the ridge (L2) penalty in the kernel regression", above=0)


class GpLda(FittingLearner[GpLdaConfig]):
    """Keeps class means and the pooled scatter, so the result equals a single fit on all the data so far."""

    config_class = GpLdaConfig

    def __init__(self, config: GpLdaConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.means = torch.empty(0, problem.width, device=problem.device)
        self.scatter = empty_scatter(problem)

    @property
    def memory(self) -> int:
        return triangle_rows(self.problem.width)

    def learn(self, task: Task) -> None:
        def statistics() -> tuple[Tensor, ...]:
            features = _power_normalised(task.features, self.config.power)
            means = extended_means(self.means, features, task.labels, len(task.attributes))
            residuals = features - means[task.labels]
            scatter = self.scatter + residuals.T @ residuals
            eigenvalues, eigenvectors = spectrum(scatter)
            return means, scatter, eigenvalues, eigenvectors

        key = ("gp-lda", self.config.power, task.number)
        self.means, self.scatter, self.values, self.vectors = shared(self.problem, key, statistics)
        self.seen = task.attributes

    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        config = self.config
        centre = self.means.mean(dim=0)
        whiten = whitener(self.values, self.vectors, config.shrink)
        seen = _power_normalised(self.seen.double(), config.attribute_power)
        candidates = _power_normalised(attributes.double(), config.attribute_power)
        predict_means = KernelRidge(seen, config.width, config.ridge).fit(whiten(self.means - centre))
        prototypes = unit(predict_means(candidates))

        def scores(features: Tensor) -> Tensor:
            images = unit(whiten(_power_normalised(features, config.power) - centre))
            return images @ prototypes.T

        return scores


def _power_normalised(rows: Tensor, power: float) -> Tensor:
    """Applies sign(x)·|x|^power, and scales each row to unit length.

    A power below 1 keeps a few large entries from deciding every distance.
    """
    return unit(rows.sign() * rows.abs().pow(power))
