"""Decides when one study's best configuration takes the alias `best` from another study's.

The first difference between the two decides, in this order: the method's revision, the method's code, the size of the
search, leaks, confirmation, and the validation score. With the same code, the alias never moves between two
configurations that were scored on different problems.
"""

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
    used: float  # when the configuration's study last ran

    @classmethod
    def of(cls, tags: Mapping[str, str]) -> "Rank | None":
        """Ranks a registered version by its tag `config`, which every release of czsl has stored.

        Returns None if czsl did not make the version.
        """
        if "content" not in tags:
            return None
        with suppress(KeyError, TypeError, ValueError, YAMLError, CzslError):
            config = YAML(typ="safe").load(tags["config"])
            note = config["result"]
            return cls(
                objective=note["objective"],
                validation=note["validation"],
                trials=note.get("trials", 0),
                confirmed="confirmed" in note["marks"],
                recipe=Recipe.from_dict(config),
                used=float(tags.get("used", 0)),
            )
        return None

    @property
    def size(self) -> tuple[bool, float]:
        """Whether the search was not a quick search, and its number of classes (infinite if it used all classes)."""
        return not self.recipe.quick, self.recipe.protocol.classes or math.inf

    def problem(self, with_tasks: bool) -> list[object]:
        """Everything that the validation score depends on, except the number of classes and the budget."""
        protocol = dict(vars(self.recipe.protocol.shared_by_repeats()))
        protocol["classes"] = None
        if not with_tasks:
            protocol["tasks"] = None
        return [self.recipe.data.fingerprint, protocol, self.objective, self.recipe.folds]

    @property
    def leak_free(self) -> tuple[bool, bool]:
        """Whether the score avoids each leak: duplicate images across the split, and an offset from future classes."""
        return self.recipe.data.repeats, self.recipe.offset_rule != "auto"


def reason_to_supersede(new: Rank, old: Rank) -> str | None:
    """Says why `new` takes the alias. Returns None if `new` is no better, or if the two cannot be compared."""
    new_method = new.recipe.method
    old_method = old.recipe.method
    if new_method.revision != old_method.revision:
        return "which ran the corrected method" if new_method.revision > old_method.revision else None
    if new_method.code != old_method.code:
        return "which ran the current code" if new.used > old.used else None
    new_is_full, new_classes = new.size
    old_is_full, old_classes = old.size
    same_classes = new_classes == old_classes
    if new.problem(with_tasks=same_classes) != old.problem(with_tasks=same_classes):
        return None
    if new.size != old.size:
        fuller = new.trials >= old.trials and new_is_full >= old_is_full and new_classes >= old_classes
        return "a fuller search" if fuller else None
    if new.leak_free != old.leak_free:
        return "whose score rests on no leak" if new.leak_free > old.leak_free else None
    if new.confirmed != old.confirmed:
        return "which is confirmed" if new.confirmed else None
    return "which scored higher on the same terms" if new.validation > old.validation else None
