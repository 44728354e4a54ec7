"""Finding a user's images, and the class of each."""

import logging
import os
from pathlib import Path

from czsl.errors import InputError
from czsl.ingest.given_split import parts_in, parts_of_paths, split_column
from czsl.ingest.kinds import kind_of, wrong_kind
from czsl.ingest.tables import Hints, no_label_column, read_rows

log = logging.getLogger(__name__)

MAX_IMAGES = 2_000_000
_NOT_IMAGES = {".txt", ".csv", ".json", ".xml", ".md", ".db", ".ini"}


def find_images(root: Path) -> list[Path]:
    """Lists a folder's images, at any depth."""
    if not root.is_dir():
        raise InputError(f"There is no folder {root}.")
    images, visited = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        inner[:] = [] if (real := os.path.realpath(folder)) in visited else [name for name in inner if _shown(name)]
        visited.add(real)
        images += [
            Path(folder, name) for name in names if _shown(name) and Path(name).suffix.lower() not in _NOT_IMAGES
        ]
        if len(images) > MAX_IMAGES:
            raise InputError(f"{root} holds over {MAX_IMAGES:,} images, the limit.")
    return sorted(images)


def labelled_images(place: Path, hints: Hints) -> tuple[list[Path], dict[str, list[str]], list[str] | None]:
    """The images of a folder or a list, their labels in each way that --class-folders could take, and their split."""
    if place.is_file():
        images, labels, split = _listed(place, hints)
        return images, {"top": labels}, split
    images = [image for image in find_images(place) if image.parent != place]
    split, folders = parts_of_paths([image.relative_to(place).parts[:-1] for image in images])
    if not images:
        raise InputError(f"{place} must hold a folder of images for each class, named after the class.")
    readings = {"top": [parts[0] for parts in folders]}
    if any(len(parts) > 1 for parts in folders):
        readings |= {"path": [*map("/".join, folders)], "leaf": [parts[-1] for parts in folders]}
    return images, readings, split


def _listed(path: Path, hints: Hints) -> tuple[list[Path], list[str], list[str] | None]:
    """Reads a table of paths and labels. A path starts from the table's folder."""
    if kind_of(path) != "text":
        raise wrong_kind(path, "images", "give a folder of images, or a table of paths and labels.")
    rows = [row for row in read_rows(path, hints.encoding) if len(row.cells) > 1]
    found = (
        (number, column)
        for number, row in enumerate(rows[:10])
        for column, cell in enumerate(row.cells)
        if os.path.isfile(path.parent / cell)  # noqa: PTH113 (Path.is_file raises on a long cell)
    )
    start, column = next(found, (None, 0))
    if start is None or len(rows) > MAX_IMAGES:
        raise InputError(
            f"{path} must list up to {MAX_IMAGES:,} images, each with its path from {path.parent} and its label."
        )
    header = rows[start - 1].cells if start else []
    label, place = hints.label_place(path, header), split_column(path, header, [r.cells for r in rows[start:]], hints)
    if label is None and (len(rows[start].cells) > 2 or hints.label_column):
        raise no_label_column(path, hints)
    label, rows = 1 - column if label is None else label, rows[start:]
    for line, cells in rows:
        if len(cells) <= max(column, label) or not (path.parent / cells[column]).is_file():
            raise InputError(f"{path}, line {line}: it has no label, or its image is not there.")
    split = parts_of_paths([Path(row.cells[column]).parts for row in rows])[0]
    if place is not None:
        split = parts_in(path, header[place], [row.cells[place] if len(row.cells) > place else "" for row in rows])
    return [path.parent / row.cells[column] for row in rows], [row.cells[label] for row in rows], split


def _shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))
