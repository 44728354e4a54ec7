"""The journal's file: Optuna's lines of JSON, each with a checksum. It is trusted up to the first damaged one."""

import contextlib
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend
from optuna.trial import TrialState

from czsl.files import quarantine, with_checksum, without_checksum

log = logging.getLogger(__name__)


class JournalFile(BaseJournalBackend):
    """The journal's storage. It takes no lock: Optuna's would outlive a killed writer, and the study has its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._name: str | None = None  # of its study
        self._valid_bytes, self._valid_lines, self._with_checksum, self.damaged = 0, 0, False, False

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        if log_number_from != self._valid_lines:
            self._valid_bytes, self._valid_lines, self._with_checksum = 0, 0, False
        records, first = [], self._valid_lines
        for line in self._whole_lines():
            try:
                record = without_checksum(line, required=self._with_checksum and not self._queues_a_trial(line))
                record["op_code"]
                self._name = self._name or record.get("study_name")
            except (ValueError, KeyError):
                self._note_damage(line)
                break
            records.append(record)
            self._with_checksum = self._with_checksum or b'"checksum": "' in line[-40:]
            self._valid_bytes, self._valid_lines = self._valid_bytes + len(line), self._valid_lines + 1
        return records[log_number_from - first :]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self.path.open("ab") as file:
            file.write("".join(f"{with_checksum(record)}\n" for record in logs).encode())
            file.flush()
            os.fsync(file.fileno())

    def cut_back(self) -> list[dict[str, Any]]:
        """Ends the file at its last valid line, and returns the records that could still be read beyond it.

        A kill or a full disk can leave half a line, which would spoil the next one.
        """
        if not self.path.exists():
            return []
        self.read_logs(self._valid_lines)
        beyond = []
        if self.damaged:
            shutil.copy(self.path, quarantine(self.path))
            for line in self._whole_lines():
                with contextlib.suppress(ValueError):
                    beyond.append(without_checksum(line))
        os.truncate(self.path, self._valid_bytes)
        return beyond

    def _whole_lines(self) -> list[bytes]:
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._valid_bytes)
            return [line for line in file if line.endswith(b"\n")]
        return []

    def _queues_a_trial(self, line: bytes) -> bool:
        """Whether Optuna wrote the line as it opened the study or queued a trial. Such a line holds no result."""
        record = without_checksum(line)
        return record.get("state") == TrialState.WAITING or record.get("study_name", "") == self._name

    def _note_damage(self, line: bytes) -> None:
        cause = "is damaged"
        with contextlib.suppress(ValueError):
            if "worker_id" in without_checksum(line) and b"checksum" not in line:
                cause = "takes nothing from Optuna but `enqueue_trial`, and was otherwise changed"
        if not self.damaged:
            log.warning(
                "%s %s at line %d, so later trials are left out. Repeating the search takes them up again.",
                *(self.path, cause, self._valid_lines + 1),
            )
        self.damaged = True
