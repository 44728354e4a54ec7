"""Finding stored studies by the flags that made them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from czsl.errors import InputError, canonical
from czsl.search.plan import Plan
from czsl.search.study import Study, study_folders


@dataclass(frozen=True)
class Filter:
    """Only what was typed narrows the choice."""

    wanted: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, str] = field(default_factory=dict)

    def matches(self, plan: Plan) -> bool:
        fixed = {canonical(name): value for name, value in plan.fixed.items()}
        known = {name: [value] for name, value in (asdict(plan.source) | asdict(plan.protocol)).items()}
        known |= {name: [getattr(plan, name)] for name in ("method", "seed", "quick", "objective", "pareto")}
        known["space"] = [plan.space_name, plan.space_name.removeprefix(f"{plan.method}-")]
        known["study"] = [plan.id, plan.name]
        return all(
            any(_same(typed, value) for value in known[name] for typed in self._spellings(name)) for name in self.wanted
        ) and all(_same(typed, fixed.get(canonical(name))) for name, typed in self.fixed.items())

    def _spellings(self, name: str) -> list[Any]:
        typed = self.wanted[name]
        values = list(typed) if isinstance(typed, tuple) else [typed]
        if name == "dataset":
            return [Path(value).absolute().name for value in values]
        return [Path(typed).stem if name == "space" else value for value in values]


def finished_studies(out: Path) -> list[Study]:
    """Those that have a best configuration."""
    return [study for study in map(Study, study_folders(out)) if study.leaders()]


def matching_studies(out: Path, chosen: Filter) -> list[Study]:
    studies = finished_studies(out)
    if not studies:
        raise InputError(f"{out} holds no finished trial. Run `czsl search` first, or point --out at its results.")
    if matching := [study for study in studies if chosen.matches(study.plan)]:
        return matching
    raise InputError(f"No study in {out} matches those flags. It holds:\n{_listing(studies)}")


def without_outranked_quick(studies: list[Study]) -> list[Study]:
    """A quick search never takes a full one's place."""
    full = {study.plan.family for study in studies if not study.plan.quick}
    return [study for study in studies if not (study.plan.quick and study.plan.family in full)]


def only_study(studies: list[Study]) -> Study:
    if len(studies) > 1:
        raise InputError(f"{len(studies)} studies match. Choose one with more flags, or with:\n{_listing(studies)}")
    return studies[0]


def _listing(studies: list[Study]) -> str:
    return "\n".join(f"  --study {study.plan.id}  {study.plan.describe()}{_outcome(study)}" for study in studies)


def _outcome(study: Study) -> str:
    best = study.best()
    return f"; validation {study.plan.objective} {best.value:.1f} ({', '.join(best.marks)})" if best else ""


def _same(typed: object, stored: object) -> bool:
    if type(stored) in (int, float):
        try:
            return float(str(typed)) == stored
        except ValueError:
            return False
    return canonical(typed) == canonical(stored)
