"""Keeping MLflow up to date from a thread of its own, so that a slow or absent server never holds up a search."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from czsl.search import store
from czsl.search.study import Study

log = logging.getLogger(__name__)

RETRY_SECONDS = 30


@contextmanager
def mirrored(study: Study) -> Iterator[Callable[[], None]]:
    """Yields the function to call when the study has changed."""
    mirror = _Mirror(study)
    mirror.start()
    status = "FAILED"
    try:
        yield mirror.news.set
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        mirror.close(status)


class _Mirror(threading.Thread):
    def __init__(self, study: Study) -> None:
        super().__init__(daemon=True)
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # its default waits for minutes
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
        from czsl.search.tracking import Tracker  # here, since two threads that import at once can deadlock

        self.connect = lambda: Tracker(study)
        self.tracker: Tracker | None = None
        self.news, self.closing, self.warned = threading.Event(), threading.Event(), False

    def run(self) -> None:
        while self.news.wait() and not self.closing.is_set():
            self.news.clear()
            if error := self._try(None):
                if not self.warned:
                    log.warning(
                        "MLflow is not taking records (%s). The search goes on, and MLflow will catch up.", error
                    )
                self.warned = True
                self.closing.wait(RETRY_SECONDS)
                self.news.set()

    def close(self, status: str) -> None:
        self.closing.set()
        self.news.set()
        self.join()
        if self._try(status) and (error := self._try(status)):  # the second try starts afresh
            log.warning("MLflow is behind (%s). The journal has everything: run the same command to catch up.", error)

    def _try(self, status: str | None) -> str | None:
        """What went wrong, if anything."""
        try:
            self.tracker = self.tracker or self.connect()
            self.tracker.finish(status) if status else self.tracker.update()
        except Exception as error:  # from the network, the database or the disk
            self.tracker = None
            return store.without_secrets(f"{type(error).__name__}: {error}").splitlines()[0][:200]
        return None
