"""Places and set-ups that people work in."""

import errno
import fcntl
import os
import sqlite3
import sys
from contextlib import closing

import pytest
import requests

import czsl
from czsl import locks
from czsl.execution.ray.start import driver_environment
from czsl.execution.resources import Resources
from czsl.storage.opening import is_running, locked
from czsl.tracking import database, records
from tests.commands import SCRIPTED, free_port, listens, wait_for


def test_ray_is_told_not_to_upload_the_folder_under_uv(tmp_path):
    from ray._private import ray_constants

    (name,) = (
        name for name in driver_environment(Resources(address="auto"), tmp_path) if name.startswith("RAY_ENABLE_UV")
    )
    assert hasattr(ray_constants, name)
    assert driver_environment(Resources(), tmp_path)[name] == "0"


@pytest.mark.slow
def test_when_ray_cannot_start_its_logs_are_kept(work):
    said = work.run("search", *SCRIPTED, env={"RAY_OVERRIDE_RESOURCES": "{"}, code=1).err
    assert all(words in said for words in ("Ray could not start", "ray-logs", "--in-process"))
    assert (work.folder / "runs" / "ray-logs" / "driver.log").exists()


def test_a_folder_with_a_space_is_the_one_that_sqlalchemy_opens(tmp_path):
    import sqlalchemy

    out = tmp_path / "my runs 100%"
    assert sqlalchemy.make_url(database.tracking_uri(out)).database == str(out / "mlflow.db")


@pytest.fixture
def store(tmp_path):
    database.prepare(tmp_path)
    return records.Records(tmp_path, lambda: None)


def test_look_ups_are_paged_and_name_few_experiments_at_once(store, monkeypatch):
    monkeypatch.setattr(records, "PAGE", 2)
    monkeypatch.setattr(records, "MOST_EXPERIMENTS", 2)
    for number in range(5):
        store.create_run(store.experiment(f"data {number}"), "run", {"search": "x"}, None)
    asked, search = [], store.client.search_runs
    monkeypatch.setattr(
        store.client, "search_runs", lambda ids, *a, **k: asked.append(len(ids)) or search(ids, *a, **k)
    )
    assert len([*store.tagged("search")]) == 5
    assert asked == [2, 2, 1]


def test_any_name_that_a_learner_may_log_is_taken_by_mlflow(store):
    run, names = store.create_run(store.experiment("data"), "run", {}, None), ["loss/", "a//b", "a/../b", "a/.", "a/b"]
    store.log(run, metrics=records.curves_of({}, {name: [(1, 1, 0.5)] for name in names}))
    logged = store.client.get_run(run).data.metrics
    assert len(logged) == 5
    assert "log/a/b" in logged


@pytest.mark.slow
def test_a_database_of_another_mlflow_is_migrated_or_else_rebuilt(tmp_path):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    database.prepare(tmp_path)
    path, now = tmp_path / "mlflow.db", database._schema(tmp_path / "mlflow.db")
    records.Records(tmp_path, lambda: None).experiment("mine")
    command.downgrade(_get_alembic_config(database.tracking_uri(tmp_path)), "-1")
    assert database._schema(path) != now
    assert not database.prepare(tmp_path)
    assert database._schema(path) == now
    with closing(sqlite3.connect(path)) as connection, connection:
        assert ("mine",) in connection.execute("SELECT name FROM experiments").fetchall()
        connection.execute("UPDATE alembic_version SET version_num = 'of_the_future'")
    assert database.prepare(tmp_path)
    assert database._schema(path) == now
    assert len([*tmp_path.glob("mlflow.db.damaged-*")]) == 1


HOLDER = """
import os, socket, sys, time
from pathlib import Path
socket.gethostname = lambda: "another-node"
from czsl import locks
locks.LEASE_SECONDS, locks._has_flock = 1.5, lambda folder: False
(lock := locks.file_lock(Path(sys.argv[1]))).acquire()
print("held", flush=True)
time.sleep(300)
"""


def test_without_flock_a_study_that_died_on_another_node_is_taken_over(work, monkeypatch):
    def missing(*given):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    (folder := work.folder / "runs" / "studies" / "s").mkdir(parents=True)
    holder = work.spawn(sys.executable, "-c", HOLDER, folder / ".lock")
    wait_for(lambda: holder.logs[0].read_text() or holder.poll(), "the lock")
    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.5)
    with pytest.raises(czsl.InputError, match="already running"), locked(folder):
        pass
    assert is_running(folder)
    holder.kill()
    with locked(folder):
        assert is_running(folder)
    assert not is_running(folder)


@pytest.mark.slow
def test_the_ui_runs_in_the_background_for_a_notebook(tmp_path):
    czsl.train("demo", "eszsl", out=tmp_path)
    ui = czsl.load(tmp_path).ui(free_port()).start()
    try:
        assert requests.get(ui.home).ok
        assert ">demo (synthetic)</a>" in ui._repr_html_()
    finally:
        ui.stop()
    wait_for(lambda: not listens(ui.port), "it to end")


def test_windows_is_pointed_to_wsl(work):
    assert (
        "WSL" in work.finish(work.spawn(sys.executable, "-c", "import sys; sys.platform = 'win32'; import czsl"), 1).err
    )
