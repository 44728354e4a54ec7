"""A running trial's curves so far, for whoever watches. Nothing relies on them, so they are not flushed to the disk."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from czsl.protocol.metrics import curves
from czsl.training.result import Result


def write_live(study: Path, trial: int, result: Result, solving: bool) -> None:
    """Writes a running trial's curves.

    An offset that is being solved for moves with every task, so such curves are taken without it, and named so.
    """
    found = result.curves
    if solving:
        found = {f"{name}_uncalibrated": values for name, values in curves(result.scored[0], 0).items()}
    with suppress(OSError):
        (study / "live").mkdir(exist_ok=True)
        _path(study, trial).write_text(json.dumps({"curves": found, "logs": result.logs}))


def read_live(study: Path, trial: int) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # there is none, or it is being written
        return json.loads(_path(study, trial).read_text())
    return {"curves": {}, "logs": {}}


def remove_live(study: Path, trial: int) -> None:
    _path(study, trial).unlink(missing_ok=True)


def _path(study: Path, trial: int) -> Path:
    return study / "live" / f"{trial}.json"
