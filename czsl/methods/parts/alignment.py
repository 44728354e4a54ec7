"""The semantic alignment loss.

The neighbours Nb(c) of a class c are the seen classes with the most similar attributes. For each neighbour j, the
cosine between the generated mean of c and the real mean of j should be close to s_cj, which is the cosine between the
two classes' attributes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from czsl.methods.parts.tensors import unit


@dataclass(frozen=True)
class Alignment:
    unit_means: Tensor  # the real means of the seen classes, at unit length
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
        return cls(unit_means=unit(means), neighbours=nearest, similarities=cosines.gather(1, nearest))

    def excess(self, generated_means: Tensor, labels: Tensor, margin: float, slack_above: float = 0.0) -> Tensor:
        """L_sal (ICGZSL, appendix B.1) for each row: Σ_j relu(|cos(generated mean, real mean j) − s_cj| − margin)²."""
        cosines = self.cosines(unit(generated_means), self.neighbours[labels])
        if slack_above:  # Move up only the upper edge of the band in which a cosine has no penalty.
            cosines = cosines - slack_above / 2
            margin = margin + slack_above / 2
        gaps = (cosines - self.similarities[labels]).abs()
        return (gaps - margin).relu().square().sum(dim=1)

    def cosines(self, directions: Tensor, neighbours: Tensor) -> Tensor:
        """The cosines of each row with the real means of its neighbours."""
        return (self.unit_means[neighbours] @ directions[:, :, None]).squeeze(2)
