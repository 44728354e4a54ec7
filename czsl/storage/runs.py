"""The store of finished runs.

Each run is stored once, as `results/DIGEST.npz`, where the digest is a hash of the run's recipe, stage and device. So
a command that needs the same run again reads the file instead of training. The text that the run printed is stored
beside the run, as `results/DIGEST.txt`.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from czsl import upgrade
from czsl.errors import DamagedError, InputError
from czsl.files import FORMAT, check_format, quarantine, replacing
from czsl.hashing import digest
from czsl.libraries import library_versions, other_libraries
from czsl.methods.loader.versions import Versions
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.stream import Stage
from czsl.training.recipe import Recipe
from czsl.training.result import Result

log = logging.getLogger(__name__)


class Store:
    def __init__(self, out: Path, harmless_edit: bool = False) -> None:
        """With `harmless_edit`, the user declares that no change of the code or its libraries changes a score."""
        self.out = out
        self.harmless_edit = harmless_edit
        self.versions = Versions(out)
        # If this is set, a run that an earlier release stored without its predictions is trained again.
        self.needs_predictions = False

    def name_of(self, recipe: Recipe, stage: Stage, device: str) -> str:
        """Returns the digest under which the run is stored.

        If a run from another version of torch or NumPy has the usual digest, today's run gets a different digest.
        """
        usual_name = recipe.digest(stage, device)
        name_for_todays_libraries = digest([usual_name, library_versions()])
        if self.path(name_for_todays_libraries).exists():
            return name_for_todays_libraries
        if not self.harmless_edit:
            with suppress(InputError):  # no readable run has the usual name
                stored = read_run(self.path(usual_name), whole=False)
                if other_libraries(dict(stored.versions)):
                    return name_for_todays_libraries
        return usual_name

    def has_run_of(self, recipe: Recipe) -> bool:
        """Whether a run of the recipe is stored, at either stage and from either kind of device."""
        runs = [recipe.digest(stage, device) for stage in get_args(Stage) for device in ("cpu", "cuda")]
        return any(self.path(run).exists() or self.path(name_apart(run)).exists() for run in runs)

    def path(self, run: str) -> Path:
        return self.out / "results" / f"{run}.npz"

    def output_path(self, run: str) -> Path:
        return self.path(run).with_suffix(".txt")

    def save(self, run: str, result: Result) -> None:
        assert result.evaluation
        record = {"format": FORMAT, **result.summary(), "on": result.stage, "logs": result.logs}
        record["first_offset"] = result.first_offset
        with replacing(self.path(run)) as temporary:
            np.savez_compressed(temporary, summary=json.dumps(record), **result.evaluation.arrays())  # type: ignore[arg-type]

    def note_output(self, run: str, text: str) -> None:
        self.output_path(run).parent.mkdir(parents=True, exist_ok=True)
        with self.output_path(run).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)

    def output(self, run: str) -> str:
        path = self.output_path(run)
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def find(self, run: str, recipe: Recipe) -> Result | None:
        """Returns the run with the digest `run`, if a valid file is stored and fits the recipe."""
        path = self.path(run)
        if not path.exists():
            return None
        try:
            result = read_run(path)
        except DamagedError as error:
            log.warning("%s Its run is trained again.", error)
            path.replace(quarantine(path))
            return None
        if self.needs_predictions and result.evaluation and result.evaluation.best is None:
            return None
        if recipe.needs_rehearsal(result.stage) and result.first_offset is None:
            return None
        method = replace(recipe.method, files=result.recipe.method.files)
        return result.as_run_of(replace(recipe, method=method))

    def all(self) -> Iterator[tuple[str, Result]]:
        """Each run's digest and result, without each image's outcome."""
        found = set()
        paths = sorted(self.out.glob("results/[!.]*.npz"))
        paths += upgrade.runs_inside_studies(self.out)
        for path in paths:
            in_store = path.parent.name == "results"
            try:
                result = read_run(path, whole=not in_store)
            except DamagedError as error:
                log.warning("%s It is left out.", error)
                continue
            run = path.stem if in_store else result.recipe.digest(result.stage, result.device)
            if run not in found:
                found.add(run)
                yield run, result

    def remove(self, run: str) -> None:
        self.path(run).unlink(missing_ok=True)
        self.output_path(run).unlink(missing_ok=True)


def name_apart(run: str) -> str:
    """Returns the name under which `czsl train` stores a run of a user's method, which no replay has checked."""
    return digest([run, "apart"])


def read_run(path: Path, whole: bool = True) -> Result:
    """Reads a stored run. With `whole=False` it reads only the summary, and not each image's outcome.

    Raises DamagedError if the file is missing or damaged. Damage shows because the archive has a checksum per array.
    """
    try:
        with np.load(path) as arrays:
            record = json.loads(arrays["summary"].item())
            evaluation = Evaluation.from_arrays(dict(arrays)) if whole else None
    except FileNotFoundError as error:
        raise DamagedError(f"{path} is missing.") from error
    except Exception as error:  # a damaged archive can raise nearly anything
        raise DamagedError(f"{path} is damaged ({error}).") from error
    record = upgrade.run(record, path)
    check_format(record["format"], str(path))
    result = Result.from_summary(record, record["on"])
    result = replace(result, evaluation=evaluation, logs=record["logs"], first_offset=record["first_offset"])
    if not whole:
        return result
    return upgrade.result_of_run(record, result, lambda: result.at_offset(result.recipe.seen_offset, result.offset))
