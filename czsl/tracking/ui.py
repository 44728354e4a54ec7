"""Runs MLflow's UI on a results folder. Only a user who has the UI's token can open it: see `guard.py`."""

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
    """MLflow's web interface (UI) for a results folder. Get this object from `Results.ui`.

    `start` runs the server in the background, as a notebook needs, until you call `stop`.

    Example:
        >>> ui = czsl.Results("runs").ui(port=5001)
        >>> ui.home.startswith("http://127.0.0.1:5001/")
        True
        >>> ui.start()  # doctest: +SKIP
        >>> ui.stop()  # doctest: +SKIP
    """

    out: Path  # the results folder
    port: int  # the port on which the server listens
    token: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)  # the secret that opens the UI
    links: dict[str, str] = field(default_factory=dict, repr=False)  # a link to each dataset's runs
    _process: "subprocess.Popen[bytes] | None" = field(default=None, repr=False)

    @property
    def home(self) -> str:
        """The link to the UI's first page. The link includes the token."""
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    @property
    def server(self) -> str | None:
        """The server that MLFLOW_TRACKING_URI names, if any. Such a server has a UI of its own."""
        uri = database.server_uri() or ""
        return database.without_secrets(uri) if uri.startswith("http") else None

    def prepare(self) -> dict[str, str]:
        """Brings MLflow up to date, and returns a link to each dataset's runs."""
        self._check()
        return self._catch_up()

    def _check(self) -> None:
        database.check_uri()
        patterns = ("mlflow.db", "studies/*", "train/*", "experiments/*")
        has_results = any(any(self.out.glob(pattern)) for pattern in patterns)
        if not has_results and not database.server_uri():
            log.warning(
                "%s holds no results yet, so the UI opens empty. A search appears as soon as it starts.", self.out
            )
        try:
            if not self.server:
                socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            raise InputError(f"Port {self.port} is taken. Choose another with `--port`.") from error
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
        # Without `workflowType`, MLflow would open its pages for language models.
        link = self.home + "#/experiments/{}/runs?workflowType=machine_learning"
        self.links = {name: link.format(experiment_id) for name, experiment_id in mlflow.experiments.items()}
        return self.links

    def start(self) -> "Ui":
        """Starts the UI, and returns once the UI answers at `home`. The UI stops when your program ends."""
        if self._process:
            return self
        self._open_database()
        command, environment = self._command()
        with (self.out / LOG).open("ab") as log_file:
            # The server gets a session of its own, so that interrupting a notebook's cell does not end the server.
            self._process = subprocess.Popen(
                command, env=environment, stdout=log_file, stderr=log_file, start_new_session=True
            )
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
        """Stops the UI that `start` started."""
        if process := self._process:
            self._process = None
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()

    def _repr_html_(self) -> str:
        links = {"The MLflow UI": self.home, **self.links}
        anchors = [f'<a href="{escape(link)}" target="_blank">{escape(name)}</a>' for name, link in links.items()]
        return " · ".join(anchors)

    def serve(self, show: Callable[[str], None] = print) -> NoReturn:
        """Replaces this process with MLflow's server, so the call never returns.

        The server starts at once. Meanwhile a child process copies the results that MLflow lacks.

        Args:
            show: the function that receives each line of text, such as the links.

        Example:
            >>> czsl.Results("runs").ui().serve()  # doctest: +SKIP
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
        command, environment = self._command()
        os.execve(sys.executable, command, environment)

    def _command(self) -> tuple[list[str], dict[str, str]]:
        """Returns the command that starts MLflow's server, and the command's environment.

        The server has one worker, where MLflow's defaults would start 16 processes.
        """
        settings = {
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            # The URI may hold a password, so it is not passed on the command line.
            "MLFLOW_BACKEND_STORE_URI": database.tracking_uri(self.out),
            TOKEN_VARIABLE: self.token,
        }
        with suppress(InputError):  # a registry that czsl cannot use holds none of these results
            database.check_registry()
            settings["MLFLOW_REGISTRY_STORE_URI"] = database.registry_uri(self.out)
        arguments = ["server", "--host", "127.0.0.1", "--port", str(self.port)]
        arguments += ["--workers", "1", "--no-serve-artifacts"]
        arguments += ["--default-artifact-root", str(database.artifact_root(self.out))]
        arguments += ["--app-name", "czsl"]  # the app in guard.py
        arguments += ["--uvicorn-opts", "--log-level warning"]
        return [sys.executable, "-m", "mlflow", *arguments], os.environ | QUIET | settings
