"""Reads a saved model's file, and decides whether such a file may be replaced."""

import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import torch

from czsl import upgrade
from czsl.errors import InputError
from czsl.files import check_format
from czsl.overwriting import Inputs, check_replaceable, checksum_of


def read_model_file(path: Path) -> dict[str, Any]:
    """Returns what the file holds, in today's format, and with every tensor on the CPU.

    torch does not verify the archive's checksums, so we do.
    """
    with path.open("rb") as file:
        try:
            damaged_part = zipfile.ZipFile(file).testzip()
            file.seek(0)
            stored = read_stored(file)
            found = stored["format"]
        except Exception as error:  # a damaged or foreign file can raise nearly anything
            raise InputError(f"{path} is not a model that `czsl train --save` wrote, or it is damaged.") from error
    if damaged_part:
        raise InputError(f"{path} is damaged: its part {damaged_part} fails its checksum. Restore it from a copy.")
    check_format(found, str(path))
    try:
        return upgrade.model(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def read_stored(file: IO[bytes]) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        return dict(torch.load(file, map_location="cpu", weights_only=True))


def with_learner_on(device: torch.device, stored: dict[str, Any], file: IO[bytes]) -> dict[str, Any]:
    """Returns `stored`, which was read from `file`, with the learner's tensors on `device`.

    A file names the very GPU that held each tensor, such as `cuda:1`, and this machine may lack that GPU. A tensor that
    the learner kept on the CPU while it trained on a GPU stays on the CPU.
    """
    if device.type == "cpu":
        return stored
    trained_on_cpu = stored["device"] == "cpu"

    def place(storage: Any, location: str) -> Any:
        if location == "cpu" and not trained_on_cpu:
            return storage
        return torch.serialization.default_restore_location(storage, str(device))

    file.seek(0)
    with warnings.catch_warnings(action="ignore"):
        placed = torch.load(file, map_location=place, weights_only=True)
    return {**stored, "learner": placed["learner"]}


def device_for(stored: dict[str, Any]) -> torch.device:
    """Returns the kind of device that the model was trained on, if this machine has one."""
    trained_on = torch.device(stored["device"])
    return trained_on if torch.get_device_module(trained_on).is_available() else torch.device("cpu")


def check_model_replaceable(path: Path, force: bool, inputs: Inputs = (), ancestor: str | None = None) -> None:
    """Refuses a path that a model must not be saved to.

    A taught model cannot be trained again, since its images may be gone. So without `force`, only a model that was
    loaded from that very file may replace it. `ancestor` is the checksum of the file that the new model came from.
    """
    check_replaceable(path, "model", force, inputs)
    if not force and path.exists() and checksum_of(path) != ancestor and _is_taught(path):
        raise InputError(
            f"{path} holds a model that was taught further classes, and czsl cannot make that model again. "
            "Name another file, or give `--force` to replace it."
        )


def _is_taught(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_model_file(path)["taught"])
    return False
