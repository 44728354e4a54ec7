"""MLflow's UI on a results folder, for whoever has its token."""

import logging
import os
import secrets
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from czsl.errors import InputError
from czsl.tracking import database
from czsl.tracking.sync import QUIET, MlflowSync

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "CZSL_UI_TOKEN"


@dataclass(frozen=True)
class Ui:
    """MLflow's UI on a results folder. Call `prepare`, and then `serve`."""

    out: Path
    port: int
    token: str = field(default_factory=lambda: secrets.token_hex(24))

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
        with MlflowSync(self.out) as mlflow:
            mlflow.catch_up()
        link = self.home + "#/experiments/{}/runs?workflowType=machine_learning"  # its default is for language models
        return {name: link.format(number) for name, number in mlflow.experiments.items()}

    def serve(self) -> NoReturn:
        """Replaces this process with MLflow's server.

        It has one worker, where MLflow's defaults would start 16 processes.
        """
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
        os.execve(sys.executable, [sys.executable, "-m", "mlflow", *arguments], os.environ | QUIET | settings)
