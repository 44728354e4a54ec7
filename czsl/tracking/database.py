"""Where MLflow keeps its records: SQLite in `--out`, unless MLFLOW_TRACKING_URI names another place."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path

from czsl.errors import InputError
from czsl.files import nearest_existing, quarantine, replacing, write_text
from czsl.locks import file_lock
from czsl.storage.provenance import secrets_in

log = logging.getLogger(__name__)

# Every column in which MLflow records an artifact's absolute address.
_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def separate_registry_uri() -> str | None:
    return os.environ.get("MLFLOW_REGISTRY_URI") or None


def check_registry(writing: bool = True) -> None:
    """Refuses a model registry that czsl cannot use. The address alone decides, so nothing is contacted."""
    variable = "MLFLOW_REGISTRY_URI" if separate_registry_uri() else "MLFLOW_TRACKING_URI"
    uri = separate_registry_uri() or server_uri()
    if not uri:
        return
    fix = "Set MLFLOW_REGISTRY_URI to an MLflow server, or to a database such as sqlite:////path/to/registry.db."
    if uri.startswith(("databricks", "uc:")):
        raise InputError(
            f"{variable} names a registry of Databricks or Unity Catalog, which czsl cannot use. The workspace "
            f"registry has no aliases, and Unity Catalog takes only trained models with three-part names. {fix}"
        )
    if urlsplit(uri).scheme in ("", "file"):
        raise InputError(f"{variable} names a folder, and MLflow no longer keeps a registry in plain files. {fix}")
    if writing and uri.startswith("http") and not _is_served():
        raise InputError(
            "MLFLOW_REGISTRY_URI names a server, but the model's files would stay on this machine, where the server "
            "cannot read them. Set MLFLOW_TRACKING_URI to the server too."
        )


def check_uri() -> None:
    uri = server_uri()
    if uri and not uri.startswith("databricks") and urlsplit(uri).scheme in ("", "file"):
        raise InputError(
            f"MLFLOW_TRACKING_URI names the folder {uri}, and MLflow no longer keeps records in plain files. Unset it, "
            "to keep them in `--out`, or name a database or a server: sqlite:////path/to/mlflow.db, or "
            "http://host:5000."
        )


def experiment_name(dataset: str) -> str:
    """Returns the MLflow experiment's name, which is MLFLOW_EXPERIMENT_NAME or else the dataset's name.

    Databricks takes only paths as names, so there the name becomes a path under /Shared.
    """
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or dataset
    on_databricks = (server_uri() or "").startswith("databricks")
    if on_databricks and not name.startswith("/"):
        return f"/Shared/czsl-{name}"
    return name


def without_secrets(text: str) -> str:
    """`text` without the credentials that the URIs of the tracking store and the registry may hold."""
    for secret in secrets_in(f"{server_uri()} {separate_registry_uri()}"):
        text = text.replace(secret, "***")
        text = text.replace(unquote(secret), "***")
    return text


def artifact_root(out: Path) -> str | None:
    """Returns the folder of artifacts, or None where a server decides."""
    return None if _is_served() else (out.resolve() / "artifacts").as_uri()


def _is_served() -> bool:
    return (server_uri() or "").startswith(("http", "databricks"))


def tracking_uri(out: Path) -> str:
    return server_uri() or _sqlite_uri(out.resolve() / "mlflow.db")


def registry_uri(out: Path) -> str:
    return separate_registry_uri() or tracking_uri(out)


def prepare(out: Path) -> bool:
    """Makes the database ready for use. Returns whether the database is new, and so lacks the folder's results."""
    if server_uri():
        return False
    database = out.resolve() / "mlflow.db"
    with file_lock(database.with_name(".mlflow.lock")):  # two processes that create one database wreck its migrations
        if database.exists():
            fault = _migrate(database) if _is_valid(database) else "was damaged"
            if fault:
                aside = quarantine(database)
                database.replace(aside)
                database.with_name("mlflow.db-journal").unlink(missing_ok=True)
                log.warning(
                    "%s %s, so it is rebuilt from the journals. The old one is now %s.", database, fault, aside.name
                )
        is_new = not database.exists()
        if is_new:
            with replacing(database) as temporary:
                _create(temporary)
        _follow_move(database, out)
    return is_new


def examine(out: Path) -> tuple[str, str | None]:
    """Returns the address of MLflow's store, and what is wrong with a local store. Nothing is created."""
    uri = tracking_uri(out)
    fault = None
    try:
        check_uri()
        if not server_uri():
            folder = nearest_existing(out)
            if not os.access(folder, os.W_OK):
                fault = f"The folder {folder} cannot be written to. Give another `--out`."
            elif (out / "mlflow.db").exists() and not _is_valid(out / "mlflow.db"):
                fault = "MLflow's database is damaged. `czsl ui` rebuilds it from the journals."
    except InputError as error:
        fault = error.marked
    except OSError as error:
        fault = str(error)
    return without_secrets(uri), fault


def _sqlite_uri(path: Path) -> str:
    from sqlalchemy import URL

    # SQLAlchemy must write the URL itself, since only some of its versions read %20 as a space.
    return URL.create("sqlite", database=str(path)).render_as_string()


def _is_valid(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            if database.stat().st_size == 0:
                return False
            verdict = connection.execute("PRAGMA quick_check(1)").fetchone()
            return verdict == ("ok",)
    except sqlite3.DatabaseError as error:
        primary_code = error.sqlite_errorcode & 0xFF
        if primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return False
        raise  # a lock or a full disk does not mean that the database is damaged


def _create(path: Path) -> None:
    """Creates an empty database.

    MLflow's migrations take seconds, so the user's cache keeps an empty database for each version of MLflow.
    """
    empty = user_cache_path("czsl") / f"empty-mlflow-{metadata.version('mlflow')}.db"
    if empty.is_file() and _is_valid(empty):
        shutil.copyfile(empty, path)
        return
    from mlflow import MlflowClient

    MlflowClient(_sqlite_uri(path)).search_experiments()
    with suppress(OSError), replacing(empty) as temporary:  # the cache may be read-only
        shutil.copyfile(path, temporary)


def _migrate(database: Path) -> str | None:
    """Migrates a database to the schema of the installed MLflow. Returns the reason if that fails, and else None."""
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "mlflow.db")
        _create(empty)
        if _schema(database) == _schema(empty):
            return None
    # The migration runs on a copy, so that a failure leaves the database whole.
    with suppress(subprocess.CalledProcessError), replacing(database) as copy:
        shutil.copyfile(database, copy)
        command = [sys.executable, "-m", "mlflow", "db", "upgrade", _sqlite_uri(copy)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        log.info("%s is migrated to this version of MLflow.", database)
        return None
    return "is of a version of MLflow that this one cannot migrate"


def _schema(database: Path) -> list[tuple[str]]:
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
            return []
        return connection.execute("SELECT version_num FROM alembic_version").fetchall()


def _follow_move(database: Path, out: Path) -> None:
    """Updates the artifact paths after the folder has moved. Otherwise its artifacts would be listed as empty.

    No other code changes MLflow's tables directly. MLflow has no call that changes a run's artifact address, and
    rebuilding the database instead would lose the notes, tags and aliases that people added in the UI.
    """
    location_file = out / "artifacts" / ".location"
    new_location = (out.resolve() / "artifacts").as_uri()
    old_location = location_file.read_text(encoding="utf-8") if location_file.exists() else None
    if old_location == new_location:
        return
    if old_location:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, columns in _LOCATIONS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": f"{old_location}/", "new": f"{new_location}/"},
                    )
    write_text(location_file, new_location)
