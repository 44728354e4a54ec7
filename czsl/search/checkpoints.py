"""A run's state between tasks, in a folder or a bucket. Its name is the run's recipe, so it outlives the driver."""

import contextlib
import io
import uuid
from dataclasses import dataclass
from typing import Any

import torch
from pyarrow import ArrowException, fs

from czsl.errors import InputError


@dataclass(frozen=True)
class Checkpoints:
    location: str

    def check(self) -> None:
        try:
            self.save(name := uuid.uuid4().hex, {})
        except (OSError, ArrowException) as error:
            raise InputError(f"Cannot write to the place that --checkpoints names: {error}") from error
        self.remove(name)

    def save(self, name: str, state: dict[str, Any]) -> None:
        system, folder = self._open()
        system.create_dir(folder)
        partial = f"{folder}/{name}.{uuid.uuid4().hex[:8]}.partial"
        try:
            with system.open_output_stream(partial) as file:
                torch.save(state, file)
            system.move(partial, f"{folder}/{name}.pt")
        finally:
            with contextlib.suppress(OSError):
                system.delete_file(partial)

    def load(self, name: str, device: torch.device) -> dict[str, Any] | None:
        """None unless a whole one is there. A run can always start again, and gives the same result."""
        system, folder = self._open()
        try:
            with system.open_input_stream(f"{folder}/{name}.pt") as file:
                return torch.load(io.BytesIO(file.read()), map_location=device, weights_only=True)
        except Exception:  # a damaged file can raise nearly anything
            return None

    def remove(self, name: str) -> None:
        system, folder = self._open()
        with contextlib.suppress(OSError):
            for file in system.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
                if file.base_name.startswith(f"{name}."):
                    system.delete_file(file.path)

    def _open(self) -> tuple[fs.FileSystem, str]:
        return (
            fs.FileSystem.from_uri(self.location) if "://" in self.location else (fs.LocalFileSystem(), self.location)
        )
