import os
import socket
import sys
from pathlib import Path

import click

from czsl.cli import options, output
from czsl.errors import InputError


@click.command("ui")
@options.out
@click.option("--port", type=click.IntRange(1, 65_535), default=5000, help="Default: 5000.")
def command(out: Path, port: int) -> None:
    """Start the MLflow UI on the results, for this machine only. Ctrl-C ends it."""
    from czsl.search import store

    if (server := store.server_uri() or "").startswith("http"):
        output.say(f"MLFLOW_TRACKING_URI names a server, which has the UI: {store.without_secrets(server)}")
        return
    if not server and not (out / "mlflow.db").exists():
        raise InputError(f"{out} holds no MLflow records. Run `czsl search` first, or point --out at its results.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(f"Port {port} is taken. Choose another with --port.") from error
    uri, home = store.tracking_uri(out), f"http://127.0.0.1:{port}"
    output.say(f"The MLflow UI will be at {home} in a few seconds.")
    for name, number in store.experiments(uri).items():  # its front page opens on views for language models
        output.say(f"  {name}: {home}/#/experiments/{number}/runs?workflowType=machine_learning")
    # MLflow's defaults would start 16 processes. The address may hold a password, so it is not an argument.
    settings = {
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": uri,
    }
    arguments = ["server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    arguments += ["--default-artifact-root", str(store.artifact_root(out)), "--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *arguments], os.environ | settings)
