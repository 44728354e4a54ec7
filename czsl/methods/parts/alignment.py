"""The semantic alignment loss: generated class means should be as alike to real ones as their attributes are."""

from dataclasses import dataclass

import torch
from torch import Tensor

from czsl.methods.parts.tensors import unit


@dataclass(frozen=True)
class Alignment:
    unit_means: Tensor  # of the seen classes
    neighbours: Tensor  # Nb(c)
    similarities: Tensor  # s_cj for j in Nb(c)

    @classmethod
    def of(cls, attributes: Tensor, seen: Tensor, means: Tensor, neighbours: int) -> "Alignment":
        """Finds each class's neighbours.

        `attributes` begins with the rows of `seen`. A seen class is its own nearest neighbour.
        """
        cosines = unit(attributes) @ unit(seen).T
        itself_first = cosines + 3 * torch.eye(*cosines.shape, device=cosines.device)
        nearest = itself_first.topk(min(neighbours, len(seen))).indices
        return cls(unit(means), nearest, cosines.gather(1, nearest))

    def excess(self, generated_means: Tensor, labels: Tensor, margin: float, slack_above: float = 0.0) -> Tensor:
        """L_sal (ICGZSL, appendix B.1) for each row."""
        cosines = self.cosines(unit(generated_means), self.neighbours[labels])
        if slack_above:  # which shifts and widens the band that goes free
            cosines, margin = cosines - slack_above / 2, margin + slack_above / 2
        return ((cosines - self.similarities[labels]).abs() - margin).relu().square().sum(dim=1)

    def cosines(self, directions: Tensor, neighbours: Tensor) -> Tensor:
        """The cosines of each row with the real means of its neighbours."""
        return (self.unit_means[neighbours] @ directions[:, :, None]).squeeze(2)
