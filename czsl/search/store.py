"""Where MLflow keeps its records: SQLite in `--out`, unless MLFLOW_TRACKING_URI names another place."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from czsl.files import replacing, write_text

# Every column in which MLflow records an artifact's absolute address.
_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def without_secrets(text: str) -> str:
    """`text` without the password that the tracking URI may hold."""
    password = urlsplit(server_uri() or "").password
    return text.replace(password, "***") if password else text


def artifact_root(out: Path) -> str | None:
    """None where a server decides."""
    served = (server_uri() or "").startswith(("http", "databricks"))
    return None if served else (out.resolve() / "artifacts").as_uri()


def tracking_uri(out: Path) -> str:
    """Of a store that is ready for use."""
    if uri := server_uri():
        return uri
    database = out.resolve() / "mlflow.db"
    with FileLock(database.with_name(".mlflow.lock")):  # two processes that create one database wreck its migrations
        if not database.exists():
            with replacing(database) as temporary:
                _create(temporary, out)
        _follow_move(database, out)
    return _sqlite_uri(database)


def experiments(uri: str) -> dict[str, str]:
    """Each dataset's experiment id."""
    from mlflow import MlflowClient

    return {each.name: each.experiment_id for each in MlflowClient(uri).search_experiments() if each.name != "Default"}


def _sqlite_uri(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path)).render_as_string()


def _create(path: Path, out: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(_sqlite_uri(path), (out.resolve() / "artifacts").as_uri()).engine.dispose()


def _follow_move(database: Path, out: Path) -> None:
    """Without this, a moved folder's artifacts would be listed as empty."""
    note, here = out / "artifacts" / ".location", (out.resolve() / "artifacts").as_uri()
    before = note.read_text(encoding="utf-8") if note.exists() else None
    if before == here:
        return
    if before:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, columns in _LOCATIONS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": f"{before}/", "new": f"{here}/"},
                    )
    write_text(note, here)
