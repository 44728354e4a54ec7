"""The journal's file, which holds Optuna's records as lines of JSON, each with a checksum.

The file is trusted up to its first damaged line. A user may also queue a trial with Optuna itself, and the lines that
Optuna then writes need no checksum.
"""

import contextlib
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend
from optuna.trial import TrialState

from czsl import upgrade
from czsl.files import quarantine, with_checksum, without_checksum

log = logging.getLogger(__name__)


class JournalFile(BaseJournalBackend):
    """Optuna's storage backend for the journal.

    This backend takes no lock. Optuna's lock would outlive a killed writer, and the study has a lock of its own.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._name: str | None = None  # the name of the study in the file
        self._valid_bytes = 0
        self._valid_lines = 0
        self._has_checksums = False
        self.damaged = False

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        if log_number_from != self._valid_lines:
            # Read the file again from its start.
            self._valid_bytes = 0
            self._valid_lines = 0
            self._has_checksums = False
        records = []
        first_line_number = self._valid_lines
        for line in self._whole_lines():
            try:
                needs_checksum = self._has_checksums and not self._queues_a_trial(line)
                record = without_checksum(line, required=needs_checksum)
                record["op_code"]  # raises KeyError if the line is not a record of Optuna's
                self._name = self._name or record.get("study_name")
            except (ValueError, KeyError):
                self._note_damage(line)
                break
            records.append(record)
            if not upgrade.may_be_of_format_1(line):
                self._has_checksums = True
            self._valid_bytes += len(line)
            self._valid_lines += 1
        return records[log_number_from - first_line_number :]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self.path.open("ab") as file:
            text = "".join(f"{with_checksum(record)}\n" for record in logs)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())

    def cut_back(self) -> list[dict[str, Any]]:
        """Ends the file at its last valid line, and returns the records that could still be read after that line.

        A kill or a full disk can leave half a line, which would spoil the next line that is appended.
        """
        if not self.path.exists():
            return []
        self.read_logs(self._valid_lines)
        lost_records = []
        if self.damaged:
            shutil.copy(self.path, quarantine(self.path))
            for line in self._whole_lines():
                with contextlib.suppress(ValueError):
                    lost_records.append(without_checksum(line))
        os.truncate(self.path, self._valid_bytes)
        return lost_records

    def _whole_lines(self) -> list[bytes]:
        """Returns the complete lines that follow the part of the file that is known to be valid."""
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
                "%s %s at line %d, so the later trials are left out. Repeat the search to restore those trials.",
                self.path,
                cause,
                self._valid_lines + 1,
            )
        self.damaged = True
