"""Stores a run's state between tasks, in a folder or a bucket.

A checkpoint is named after its run, so a later command finds the checkpoint even if the first command was killed. The
file starts with a checksum. It is written under a temporary name and then renamed, and the previous checkpoint is kept.
So a run can resume even if it was killed while writing, or if its latest checkpoint is damaged.
"""

import contextlib
import hashlib
import io
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.errors import InputError
from czsl.files import flush_to_disk

if TYPE_CHECKING:
    import torch

CHECKSUM_BYTES = 32
_LATEST = "pt"
_PREVIOUS = "previous.pt"


@dataclass(frozen=True)
class Checkpoints:
    location: str

    def check(self) -> None:
        from pyarrow import ArrowException

        name = uuid.uuid4().hex
        try:
            self.save(name, {})
        except (OSError, ArrowException) as error:
            raise InputError(f"Cannot write to the place that `--checkpoints` names: {error}") from error
        self.remove(name)

    def save(self, name: str, state: dict[str, Any]) -> None:
        """Writes a checkpoint. The previous checkpoint stays, in case the new one gets damaged."""
        import torch

        content = io.BytesIO()
        torch.save(state, content)
        system, folder = self._file_system()
        system.create_dir(folder)
        partial = f"{folder}/{name}.{uuid.uuid4().hex[:8]}.partial"
        try:
            with system.open_output_stream(partial) as file:
                file.write(_checksum(name, content.getbuffer()))
                file.write(content.getbuffer())
            self._flush(partial)
            latest = f"{folder}/{name}.{_LATEST}"
            if system.get_file_info(latest).is_file:
                system.move(latest, f"{folder}/{name}.{_PREVIOUS}")
            system.move(partial, latest)
            self._flush(folder)
        finally:
            with contextlib.suppress(OSError):
                system.delete_file(partial)

    def states(self, name: str, device: "torch.device") -> Iterator[dict[str, Any] | None]:
        """Yields the stored states, the latest first, with None for a damaged state.

        A tensor that was on any GPU is loaded onto `device`, since the run may resume on another GPU or machine.
        """
        for suffix in (_LATEST, _PREVIOUS):
            content = self._read(f"{name}.{suffix}")
            if content is None:
                continue
            checksum = content[:CHECKSUM_BYTES]
            body = memoryview(content)[CHECKSUM_BYTES:]
            yield _loaded(body, device) if checksum == _checksum(name, body) else None

    def remove(self, *names: str) -> None:
        from pyarrow import fs

        system, folder = self._file_system()
        with contextlib.suppress(OSError):
            for file in system.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
                if file.base_name.partition(".")[0] in names:
                    system.delete_file(file.path)

    def _read(self, file_name: str) -> bytes | None:
        system, folder = self._file_system()
        with contextlib.suppress(OSError), system.open_input_stream(f"{folder}/{file_name}") as file:
            return file.read()
        return None

    def _flush(self, path: str) -> None:
        if "://" not in self.location:
            flush_to_disk(Path(path))

    def _file_system(self) -> tuple[Any, str]:
        from pyarrow import fs

        if "://" in self.location:
            return fs.FileSystem.from_uri(self.location)
        return fs.LocalFileSystem(), self.location


def _checksum(name: str, content: bytes | memoryview) -> bytes:
    """Hashes a checkpoint with its name, so that another run's checkpoint cannot pass for it."""
    hasher = hashlib.sha256(name.encode())
    hasher.update(content)
    return hasher.digest()


def _loaded(content: bytes | memoryview, device: "torch.device") -> dict[str, Any] | None:
    import torch

    def place(storage: Any, saved_on: str) -> Any:
        """A tensor that the method kept on the CPU stays there."""
        if saved_on == "cpu":
            return storage
        return torch.serialization.default_restore_location(storage, str(device))

    with contextlib.suppress(Exception):  # a foreign file can raise nearly anything
        return torch.load(io.BytesIO(content), map_location=place, weights_only=True)
    return None
