"""ESZSL, from "An embarrassingly simple approach to zero-shot learning", fitted from running sums."""

from dataclasses import dataclass

import torch
from torch import Tensor

from czsl.fields import option
from czsl.methods.learner import SEEN_OFFSET_HELP, Config, Learner, Problem, Task
from czsl.methods.parts.statistics import empty_scatter, shared, spectrum, triangle_rows
from czsl.methods.parts.tensors import class_sums
from czsl.protocol.calibration import Rule


@dataclass(frozen=True)
class EszslConfig(Config):
    seen_offset: float | Rule = option("past", SEEN_OFFSET_HELP)
    alpha: float = option(100.0, "α, the strength of the ridge (L2) penalty on the side of the features", above=0)
    lambda_a: float = option(1.0, "λ, the strength of the ridge (L2) penalty on the side of the attributes", above=0)


class Eszsl(Learner[EszslConfig]):
    config_class = EszslConfig
    revisits_classes = True

    def __init__(self, config: EszslConfig, problem: Problem) -> None:
        super().__init__(config, problem)
        self.gram = empty_scatter(problem)  # XᵀX
        self.sums = torch.empty(0, problem.width, device=problem.device)  # YᵀX

    @property
    def memory(self) -> int:
        return triangle_rows(self.problem.width)

    def learn(self, task: Task) -> None:
        """Updates the sums, and solves for the compatibility matrix V = (XᵀX + α I)⁻¹ XᵀY A (AᵀA + λ I)⁻¹.

        X holds the features of all tasks so far, Y their one-hot labels, and A the attributes of the seen classes.
        """

        def statistics() -> tuple[Tensor, ...]:
            gram = self.gram + task.features.T @ task.features
            eigenvalues, eigenvectors = spectrum(gram)
            return gram, eigenvalues, eigenvectors

        self.gram, eigenvalues, eigenvectors = shared(self.problem, ("eszsl", task.number), statistics)
        sums, _ = class_sums(task.features, task.labels, len(task.attributes))
        sums[: len(self.sums)] += self.sums
        self.sums = sums
        left, singular, right = torch.linalg.svd(task.attributes, full_matrices=False)
        attribute_factor = left * (singular / (singular.square() + self.config.lambda_a)) @ right  # A (AᵀA + λ I)⁻¹
        # This is (XᵀX + α I)⁻¹ XᵀY.
        feature_factor = eigenvectors @ (self.sums @ eigenvectors / (eigenvalues + self.config.alpha)).T
        self.compatibility = feature_factor @ attribute_factor

    def scores(self, features: Tensor, attributes: Tensor) -> Tensor:
        return features @ (self.compatibility @ attributes.T)
