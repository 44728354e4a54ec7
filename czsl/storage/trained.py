"""The records of `czsl train`. Each record names a run that a user asked for directly, with each class's accuracy."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from czsl import upgrade
from czsl.errors import InputError
from czsl.files import read_json, safe_name, write_json
from czsl.hashing import digest
from czsl.storage.runs import Store
from czsl.storage.study import stored_studies
from czsl.training.recipe import Params
from czsl.training.result import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    path: Path
    result: Result
    asked: Params  # the hyperparameters as they were before the seen offset was solved for
    runs: Sequence[str]  # the digest of the stored run, and then the digest of the run that solved for the offset
    name: str | None = None  # the name that the user gave, which labels the run's row in a report
    provenance: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def write(
        cls,
        out: Path,
        result: Result,
        asked: Params,
        runs: Sequence[str],
        classes: Sequence[str],
        name: str | None,
        provenance: Mapping[str, str],
    ) -> "Trained":
        recipe = result.recipe
        label = safe_name(f"{recipe.data.dataset}-{recipe.method.label}-{result.stage}")
        path = out / "train" / f"{label}-{digest(result.config)[:8]}.json"
        record = {
            **result.summary(),
            "on": result.stage,
            "asked": asked,
            "runs": runs,
            "classes": classes,
            "accuracy": result.accuracy(),
            "logs": result.logs,
            "name": name,
            "provenance": provenance,
        }
        write_json(path, record)
        return cls(path, result, asked, runs, name, provenance)


def trained_runs(out: Path) -> Iterator[Trained]:
    for path in sorted(out.glob("train/[!.]*.json")):
        try:
            stored = upgrade.trained(read_json(path))
            yield Trained(
                path=path,
                result=Result.from_summary(stored, stored["on"]),
                asked=stored["asked"],
                runs=stored["runs"],
                name=stored["name"],
                provenance=stored["provenance"],
            )
        except (InputError, KeyError) as error:
            log.warning("The run in %s is left out: %s", path, error)


def all_runs(out: Path) -> Iterator[tuple[str, Result]]:
    """Yields the digest and the result of every run in a results folder. A run may come more than once.

    Format 1 stored a trial only in its journal, and a run of `czsl train` only in its record.
    """
    results = [trial.outcome for study in stored_studies(out) for trial in study.leaders()]
    results += [trained.result for trained in trained_runs(out) if not trained.runs]
    for result in results:
        yield result.recipe.digest(result.stage, result.device), result
    yield from Store(out).all()
