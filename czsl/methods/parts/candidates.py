"""Which of the classes that a learner is asked about it has been trained on."""

import torch
from torch import Tensor


def labels_among(seen: Tensor, candidates: Tensor) -> Tensor:
    """Each candidate's row of `seen`, or −1. They are matched by their attributes.

    Of two classes with one description, the first candidate is taken for the first that was seen.
    """
    groups = torch.cat([seen, candidates]).unique(dim=0, return_inverse=True)[1].tolist()
    waiting: dict[int, list[int]] = {}
    for label, group in enumerate(groups[: len(seen)]):
        waiting.setdefault(group, []).append(label)
    labels = [waiting[group].pop(0) if waiting.get(group) else -1 for group in groups[len(seen) :]]
    return torch.tensor(labels, device=candidates.device)
