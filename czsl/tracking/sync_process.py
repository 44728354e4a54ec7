"""The process that writes to MLflow.

The process reads the requests of `MlflowSync` from standard input, one JSON list per line, until that input is closed.
A request holds the name of a method of `Writer`, and then the method's arguments. A request that fails stays in the
queue and is tried again later. Answers go to standard output as `[kind, content]`, and tracebacks to standard error.
"""

import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock

from czsl.errors import InputError
from czsl.locks import file_lock
from czsl.tracking import database

if TYPE_CHECKING:
    from czsl.tracking.tracker import Tracker

RETRY_SECONDS = 30


class Requests(threading.Thread):
    """Reads requests in a thread, so that the sender never waits. Equal requests in the queue count once."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.news = threading.Event()  # set when a request arrives, or when the input is closed
        self.closed = threading.Event()
        self._lock = threading.Lock()
        self._waiting: dict[str, None] = {}

    def run(self) -> None:
        for line in sys.stdin:
            with self._lock:
                self._waiting.pop(line, None)
                self._waiting[line] = None
            self.news.set()
        self.closed.set()
        self.news.set()

    def take(self) -> list[list[Any]]:
        with self._lock:
            lines = self._waiting
            self._waiting = {}
        return [json.loads(line) for line in lines]


class Writer:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.ready = False  # whether the connection to MLflow is open
        self.rebuilding = False  # whether the database is new, and must be filled before the process ends
        self.trackers: dict[str, Tracker] = {}
        self.locks: dict[str, BaseFileLock] = {}

    def run(self, requests: list[list[Any]]) -> str | None:
        """Carries out the requests, and removes each finished request from the list. Returns the error, if any."""
        try:
            if not self.ready:
                self._connect()
            while requests:
                name, *arguments = requests[0]
                method = getattr(self, name)
                method(*arguments)
                del requests[0]
        except Exception as error:  # from the network, the database or the disk
            self.ready = False
            self.trackers = {}
            print(database.without_secrets(traceback.format_exc()), file=sys.stderr, flush=True)
            message = database.without_secrets(f"{type(error).__name__}: {error}")
            return message.splitlines()[0][:200]
        return None

    def update(self, folder: str) -> None:
        from czsl.storage.study import StoredStudy
        from czsl.tracking.tracker import Tracker

        if folder not in self.trackers:
            # The MLflow process of a search that was killed may still be at work.
            lock = self.locks.setdefault(folder, file_lock(Path(folder, ".mlflow.lock")))
            lock.acquire()
            study = StoredStudy(Path(folder))
            self.trackers[folder] = Tracker(self.records, study)
        self.trackers[folder].update()

    def finish(self, folder: str, status: str | None) -> None:
        self.update(folder)
        self.trackers.pop(folder).finish(status)
        self.locks.pop(folder).release(force=True)

    def open_only(self) -> None:
        """Leaves a new database empty, since the sender will ask another process to fill it."""
        self.rebuilding = False

    def catch_up(self) -> None:
        from czsl.tracking.upkeep import catch_up

        catch_up(self.records, self.out)

    def copy_experiment(self, folder: str) -> None:
        from czsl.storage.experiment import Experiment
        from czsl.tracking.experiments import copy_experiment

        copy_experiment(self.records, Experiment.load(Path(folder)))

    def forget_study(self, token: str, family: str) -> None:
        from czsl.tracking.upkeep import forget_study

        forget_study(self.records, token, family)

    def forget_experiment(self, name: str) -> None:
        from czsl.tracking.upkeep import forget_experiment

        forget_experiment(self.records, name)

    def register_model(self, folder: str) -> None:
        from czsl.tracking.models import register_model

        _reply(lambda: json.dumps(register_model(self.records, Path(folder))))

    def registered_config(self, uri: str) -> None:
        from czsl.tracking.registry import registered_config

        if not database.server_uri():
            self.catch_up()
        _reply(lambda: json.dumps(registered_config(self.records.client, uri)))

    def _connect(self) -> None:
        from czsl.tracking.records import Records

        if database.prepare(self.out):
            self.rebuilding = True
        self.records = Records(self.out, _progress)
        self.ready = True
        _progress()


class _ForwardingHandler(logging.Handler):
    """Sends log messages to the parent process, which shows them."""

    def emit(self, record: logging.LogRecord) -> None:
        _answer(record.levelname.lower(), record.getMessage())


def main(out: Path) -> None:
    logger = logging.getLogger("czsl.tracking")
    logger.addHandler(_ForwardingHandler())
    logger.setLevel(logging.INFO)
    requests = Requests()
    writer = Writer(out)
    pending: list[list[Any]] = []
    requests.start()
    warned = False
    while True:
        requests.news.clear()
        closed = requests.closed.is_set()
        pending += [request for request in requests.take() if request not in pending]
        error = writer.run(pending)
        if closed:
            break
        if error and not warned:
            _answer("warning", f"MLflow is not taking records ({error}). The runs go on, and MLflow will catch up.")
            warned = True
        if error:
            requests.closed.wait(RETRY_SECONDS)  # a new request does not shorten the pause before the next attempt
        else:
            requests.news.wait(RETRY_SECONDS)
    if writer.rebuilding:
        pending.append(["catch_up"])
    error = writer.run(pending)  # after a failure, this call connects again
    if error:
        _answer("warning", f"MLflow is behind ({error}). See mlflow.log. The same command catches up.")
    else:
        _answer("experiments", writer.records.experiments())


def _reply(work: Callable[[], str]) -> None:
    """Sends the result of `work`. The user waits for this result, so a failure is reported and is not tried again."""
    try:
        _answer("reply", work())
    except InputError as error:
        _answer("failure", error.marked)
    except Exception as error:  # from the network, the database or the disk
        print(database.without_secrets(traceback.format_exc()), file=sys.stderr, flush=True)
        message = database.without_secrets(str(error))
        first_line = message.partition("\n")[0]
        _answer("failure", f"MLflow failed: {first_line[:200]}")


def _progress() -> None:
    _answer("progress", None)


def _answer(kind: str, content: object) -> None:
    with suppress(BrokenPipeError):
        print(json.dumps([kind, content]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # unloading MLflow takes a second, for which the user would wait
