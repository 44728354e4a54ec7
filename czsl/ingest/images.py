"""Finds a user's images, and the class of each image."""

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
    images = []
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        # os.walk enters only the subfolders that stay in its list. Links can form a loop, so it stops at a revisit.
        real_folder = os.path.realpath(folder)
        if real_folder in visited:
            subfolders.clear()
            if any(os.path.realpath(parent) == real_folder for parent in Path(folder).parents):
                continue  # this link leads back to a folder above it, whose files are already listed
        else:
            subfolders[:] = [name for name in subfolders if _is_visible(name)]
        visited.add(real_folder)
        for name in names:
            if _is_visible(name) and Path(name).suffix.lower() not in _NOT_IMAGES:
                images.append(Path(folder, name))
        if len(images) > MAX_IMAGES:
            raise InputError(f"{root} holds over {MAX_IMAGES:,} images, the limit.")
    return sorted(images)


def labelled_images(place: Path, hints: Hints) -> tuple[list[Path], dict[str, list[str]], list[str] | None]:
    """Returns the images of a folder or of a table of paths, their labels, and their split if they have one.

    Nested folders can name the classes in several ways. So the labels are a dict from each possible value of
    --class-folders to the labels that this value gives.
    """
    if place.is_file():
        images, labels, split = _read_image_table(place, hints)
        return images, {"top": labels}, split
    images = [image for image in find_images(place) if image.parent != place]
    split, folders = parts_of_paths([image.relative_to(place).parts[:-1] for image in images])
    if not images:
        raise InputError(f"{place} must hold a folder of images for each class, named after the class.")
    readings = {"top": [parts[0] for parts in folders]}
    if any(len(parts) > 1 for parts in folders):
        readings["path"] = ["/".join(parts) for parts in folders]
        readings["leaf"] = [parts[-1] for parts in folders]
    return images, readings, split


def _read_image_table(path: Path, hints: Hints) -> tuple[list[Path], list[str], list[str] | None]:
    """Reads a table of image paths and labels. The paths are relative to the table's folder."""
    if kind_of(path) != "text":
        raise wrong_kind(path, "images", "give a folder of images, or a table of paths and labels.")
    rows = [row for row in read_rows(path, hints.encoding) if len(row.cells) > 1]
    # The first cell that names an existing file shows where the data starts, and which column holds the paths.
    cells_with_files = (
        (number, column)
        for number, row in enumerate(rows[:10])
        for column, cell in enumerate(row.cells)
        if os.path.isfile(path.parent / cell)  # noqa: PTH113 (Path.is_file raises on a long cell)
    )
    start, path_column = next(cells_with_files, (None, 0))
    if start is None or len(rows) > MAX_IMAGES:
        raise InputError(
            f"{path} must list up to {MAX_IMAGES:,} images, each with its path from {path.parent} and its label."
        )
    header = rows[start - 1].cells if start else []
    rows = rows[start:]

    label_column = hints.label_place(path, header)
    part_column = split_column(path, header, [row.cells for row in rows], hints)
    if label_column is None:
        if len(rows[0].cells) > 2 or hints.label_column:
            raise no_label_column(path, hints)
        label_column = 1 - path_column  # the other of the two columns
    for line, cells in rows:
        if len(cells) <= max(path_column, label_column) or not (path.parent / cells[path_column]).is_file():
            raise InputError(f"{path}, line {line}: it has no label, or its image is not there.")

    if part_column is None:
        split, _ = parts_of_paths([Path(row.cells[path_column]).parts for row in rows])
    else:
        part_cells = [row.cells[part_column] if len(row.cells) > part_column else "" for row in rows]
        split = parts_in(path, header[part_column], part_cells)
    images = [path.parent / row.cells[path_column] for row in rows]
    labels = [row.cells[label_column] for row in rows]
    return images, labels, split


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))
