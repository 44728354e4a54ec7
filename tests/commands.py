"""Running czsl as a user does."""

import contextlib
import io
import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import psutil

ROOT = Path(__file__).parents[1]
PATIENCE = 300
SCRIPTED = ["--dataset", "demo", "--tasks", "4", "--method", "scripted:Scripted", "--space", "space.yaml"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def expect(self, code):
        assert self.code == code, self.out + self.err
        assert code == 1 or "Traceback" not in self.err or "learners.py" in self.err, self.err
        return self


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while True:
        started = time.thread_time()
        if found := condition():
            return found
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # A costly condition is checked less often, so that it leaves the cores to the process that is awaited.
        cost = time.thread_time() - started
        time.sleep(min(1, 0.1 + 20 * cost))


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):  # Ray's processes may end with their parents
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Workspace(contextlib.AbstractContextManager):
    """A user's folder. Every process started from it carries its mark, by which it ends those and no others."""

    def __init__(self, folder, with_mlflow=False):
        """Starting MLflow costs more than most searches here do, so only the tests that look at it ask for it."""
        self.with_mlflow = with_mlflow
        self.folder, self.mark, self.control = folder, uuid.uuid4().hex, folder / "control"
        self.environment = {
            "CZSL_TEST_MARK": self.mark,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SPT_NOENV": "1",  # or a Ray worker's title would overwrite the mark
        }
        for name in ("scripted.py", "learners.py"):
            shutil.copy(ROOT / "tests" / name, folder)
        (folder / "space.yaml").write_text("x: {low: 0, high: 1}\n")
        self.control.mkdir()

    def __exit__(self, *exception):
        kill(self.processes())

    def spawn(self, *words, env=None, **options):
        logs = [self.folder / f".{uuid.uuid4().hex}.{name}" for name in ("out", "err")]
        with logs[0].open("w") as out, logs[1].open("w") as err:
            options = {"cwd": self.folder, "stdout": out, "stderr": err, "start_new_session": True, **options}
            process = subprocess.Popen(
                list(map(str, words)), env=os.environ | self.environment | (env or {}), **options
            )
        process.logs = logs
        return process

    def start(self, *words, **options):
        return self.spawn(sys.executable, "-m", "czsl", *self._command(words), **options)

    def finish(self, process, code=0):
        return Outcome(process.wait(PATIENCE), *(log.read_text() for log in process.logs)).expect(code)

    def run(self, *words, code=0, **options):
        return self.finish(self.start(*words, **options), code)

    def call(self, *words, code=0):
        """In this process, which is quicker."""
        from czsl.cli import main

        out, err = io.StringIO(), io.StringIO()
        handlers = {
            number: signal.getsignal(number)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
        }
        logger = logging.getLogger("czsl")
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main(self._command(words))
            except SystemExit as exit:
                return Outcome(exit.code, out.getvalue(), err.getvalue()).expect(code)
            finally:
                logger.handlers, logger.propagate = [], True
                logger.setLevel(logging.NOTSET)
                for number, handler in handlers.items():
                    signal.signal(number, handler)

    def serve_mlflow(self, port):
        from czsl.tracking import database

        database._create(self.folder / "server.db")  # from the cache, since migrations take seconds
        words = ["server", f"--port={port}", "--workers=1", "--backend-store-uri=sqlite:///server.db"]
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_TRACKING_URI": ""}
        self.spawn(sys.executable, "-m", "mlflow", *words, env=quiet)
        wait_for(lambda: listens(port), "the MLflow server")

    def _command(self, words):
        tracks = words and words[0] in ("search", "confirm", "compare", "sweep", "experiment") and "--list" not in words
        return [*map(str, words), *(["--no-mlflow"] if tracks and not self.with_mlflow else [])]

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("CZSL_TEST_MARK") == self.mark and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def hold_after(self, trials):
        for flag in self.control.glob("held-*"):
            flag.unlink()
        (self.control / "hold").write_text("." * trials)

    def held(self, count=1):
        """Waits until that many workers are held, and returns their process ids."""
        wait_for(lambda: len(list(self.control.glob("held-*"))) >= count, "trials to be held")
        return [int(flag.name.removeprefix("held-")) for flag in self.control.glob("held-*")]

    def release(self):
        (self.control / "hold").unlink()

    def events(self):
        lines = (self.control / "events").read_text().splitlines()
        return [(int(pid), float(x), int(task)) for pid, x, task in map(str.split, lines)]

    def studies(self, out="runs"):
        from czsl.storage.study import stored_studies

        return stored_studies(self.folder / out)

    def trials(self, out="runs"):
        """With each result as the journal holds it."""
        (study,) = self.studies(out)
        return [replace(trial, result=trial.result and trial.result.summary()) for trial in study.journal.trials()]

    def mlflow(self, out="runs", uri=None):
        """A client, the parent runs, and the trials' runs."""
        from mlflow import MlflowClient

        uri = uri or f"sqlite:///{quote(str(self.folder / out / 'mlflow.db'))}"
        client = MlflowClient(uri, uri)
        runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
        children = sorted(
            (run for run in runs if "trial" in run.data.tags), key=lambda run: int(run.data.tags["trial"])
        )
        return client, [run for run in runs if "trial" not in run.data.tags], children
