"""The curves of a running trial so far, for anyone who watches the search.

No result depends on these files, so they are not flushed to the disk.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from czsl.protocol.metrics import curves
from czsl.training.result import Result


def write_live(study: Path, trial: int, result: Result, solving: bool) -> None:
    """Writes a running trial's curves.

    `solving` says that the run is solving for its seen offset. The offset then moves with every task, so the curves
    are computed without an offset, and their names end in `_uncalibrated`.
    """
    live_curves = result.curves
    if solving:
        uncalibrated = curves(result.scored[0], 0)
        live_curves = {f"{name}_uncalibrated": values for name, values in uncalibrated.items()}
    with suppress(OSError):
        (study / "live").mkdir(exist_ok=True)
        text = json.dumps({"curves": live_curves, "logs": result.logs})
        _path(study, trial).write_text(text)


def read_live(study: Path, trial: int) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # the file does not exist, or it is being written
        return json.loads(_path(study, trial).read_text())
    return {"curves": {}, "logs": {}}


def remove_live(study: Path, trial: int) -> None:
    _path(study, trial).unlink(missing_ok=True)


def _path(study: Path, trial: int) -> Path:
    return study / "live" / f"{trial}.json"
