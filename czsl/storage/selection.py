"""Finding stored studies by the flags that made them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl.errors import InputError, canonical
from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy, stored_studies
from czsl.training.recipe import RUN_FIELDS, Recipe, class_order_of


@dataclass(frozen=True)
class Filter:
    """Chooses studies by their options. Only those that were given narrow the choice."""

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
        known: dict[str, list[Any]] = {"study": [experiment.id, experiment.name, experiment.folder.name]}
        known["objective"] = [experiment.objective]
        whole = not self.fixed and self.wanted.keys() <= known.keys()
        cells = [
            cell
            for cell in experiment.cells
            if any(self._matches(each.recipe, each.recipe.params, known) for each in cell.repeats)
        ]
        if not self or (whole and cells) or len(cells) == len(experiment.cells):
            return experiment
        note = "This shows a part of the experiment. Its intervals allow for the differences that are left out, too."
        return replace(experiment, cells=cells, overall=(), notes=[*experiment.notes, note]) if cells else None

    def _matches(self, recipe: Recipe, fixed: Mapping[str, Any], known: Mapping[str, list[Any]]) -> bool:
        facts = {
            **asdict(recipe.data),
            **vars(recipe.protocol),
            **{name: getattr(recipe, name) for name in RUN_FIELDS},
        }
        known = {**{name: [value] for name, value in facts.items()}, **known}
        known["method"] = [recipe.method.name, recipe.method.name.rpartition(":")[2]]
        fixed = {canonical(name): value for name, value in fixed.items()}
        return all(
            any(_same(given, value) for value in known.get(name, ()) for given in self._spellings(name))
            for name in self.wanted
        ) and all(_same(given, fixed.get(canonical(name))) for name, given in self.fixed.items())

    def _spellings(self, name: str) -> list[Any]:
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
        return [Path(str(value)).stem if name == "space" else value for value in values]


def matching_studies(out: Path, chosen: Filter, finished: bool = True) -> list[StoredStudy]:
    """Returns the studies that match. With `finished`, only those that have a best configuration."""
    studies = stored_studies(out)
    matching = [study for study in studies if chosen.matches(study) and (not finished or study.leaders())]
    if matching:
        return matching
    if not (studies := [study for study in studies if not finished or study.leaders()]):
        lacking = "finished trial" if finished else "study"
        raise InputError(f"{out} holds no {lacking}. Run `czsl search` first, or point --out at its results.")
    raise InputError(f"No study in {out} matches those flags. It holds:\n{_listing(studies)}")


def without_outranked(studies: Sequence[StoredStudy]) -> list[StoredStudy]:
    """Leaves out a study that another on the same terms plainly outranks. Among those left, the user must choose."""
    peers: dict[object, list[StoredStudy]] = {}
    for study in studies:
        peers.setdefault((study.spec.family, study.spec.comparability_key, str(study.spec.method.version)), []).append(
            study
        )
    kept = {study for group in peers.values() for study in group if not any(_outranks(rival, study) for rival in group)}
    return [study for study in studies if study in kept]


def _outranks(one: StoredStudy, other: StoredStudy) -> bool:
    """Whether `one` is preferred: a full search to a quick one or to a comparison's repeat, unless it has fewer trials.

    Of the repeats of one search, the one with the best validation score stands for all.
    """
    if one.repeat and other.repeat and not one.spec.differences(other.spec.as_repeat(one.spec.default)):
        scores = [(max(map(each.score, each.leaders()), default=0), each.id) for each in (one, other)]
        return scores[0] > scores[1]
    ranks = [(not each.spec.quick, not each.repeat) for each in (one, other)]
    return ranks[0] > ranks[1] and not one.repeat > other.repeat and one.budget_spent() >= other.budget_spent()


def only_study(studies: Sequence[StoredStudy]) -> StoredStudy:
    if len(studies) > 1:
        raise InputError(f"{len(studies)} studies match. Choose one with more flags, or with:\n{_listing(studies)}")
    return studies[0]


def _listing(studies: Sequence[StoredStudy]) -> str:
    return "\n".join(
        f"  --study {study.name or study.id}  {study.spec.describe()}{_outcome(study)}" for study in studies
    )


def _outcome(study: StoredStudy) -> str:
    best = study.best()
    return f"; validation {study.spec.objective} {best.value:.1f} ({', '.join(best.marks)})" if best else ""


def _same(given: object, stored: object) -> bool:
    if type(stored) in (int, float):
        try:
            return float(str(given)) == stored
        except ValueError:
            return False
    return stored is not None and canonical(given) == canonical(stored)
