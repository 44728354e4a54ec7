"""Checks that the tracking server answers, and that it lets this user in.

A server's page /health needs no login, so that page proves too little. The check lists one experiment instead, with
the credentials and certificates that MLflow's own client would use. Like the sync, the check imports MLflow only in a
child process. That process runs this module, and prints the answer's status.
"""

import os
import subprocess
import sys
from pathlib import Path

from czsl.tracking import database
from czsl.tracking.sync import QUIET

TIMEOUT_SECONDS = 5
_CREDENTIALS = "MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"


def server_fault() -> str | None:
    """Says what is wrong with the server that MLFLOW_TRACKING_URI names. Returns None if it names no HTTP server."""
    if not (database.server_uri() or "").startswith("http"):
        return None
    import_paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    environment = {**os.environ, **QUIET, "PYTHONPATH": os.pathsep.join(filter(None, import_paths))}
    child = subprocess.run([sys.executable, "-P", "-m", __name__], env=environment, capture_output=True, text=True)
    if child.returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        cause = database.without_secrets(last_line)
        return f"The MLflow server does not answer. Start the server, or unset MLFLOW_TRACKING_URI. {cause}"
    return fault_of(int(child.stdout.split()[-1]))


def fault_of(status: int) -> str | None:
    if status == 200:
        return None
    if status == 401:
        return f"The MLflow server asks for a valid login (401). Set {_CREDENTIALS}."
    if status == 403:
        return (
            f"The MLflow server refuses access (403). Check {_CREDENTIALS}. If the login is right, ask the server's "
            "administrator to allow your account and this host name."
        )
    return f"The MLflow server answers with the error {status}. Check the server, and check MLFLOW_TRACKING_URI."


def status_of(uri: str) -> int:
    """Asks the server for one experiment, and returns the answer's HTTP status."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    answer = http_request(
        get_default_host_creds(uri),
        "/api/2.0/mlflow/experiments/search",
        "POST",
        json={"max_results": 1},
        max_retries=0,
        timeout=TIMEOUT_SECONDS,
        raise_on_status=False,
    )
    return answer.status_code


if __name__ == "__main__":
    print(status_of(os.environ["MLFLOW_TRACKING_URI"]))
