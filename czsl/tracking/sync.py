"""Keeps MLflow up to date from a child process, which copies from the stored files.

So a slow or absent server never holds up a run, and MLflow's settings, loggers and random draws are not the caller's.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy

log = logging.getLogger(__name__)

LOG = "mlflow.log"
# Nothing reports home, and nothing prints but czsl.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}  # MLflow's own is minutes


class MlflowSync(AbstractContextManager):
    """Sends requests to the MLflow process. Entering it starts that process; until then, it ignores them."""

    def __init__(self, out: Path, experiment: str | None = None) -> None:
        self._out, self._experiment = out, experiment
        self._process: subprocess.Popen[str] | None = None
        self.experiments: dict[str, str] = {}  # each dataset's id, once it has ended

    def __enter__(self) -> "MlflowSync":
        named = {"MLFLOW_EXPERIMENT_NAME": str(self._experiment)} if self._experiment else {}
        paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
        self._log = (self._out / LOG).open("a")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "czsl.tracking.sync_process", str(self._out.resolve())],
            env={**_PATIENCE, **os.environ, **QUIET, **named, "PYTHONPATH": paths},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,  # after Ctrl-C it still has that to record
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        return self

    @contextmanager
    def following(self, folder: Path, searching: bool) -> Iterator["MlflowSync"]:
        """Keeps a study in sync while it is worked on. A confirmation alone leaves the search's status as it is."""
        status = "FAILED"
        self.changed(folder)
        try:
            yield self
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self._ask("finish", str(folder.resolve()), status if searching else None)

    def changed(self, folder: Path) -> None:
        self._ask("update", str(folder.resolve()))

    def catch_up(self) -> None:
        """Copies all that the folder holds and MLflow lacks."""
        self._ask("catch_up")

    def copy_experiment(self, folder: Path) -> None:
        self._ask("copy_experiment", str(folder.resolve()))

    def forget(self, record: StoredStudy | Experiment) -> None:
        if isinstance(record, StoredStudy):
            self._ask("forget_study", record.token, record.spec.family)
        else:
            self._ask("forget_experiment", record.folder.name)

    def __exit__(self, *exception: object) -> None:
        """Waits until MLflow has everything."""
        assert self._process
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()
        self._listener.join()
        self._log.close()
        if self._process.returncode:
            log.warning("MLflow is behind, since its process failed: see %s. `czsl ui` catches up.", self._log.name)

    def _listen(self) -> None:
        assert self._process
        assert self._process.stdout
        with self._process.stdout as lines:
            for kind, content in (json.loads(line) for line in lines if line.startswith('["')):
                if kind == "experiments":
                    self.experiments = content
                else:
                    log.log(logging.INFO if kind == "info" else logging.WARNING, "%s", content)

    def _ask(self, *request: Any) -> None:
        if self._process:
            with suppress(BrokenPipeError):
                print(json.dumps(request), file=self._process.stdin, flush=True)
