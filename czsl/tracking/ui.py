"""MLflow's UI on a results folder, for whoever has its token."""

import atexit
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import NoReturn

from czsl.errors import CzslError, InputError
from czsl.tracking import database
from czsl.tracking.sync import LOG, QUIET, MlflowSync

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "CZSL_UI_TOKEN"


@dataclass
class Ui:
    """MLflow's UI on a results folder. `start` runs it in the background, as a notebook needs, until `stop`."""

    out: Path
    port: int
    token: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)
    links: dict[str, str] = field(default_factory=dict, repr=False)  # to each dataset's runs
    _process: "subprocess.Popen[bytes] | None" = field(default=None, repr=False)

    @property
    def home(self) -> str:
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    @property
    def server(self) -> str | None:
        """The server that MLFLOW_TRACKING_URI names, if any. It has a UI of its own."""
        uri = database.server_uri() or ""
        return database.without_secrets(uri) if uri.startswith("http") else None

    def prepare(self) -> dict[str, str]:
        """Brings MLflow up to date, and returns a link to each dataset's runs."""
        self._check()
        return self._catch_up()

    def _check(self) -> None:
        database.check_uri()
        stored = any(any(self.out.glob(pattern)) for pattern in ("mlflow.db", "studies/*", "train/*", "experiments/*"))
        if not stored and not database.server_uri():
            log.warning(
                "%s holds no results yet, so the UI opens empty. A search there shows once it starts.", self.out
            )
        try:
            if not self.server:
                socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            raise InputError(f"Port {self.port} is taken. Choose another with --port.") from error
        self.out.mkdir(parents=True, exist_ok=True)

    def _open_database(self) -> None:
        """Creates or migrates the database, which the server needs. Copying the results can wait."""
        self._check()
        if self.server:
            self._catch_up()
            raise InputError(f"MLFLOW_TRACKING_URI names a server, which has the UI: {self.server}")
        with MlflowSync(self.out) as mlflow:
            mlflow.ask("open_only")

    def _catch_up(self) -> dict[str, str]:
        with MlflowSync(self.out) as mlflow:
            mlflow.patient = not database.server_uri()
            mlflow.catch_up()
        link = self.home + "#/experiments/{}/runs?workflowType=machine_learning"  # its default is for language models
        self.links = {name: link.format(number) for name, number in mlflow.experiments.items()}
        return self.links

    def start(self) -> "Ui":
        """Returns once it answers at `home`. It ends with this process at the latest."""
        if self._process:
            return self
        self._open_database()
        command, environment = self._command()
        with (self.out / LOG).open("ab") as said:
            # In a session of its own, so that interrupting a cell does not end it.
            self._process = subprocess.Popen(command, env=environment, stdout=said, stderr=said, start_new_session=True)
        atexit.register(self.stop)
        self._catch_up()
        while not self._answers():
            if self._process.poll() is not None:
                self.stop()
                raise CzslError(f"The MLflow UI did not start. See {self.out / LOG}.")
            time.sleep(0.2)
        return self

    def _answers(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def stop(self) -> None:
        """Ends what `start` began."""
        if process := self._process:
            self._process = None
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()

    def _repr_html_(self) -> str:
        links = {"The MLflow UI": self.home, **self.links}
        return " · ".join(
            f'<a href="{escape(link)}" target="_blank">{escape(name)}</a>' for name, link in links.items()
        )

    def serve(self, show: Callable[[str], None] = print) -> NoReturn:
        """Replaces this process with MLflow's server. `show` is given the links.

        The server starts at once. Meanwhile a child process copies the results that MLflow lacks.
        """
        self._open_database()
        show(f"The MLflow UI will be at {self.home} in a few seconds.")
        show(
            f"For MLflow's client: MLFLOW_TRACKING_URI=http://127.0.0.1:{self.port} MLFLOW_TRACKING_TOKEN={self.token}"
        )
        sys.stdout.flush()
        if os.fork() == 0:
            try:
                for name, link in self._catch_up().items():
                    show(f"  {name}: {link}")
                show("MLflow has all the results.")
                sys.stdout.flush()
            finally:
                os._exit(0)
        os.execve(sys.executable, *self._command())

    def _command(self) -> tuple[list[str], dict[str, str]]:
        """It has one worker, where MLflow's defaults would start 16 processes."""
        settings = {
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_BACKEND_STORE_URI": database.tracking_uri(self.out),  # it may hold a password, so it is no argument
            TOKEN_VARIABLE: self.token,
        }
        arguments = [
            "server",
            "--host",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--workers",
            "1",
            "--no-serve-artifacts",
        ]
        arguments += ["--default-artifact-root", str(database.artifact_root(self.out))]
        arguments += ["--app-name", "czsl"]  # guard.py
        arguments += ["--uvicorn-opts", "--log-level warning"]
        return [sys.executable, "-m", "mlflow", *arguments], os.environ | QUIET | settings
