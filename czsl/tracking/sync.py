"""Keeps MLflow up to date from a child process, which copies from the stored files.

With a child process, a slow or absent server never holds up a run, and MLflow does not touch the caller's settings,
loggers or random number generators. `MlflowSync` writes each request to the child's standard input as a line of JSON,
such as `["update", FOLDER]`. A thread reads the child's answers from its standard output. If the child dies, a new
child is started and is sent all the requests again. The child's code is in `sync_process.py`.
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
# How many seconds the end of a command waits for MLflow.
SERVER_SILENCE = 10  # for the next sign of progress from a server
LOCAL_SILENCE = 120  # for the next sign of progress from a database in the folder, or while MLflow is loading
SERVER_WAIT = 60  # for a server in total
# With these settings MLflow sends nothing to its makers, and prints nothing of its own.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# With its default settings, MLflow would wait for minutes for a server that does not answer.
_HTTP_LIMITS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}


class MlflowSync(AbstractContextManager):
    """Sends requests to the MLflow process. A `with` block starts that process, and earlier requests are ignored."""

    def __init__(self, out: Path, experiment: str | None = None) -> None:
        self._out = out
        self._experiment = experiment
        self._process: subprocess.Popen[str] | None = None
        self.experiments: dict[str, str] = {}  # each MLflow experiment's id by name, once the process has ended
        self._asked: dict[str, None] = {}  # the requests so far, in order, to send again if the process dies
        self._restarts = 0
        self.reply: tuple[str, str] | None = None  # the kind ("reply" or "failure") and the text of the last reply
        self.patient = False  # whether to wait however long MLflow takes

    def __enter__(self) -> "MlflowSync":
        self._start()
        return self

    def _start(self) -> None:
        environment = {**_HTTP_LIMITS, **os.environ, **QUIET}
        if self._experiment:
            environment["MLFLOW_EXPERIMENT_NAME"] = str(self._experiment)
        import_paths = [str(Path(__file__).parents[2])]
        if inherited_paths := os.environ.get("PYTHONPATH"):
            import_paths.append(inherited_paths)
        environment["PYTHONPATH"] = os.pathsep.join(import_paths)
        with (self._out / LOG).open("a") as tracebacks:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "czsl.tracking.sync_process", str(self._out.resolve())],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=tracebacks,
                text=True,
                start_new_session=True,  # Ctrl-C must not end the process, which has to record the interruption
            )
        self._heard_at: float | None = None  # when the process last answered; None until it has loaded MLflow
        self._listener = threading.Thread(target=self._listen, args=[self._process], daemon=True)
        self._listener.start()
        for line in self._asked:
            self._send(line)

    @contextmanager
    def following(self, folder: Path, searching: bool) -> Iterator["MlflowSync"]:
        """Keeps a study in sync while it is worked on.

        A confirmation that ends normally finishes the study, even if the search was interrupted. A confirmation that
        fails or is interrupted leaves the search's status as it is.
        """
        status = "FAILED"
        self.changed(folder)
        try:
            yield self
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            sets_status = searching or status == "FINISHED"
            self.ask("finish", str(folder.resolve()), status if sets_status else None)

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
            ended_by_itself = self._wait_for_process()
            while ended_by_itself and self._restart_if_dead():
                ended_by_itself = self._wait_for_process()
        finally:  # Ctrl-C skips the wait
            self._process.kill()
            self._listener.join()
        if not ended_by_itself:
            log.warning("MLflow is behind, since it is too slow to answer. `czsl ui` or the same command catches up.")
        elif self._process.returncode:
            log.warning("MLflow is behind, since its process failed: see %s. `czsl ui` catches up.", self._out / LOG)

    def _wait_for_process(self) -> bool:
        """Tells the process that no more requests come, and waits. Returns whether the process ended by itself."""
        assert self._process
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        began = time.monotonic()
        uses_server = bool(database.server_uri())
        announced = False
        while self._listener.is_alive():
            self._listener.join(0.1)
            if self.patient:
                continue
            last_sign_of_progress = max(began, self._heard_at or 0)
            now = time.monotonic()
            waited = now - began
            silence = now - last_sign_of_progress
            if waited > 3 and not announced:
                announced = True
                log.info("Waiting for MLflow to take the records. All results are saved, and Ctrl-C skips this.")
            allowed_silence = SERVER_SILENCE if uses_server and self._heard_at else LOCAL_SILENCE
            if silence > allowed_silence:
                return False
            catching_up = '["catch_up"]' in self._asked
            if uses_server and waited > SERVER_WAIT and not catching_up:
                return False
        self._process.wait()
        return True

    def _restart_if_dead(self) -> bool:
        assert self._process
        exit_code = self._process.poll()  # None while the process runs, and 0 after a normal end
        if not exit_code or self._restarts == RESTARTS:
            return False
        self._restarts += 1
        log.warning("The process that writes to MLflow died, so it is restarted. See %s.", self._out / LOG)
        self._start()
        return True

    def _listen(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                if not line.startswith('["'):
                    continue  # something else printed this line
                kind, content = json.loads(line)
                self._heard_at = time.monotonic()
                if kind == "experiments":
                    self.experiments = content
                elif kind in ("reply", "failure"):
                    self.reply = kind, content
                elif kind != "progress":
                    level = logging.INFO if kind == "info" else logging.WARNING
                    log.log(level, "%s", content)

    def ask(self, *request: Any) -> None:
        """Sends a request: the name of a method of `sync_process.Writer`, and then the method's arguments."""
        if not self._process:
            return
        line = json.dumps(request)
        self._asked.pop(line, None)  # a repeated request moves to the end
        self._asked[line] = None
        restarted = self._restart_if_dead()  # a restart sends all the requests, this one included
        if not restarted:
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
    kind, text = mlflow.reply
    if kind == "failure":
        raise InputError(text)
    return text
