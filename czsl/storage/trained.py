"""The records of `czsl train`: which runs a user asked for by themselves, with each class's accuracy."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from czsl.errors import InputError
from czsl.files import read_json, safe_name, write_json
from czsl.hashing import digest
from czsl.training.recipe import Params
from czsl.training.result import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    path: Path
    result: Result
    asked: Params  # before the seen offset was solved for
    runs: Sequence[str]  # its stored run, and then the one that solved for the offset
    name: str | None = None  # the user's, for its row of a report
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
        stem = (
            safe_name(f"{recipe.data.dataset}-{recipe.method.label}-{result.stage}") + f"-{digest(result.config)[:8]}"
        )
        record = {"on": result.stage, "asked": asked, "runs": runs, "classes": classes, "accuracy": result.accuracy()}
        write_json(
            path := out / "train" / f"{stem}.json",
            {**result.summary(), **record, "logs": result.logs, "name": name, "provenance": provenance},
        )
        return cls(path, result, asked, runs, name, provenance)


def trained_runs(out: Path) -> Iterator[Trained]:
    for path in sorted(out.glob("train/[!.]*.json")):
        try:
            stored = read_json(path)
            yield Trained(
                path,
                Result.from_summary(stored, stored["on"]),
                stored["asked"],
                stored.get("runs", []),
                stored.get("name"),
                stored.get("provenance", {}),
            )
        except (InputError, KeyError) as error:
            log.warning("The run in %s is left out: %s", path, error)
