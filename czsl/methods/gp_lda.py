"""GP-LDA: kernel ridge regression from attributes to class means, scored by cosine in a whitened space."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import SEEN_OFFSET_HELP, Config, FittingLearner, Problem, Task
from czsl.methods.parts.statistics import empty_scatter, shared, spectrum, triangle_rows
from czsl.methods.parts.tensors import extended_means, unit
from czsl.protocol.calibration import Rule

BLOCK_ROWS = 1024


@dataclass(frozen=True)
class GpLdaConfig(Config):
    seen_offset: float | Rule = option("past", SEEN_OFFSET_HELP)
    power: float = option(0.5, "features become sign(x)·|x|^power", above=0, high=4)
    attribute_power: float = option(0.5, "and attributes likewise", above=0, high=4)
    shrink: float = option(0.5, "pulls the covariance towards a multiple of the identity", above=0, high=1)
    width: float = option(0.3, "how fast the kernel falls with the distance between attributes", above=0)
    ridge: float = option(0.05, "the kernel's ridge", above=0)


class GpLda(FittingLearner[GpLdaConfig]):
    """Keeps class means and the pooled scatter, so that its model equals one fitted on all the data so far."""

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
            features = _flattened(task.features, self.config.power)
            means = extended_means(self.means, features, task.labels, len(task.attributes))
            residuals = features - means[task.labels]
            scatter = self.scatter + residuals.T @ residuals
            return means, scatter, *spectrum(scatter)

        key = "gp-lda", self.config.power, task.number
        self.means, self.scatter, self.values, self.vectors = shared(self.problem, key, statistics)
        self.seen = task.attributes

    def scorer(self, attributes: Tensor) -> Callable[[Tensor], Tensor]:
        config, centre = self.config, self.means.mean(dim=0)
        # A cosine ignores the covariance's scale, so the scatter needs no dividing by a count.
        variances = (1 - config.shrink) * self.values / self.values.mean().clamp(min=1e-30) + config.shrink

        def whitened(rows: Tensor) -> Tensor:
            return (rows - centre) @ self.vectors * variances.rsqrt()

        prototypes = unit(self._regress(attributes, whitened(self.means)))
        return lambda features: unit(whitened(_flattened(features, config.power))) @ prototypes.T

    def _regress(self, attributes: Tensor, targets: Tensor) -> Tensor:
        """k(a, seen) (K + ridge·I)⁻¹ targets, in float64: a wide kernel is close to singular.

        The kernel is worked out in blocks, so that K is the only large matrix.
        """
        config, count = self.config, len(self.seen)
        seen, candidates = (_flattened(each.double(), config.attribute_power) for each in (self.seen, attributes))
        typical = (2 * seen.var(dim=0).sum() if count > 1 else seen.new_zeros(())).clamp(min=1e-12)

        def kernel(block: Tensor) -> Tensor:
            return torch.cdist(block, seen).square_().mul_(-config.width / typical).exp_()

        among = seen.new_empty(count, count)
        for target, block in zip(among.split(BLOCK_ROWS), seen.split(BLOCK_ROWS), strict=True):
            target.copy_(kernel(block))
        among.diagonal().add_(config.ridge)
        factor = torch.linalg.cholesky(among.T, out=among.T)  # in place, which LAPACK does only by columns
        halfway = torch.linalg.solve_triangular(factor, targets.double(), upper=False)
        coefficients = torch.linalg.solve_triangular(factor.T, halfway, upper=True)
        return torch.cat([kernel(block) @ coefficients for block in candidates.split(BLOCK_ROWS)]).float()


def _flattened(rows: Tensor, power: float) -> Tensor:
    """Applies sign(x)·|x|^power. A power below 1 keeps a few large entries from deciding every distance."""
    return unit(rows.sign() * rows.abs().pow(power))
