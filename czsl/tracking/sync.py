"""Keeps MLflow up to date from a child process, which copies from the stored files.

So a slow or absent server never holds up a run, and MLflow's settings, loggers and random draws are not the caller's.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from czsl.errors import CzslError, InputError
from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy
from czsl.tracking import database

log = logging.getLogger(__name__)

LOG = "mlflow.log"
RESTARTS = 3
# How long the end of a command waits: for the next sign of progress, and for a server in all.
SERVER_SILENCE, LOCAL_SILENCE, SERVER_WAIT = 10, 120, 60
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
        self._asked: dict[str, None] = {}  # for a process that takes over from a dead one
        self._restarts = 0
        self.reply: tuple[str, str] | None = None  # to a request that has one
        self.patient = False  # whether it waits however long MLflow takes

    def __enter__(self) -> "MlflowSync":
        self._start()
        return self

    def _start(self) -> None:
        named = {"MLFLOW_EXPERIMENT_NAME": str(self._experiment)} if self._experiment else {}
        paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
        with (self._out / LOG).open("a") as tracebacks:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "czsl.tracking.sync_process", str(self._out.resolve())],
                env={**_PATIENCE, **os.environ, **QUIET, **named, "PYTHONPATH": paths},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=tracebacks,
                text=True,
                start_new_session=True,  # after Ctrl-C it still has that to record
            )
        self._heard_at: float | None = None  # until it has loaded MLflow
        self._listener = threading.Thread(target=self._listen, args=[self._process], daemon=True)
        self._listener.start()
        for line in self._asked:
            self._send(line)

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
            self.ask("finish", str(folder.resolve()), status if searching else None)

    def changed(self, folder: Path) -> None:
        self.ask("update", str(folder.resolve()))

    def catch_up(self) -> None:
        """Copies all that the folder holds and MLflow lacks."""
        self.ask("catch_up")

    def copy_experiment(self, folder: Path) -> None:
        self.ask("copy_experiment", str(folder.resolve()))

    def forget(self, record: StoredStudy | Experiment) -> None:
        if isinstance(record, StoredStudy):
            self.ask("forget_study", record.token, record.spec.family)
        else:
            self.ask("forget_experiment", record.folder.name)

    def __exit__(self, *exception: object) -> None:
        """Waits until MLflow has everything, or has fallen silent."""
        assert self._process
        try:
            while (answers := self._await()) and self._restart_if_dead():
                pass
        finally:  # Ctrl-C skips the wait
            self._process.kill()
            self._listener.join()
        if not answers:
            log.warning("MLflow is behind, since it is too slow to answer. `czsl ui` or the same command catches up.")
        elif self._process.returncode:
            log.warning("MLflow is behind, since its process failed: see %s. `czsl ui` catches up.", self._out / LOG)

    def _await(self) -> bool:
        """Returns whether the process ended by itself."""
        assert self._process
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        began, served, said = time.monotonic(), bool(database.server_uri()), False
        while self._listener.is_alive():
            self._listener.join(0.1)
            waited, silent = (time.monotonic() - moment for moment in (began, max(began, self._heard_at or 0)))
            if self.patient:
                continue
            if waited > 3 and not said:
                said = True
                log.info("Waiting for MLflow to take the records. All results are saved, and Ctrl-C skips this.")
            if silent > (SERVER_SILENCE if served and self._heard_at else LOCAL_SILENCE):
                return False
            if served and waited > SERVER_WAIT and '["catch_up"]' not in self._asked:
                return False
        self._process.wait()
        return True

    def _restart_if_dead(self) -> bool:
        assert self._process
        if not self._process.poll() or self._restarts == RESTARTS:
            return False
        self._restarts += 1
        log.warning("The process that writes to MLflow died, so it is restarted. See %s.", self._out / LOG)
        self._start()
        return True

    def _listen(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        with process.stdout as lines:
            for kind, content in (json.loads(line) for line in lines if line.startswith('["')):
                self._heard_at = time.monotonic()
                if kind == "experiments":
                    self.experiments = content
                elif kind in ("reply", "failure"):
                    self.reply = kind, content
                elif kind != "progress":
                    log.log(logging.INFO if kind == "info" else logging.WARNING, "%s", content)

    def ask(self, *request: Any) -> None:
        if self._process:
            self._asked.pop(line := json.dumps(request), None)
            self._asked[line] = None
            if not self._restart_if_dead():
                self._send(line)

    def _send(self, line: str) -> None:
        assert self._process
        with suppress(BrokenPipeError):
            print(line, file=self._process.stdin, flush=True)


def ask_mlflow(out: Path, *request: str) -> str:
    """Waits for the reply to one request, which may mean uploading a model."""
    out.mkdir(parents=True, exist_ok=True)
    with MlflowSync(out) as mlflow:
        mlflow.patient = True
        mlflow.ask(*request)
    if not mlflow.reply:
        raise CzslError(f"MLflow did not answer. See {out / LOG}.")
    if mlflow.reply[0] == "failure":
        raise InputError(mlflow.reply[1])
    return mlflow.reply[1]
