"""The one rule that names the best study of a dataset and a method. `czsl export` and MLflow's `best` both follow it.

czsl prefers, in this order: the method's latest code, more than one trial, a full budget, more classes, more images of
each class, a score without a known leak, a tested study, and the user's own search to a comparison's search. Among the
studies that remain, the highest validation score wins, but only studies with the data, protocol and objective of the
earliest one compete.

The winner depends only on which studies exist, and not on the order in which they are given.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from czsl import upgrade
from czsl.training.recipe import Recipe

Key = TypeVar("Key")


@dataclass(frozen=True)
class Rank:
    """What the rule needs to know of one study."""

    recipe: Recipe
    objective: str
    validation: float
    trials: int
    tested: bool  # stays true when the study gets further trials, since its configuration is still the tested one
    repeat: bool  # whether only a comparison has asked for the study
    started: float
    used: float  # when the study last ran

    @classmethod
    def of(cls, config: Mapping[str, Any], repeat: bool, started: float, used: float) -> "Rank":
        """Ranks a study by its best config, which both the results folder and MLflow's registry hold."""
        note = upgrade.config_note(config["result"])
        return cls(
            recipe=Recipe.from_dict(config),
            objective=note["objective"],
            validation=note["validation"],
            trials=note["trials"],
            tested="gain" in note,
            repeat=repeat,
            started=started,
            used=used,
        )

    @property
    def problem(self) -> list[object]:
        """Everything that must be equal for two validation scores to measure the same thing."""
        protocol = self.recipe.protocol.shared_by_repeats()
        return [self.recipe.data.identity, protocol.to_dict(), self.objective, self.recipe.folds]


def best_of(ranks: Mapping[Key, Rank]) -> Key:
    """Returns the key of the best study. All the studies must be of one dataset and one method."""
    everyone = list(ranks.values())
    latest = max(everyone, key=lambda rank: rank.used)
    preferences: list[Callable[[Rank], float]] = [
        lambda rank: rank.recipe.method.revision,
        lambda rank: rank.recipe.method.code == latest.recipe.method.code,
        lambda rank: rank.trials != 1,
        lambda rank: not rank.recipe.quick,
        lambda rank: rank.recipe.protocol.classes or math.inf,
        lambda rank: rank.recipe.protocol.shots or math.inf,
        lambda rank: not _has_leak(rank, everyone),
        lambda rank: rank.tested,
        lambda rank: not rank.repeat,
    ]
    remaining = sorted(ranks, key=lambda key: ranks[key].started)
    for preference in preferences:
        most = max(preference(ranks[key]) for key in remaining)
        remaining = [key for key in remaining if preference(ranks[key]) == most]
    earliest = ranks[remaining[0]]
    comparable = [key for key in remaining if ranks[key].problem == earliest.problem]
    return max(comparable, key=lambda key: ranks[key].validation)


def _has_leak(rank: Rank, everyone: Sequence[Rank]) -> bool:
    """Whether the seen offset was solved on future classes, or duplicate images lay on both sides of the split.

    A study that did not keep duplicates together is recognised by another study of the same data that found some.
    """
    data = rank.recipe.data
    same_data = [other.recipe.data for other in everyone if other.recipe.data.fingerprint == data.fingerprint]
    missed_duplicates = not data.repeats and any(source.repeats for source in same_data)
    return missed_duplicates or rank.recipe.offset_rule == "auto"
