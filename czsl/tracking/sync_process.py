"""The process that writes to MLflow. It reads MlflowSync's requests, a line each, until it hangs up."""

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
from czsl.lazy import quick_imports
from czsl.locks import file_lock
from czsl.tracking import database

if TYPE_CHECKING:
    from czsl.tracking.tracker import Tracker

RETRY_SECONDS = 30


class Requests(threading.Thread):
    """Reads requests in a thread, so that the sender never waits. Equal requests in the queue count once."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.news, self.closed, self._lock = threading.Event(), threading.Event(), threading.Lock()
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
            lines, self._waiting = self._waiting, {}
        return [json.loads(line) for line in lines]


class Writer:
    def __init__(self, out: Path) -> None:
        self.out, self.ready, self.rebuilding = out, False, False
        self.trackers: dict[str, Tracker] = {}
        self.locks: dict[str, BaseFileLock] = {}

    def run(self, requests: list[list[Any]]) -> str | None:
        """Takes from the list those that are done. Returns what went wrong, if anything."""
        try:
            if not self.ready:
                self._connect()
            while requests:
                name, *arguments = requests[0]
                getattr(self, name)(*arguments)
                del requests[0]
        except Exception as error:  # from the network, the database or the disk
            self.ready, self.trackers = False, {}
            print(database.without_secrets(traceback.format_exc()), file=sys.stderr, flush=True)
            return database.without_secrets(f"{type(error).__name__}: {error}").splitlines()[0][:200]
        return None

    def update(self, folder: str) -> None:
        from czsl.storage.study import StoredStudy
        from czsl.tracking.tracker import Tracker

        if folder not in self.trackers:
            # The MLflow process of a search that was killed may still be at work.
            self.locks.setdefault(folder, file_lock(Path(folder, ".mlflow.lock"))).acquire()
            self.trackers[folder] = Tracker(self.records, StoredStudy(Path(folder)))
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

        _reply(lambda: register_model(self.records, Path(folder)))

    def registered_config(self, uri: str) -> None:
        from czsl.tracking.registry import registered_config

        if not database.server_uri():
            self.catch_up()
        _reply(lambda: json.dumps(registered_config(self.records.client, uri)))

    def _connect(self) -> None:
        with quick_imports():  # MLflow loads half of itself as it connects
            from czsl.tracking.records import Records

            if database.prepare(self.out):
                self.rebuilding = True
            self.records, self.ready = Records(self.out, _progress), True
        _progress()


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _answer(record.levelname.lower(), record.getMessage())


def main(out: Path) -> None:
    logging.getLogger("czsl.tracking").addHandler(_Messages())
    logging.getLogger("czsl.tracking").setLevel(logging.INFO)
    requests, writer, pending = Requests(), Writer(out), list[list[Any]]()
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
        (requests.closed if error else requests.news).wait(RETRY_SECONDS)
    if writer.rebuilding:
        pending.append(["catch_up"])
    if error := writer.run(pending):  # after a failure, this starts afresh
        _answer("warning", f"MLflow is behind ({error}). See mlflow.log. The same command catches up.")
    else:
        _answer("experiments", writer.records.experiments())


def _reply(work: Callable[[], str]) -> None:
    """Someone is waiting, so a failure is theirs to hear, and is not tried again."""
    try:
        _answer("reply", work())
    except InputError as error:
        _answer("failure", str(error))
    except Exception as error:  # from the network, the database or the disk
        print(database.without_secrets(traceback.format_exc()), file=sys.stderr, flush=True)
        _answer("failure", f"MLflow failed: {database.without_secrets(str(error)).partition(chr(10))[0][:200]}")


def _progress() -> None:
    _answer("progress", None)


def _answer(kind: str, content: object) -> None:
    with suppress(BrokenPipeError):
        print(json.dumps([kind, content]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # unloading MLflow takes a second, for which the user would wait
