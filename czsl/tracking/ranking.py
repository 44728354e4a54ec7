"""When one study's best configuration takes the alias `best` from another's."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ruamel.yaml import YAML, YAMLError

from czsl.errors import CzslError
from czsl.training.recipe import Recipe


@dataclass(frozen=True)
class Rank:
    recipe: Recipe
    objective: str
    validation: float
    trials: int
    confirmed: bool
    used: float  # when its study last ran

    @classmethod
    def of(cls, tags: Mapping[str, str]) -> "Rank | None":
        """Ranks a registered version by its config, which every release has stored. None if czsl did not make it."""
        with suppress(KeyError, TypeError, ValueError, YAMLError, CzslError):
            config = YAML(typ="safe").load(tags["config"])
            note = config["result"]
            facts = note["objective"], note["validation"], note.get("trials", 0), "confirmed" in note["marks"]
            return cls(Recipe.from_dict(config), *facts, float(tags.get("used", 0))) if "content" in tags else None
        return None

    @property
    def size(self) -> tuple[bool, float]:
        return not self.recipe.quick, self.recipe.protocol.classes or math.inf

    def problem(self, with_tasks: bool) -> list[object]:
        """Everything that its score depends on, except the number of classes and the budget."""
        protocol = {
            **vars(self.recipe.protocol.shared_by_repeats()),
            "classes": None,
            **({} if with_tasks else {"tasks": None}),
        }
        return [self.recipe.data.fingerprint, protocol, self.objective, self.recipe.folds]

    @property
    def leak_free(self) -> tuple[bool, bool]:
        """Whether it is free of each leak: equal rows across the split, and an offset from future classes."""
        return self.recipe.data.repeats, self.recipe.offset_rule != "auto"


def reason_to_supersede(new: Rank, old: Rank) -> str | None:
    """Says why `new` takes the alias. Returns None where it is no better, or where the two cannot be compared."""
    ours, theirs = new.recipe.method, old.recipe.method
    if ours.revision != theirs.revision:
        return "which ran the corrected method" if ours.revision > theirs.revision else None
    if ours.code != theirs.code:
        return "which ran the current code" if new.used > old.used else None
    same_classes = new.size[1] == old.size[1]
    if new.problem(same_classes) != old.problem(same_classes):
        return None
    if new.size != old.size:
        fuller = new.trials >= old.trials and all(a >= b for a, b in zip(new.size, old.size, strict=True))
        return "a fuller search" if fuller else None
    if new.leak_free != old.leak_free:
        return "whose score rests on no leak" if new.leak_free > old.leak_free else None
    if new.confirmed != old.confirmed:
        return "which is confirmed" if new.confirmed else None
    return "which scored higher on the same terms" if new.validation > old.validation else None
