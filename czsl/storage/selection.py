"""Finding stored studies by the flags that made them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl.errors import InputError, canonical
from czsl.storage.experiment import Experiment
from czsl.storage.ranking import best_of
from czsl.storage.study import StoredStudy, stored_studies
from czsl.training.recipe import RUN_FIELDS, Recipe, class_order_of


@dataclass(frozen=True)
class Filter:
    """Chooses studies by their options. An option that was not given does not narrow the choice."""

    wanted: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.wanted or self.fixed)

    def matches(self, study: StoredStudy) -> bool:
        spec = study.spec
        known: dict[str, list[Any]] = {
            "objective": [spec.objective],
            "pareto": [spec.pareto],
            "space": [spec.space_name, spec.space_name.removeprefix(f"{spec.method.name}-")],
            "study": [study.id, study.folder.name, study.name],
        }
        return self._matches(spec.default, spec.fixed, known)

    def matches_run(self, recipe: Recipe) -> bool:
        return self._matches(recipe, recipe.params, {})

    def narrowed(self, experiment: Experiment) -> Experiment | None:
        """Returns an experiment with only the cells that match, or None if there are none."""
        known: dict[str, list[Any]] = {
            "study": [experiment.id, experiment.name, experiment.folder.name],
            "objective": [experiment.objective],
        }
        asks_for_whole_experiment = not self.fixed and self.wanted.keys() <= known.keys()
        cells = [
            cell
            for cell in experiment.cells
            if any(self._matches(repeat.recipe, repeat.recipe.params, known) for repeat in cell.repeats)
        ]
        if not self or (asks_for_whole_experiment and cells) or len(cells) == len(experiment.cells):
            return experiment
        if not cells:
            return None
        note = "This shows a part of the experiment. Its intervals allow for the differences that are left out, too."
        return replace(experiment, cells=cells, overall=(), notes=[*experiment.notes, note])

    def _matches(self, recipe: Recipe, fixed: Mapping[str, Any], known: Mapping[str, list[Any]]) -> bool:
        """Whether a recipe with the hyperparameters `fixed` passes the filter.

        `known` has the options that the recipe does not hold, each with all the values that count as a match.
        """
        facts = {
            **asdict(recipe.data),
            **vars(recipe.protocol),
            **{name: getattr(recipe, name) for name in RUN_FIELDS},
        }
        accepted = {name: [value] for name, value in facts.items()}
        accepted.update(known)
        accepted["method"] = [recipe.method.name, recipe.method.name.rpartition(":")[2]]
        fixed = {canonical(name): value for name, value in fixed.items()}
        for name in self.wanted:
            values = accepted.get(name, ())
            if not any(_same(given, value) for value in values for given in self._wanted_values(name)):
                return False
        return all(_same(given, fixed.get(canonical(name))) for name, given in self.fixed.items())

    def _wanted_values(self, name: str) -> list[Any]:
        """Returns the values that the user gave for an option, in the form in which a study stores them."""
        given = self.wanted[name]
        if name == "class_order":
            return [tuple(class_order_of(given))]
        if name == "tasks":
            return [tuple(given) if isinstance(given, list) else given]
        values = list(given) if isinstance(given, tuple | list) else [given]
        if name == "dataset":
            return [Path(value).absolute().name for value in values]
        if name == "method":
            return [Path(value).name.replace(".py:", ":") for value in values]
        if name == "space":
            return [Path(str(value)).stem for value in values]
        return values


def matching_studies(out: Path, chosen: Filter, finished: bool = True) -> list[StoredStudy]:
    """Returns the studies that match. With `finished`, only those that have a best configuration."""
    studies = stored_studies(out)
    matching = [study for study in studies if chosen.matches(study) and (not finished or study.leaders())]
    if matching:
        return matching
    if finished:
        studies = [study for study in studies if study.leaders()]
    if not studies:
        lacking = "finished trial" if finished else "study"
        raise InputError(f"{out} holds no {lacking}. Run `czsl search` first, or point `--out` at its results.")
    raise InputError(f"No study in {out} matches those flags. It holds:\n{_listing(studies)}")


def best_studies(studies: Sequence[StoredStudy], memory_budget: float = math.inf) -> list[StoredStudy]:
    """Returns the best study of each dataset and method. Every study must have a best configuration."""
    families: dict[str, list[StoredStudy]] = {}
    for study in studies:
        families.setdefault(study.spec.family, []).append(study)
    return [_best(family, memory_budget) for family in families.values()]


def main_studies(studies: Sequence[StoredStudy]) -> list[StoredStudy]:
    """Returns the studies that a user may mean to work on, for example with `czsl confirm`.

    Of the studies with the same data, protocol, objective and code, these are the best study and the user's own
    searches. A quick search is left out if the best study is a full search of the user's own.
    """
    peers: dict[object, list[StoredStudy]] = {}
    for study in studies:
        terms = (study.spec.family, study.spec.comparability_key, str(study.spec.method.version))
        peers.setdefault(terms, []).append(study)
    kept = set()
    for group in peers.values():
        best = _best(group)
        own_searches = [study for study in group if not study.repeat]
        if not best.repeat and not best.spec.quick:
            own_searches = [study for study in own_searches if not study.spec.quick]
        kept.update([best, *own_searches])
    return [study for study in studies if study in kept]


def _best(studies: Sequence[StoredStudy], memory_budget: float = math.inf) -> StoredStudy:
    """Chooses among the studies that have a configuration within the memory budget, or among all if none has one."""
    ranks = {study: study.rank(memory_budget) for study in studies if study.best(memory_budget)}
    return best_of(ranks or {study: study.rank() for study in studies})


def only_study(studies: Sequence[StoredStudy]) -> StoredStudy:
    if len(studies) > 1:
        raise InputError(f"{len(studies)} studies match. Choose one with more flags, or with:\n{_listing(studies)}")
    return studies[0]


def _listing(studies: Sequence[StoredStudy]) -> str:
    lines = [f"  `--study {study.name or study.id}`  {study.spec.describe()}{_outcome(study)}" for study in studies]
    return "\n".join(lines)


def _outcome(study: StoredStudy) -> str:
    best = study.best()
    if not best:
        return ""
    marks = ", ".join(best.shown_marks)
    return f"; validation {study.spec.objective} {best.value:.1f} ({marks})"


def _same(given: object, stored: object) -> bool:
    if type(stored) in (int, float):
        try:
            return float(str(given)) == stored
        except ValueError:
            return False
    return stored is not None and canonical(given) == canonical(stored)
