"""The records of `czsl train`: which runs a user asked for by themselves, with each class's accuracy."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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

    @classmethod
    def write(cls, out: Path, result: Result, asked: Params, runs: Sequence[str], classes: Sequence[str]) -> "Trained":
        recipe = result.recipe
        name = (
            safe_name(f"{recipe.data.dataset}-{recipe.method.label}-{result.stage}") + f"-{digest(result.config)[:8]}"
        )
        record = {"on": result.stage, "asked": asked, "runs": runs, "classes": classes, "accuracy": result.accuracy()}
        write_json(path := out / "train" / f"{name}.json", {**result.summary(), **record, "logs": result.logs})
        return cls(path, result, asked, runs)


def trained_runs(out: Path) -> Iterator[Trained]:
    for path in sorted(out.glob("train/[!.]*.json")):
        try:
            stored = read_json(path)
            yield Trained(path, Result.from_summary(stored, stored["on"]), stored["asked"], stored.get("runs", []))
        except (InputError, KeyError) as error:
            log.warning("The run in %s is left out: %s", path, error)
