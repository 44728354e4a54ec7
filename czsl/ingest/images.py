"""Finds a user's images, and the class of each image."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from czsl.data.names import few
from czsl.errors import InputError
from czsl.ingest.given_split import part_of_folder, parts_in, parts_of_paths, split_column
from czsl.ingest.kinds import kind_of, wrong_kind
from czsl.ingest.tables import Hints, InputRow, no_label_column, read_rows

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
    """Returns the images of a folder or of a list of paths, their labels, and their split if they have one.

    Nested folders can name the classes in several ways. So the labels are a dict from each possible value of
    --class-folders to the labels that this value gives.
    """
    if place.is_file():
        return _listed_images(place, hints)
    images = [image for image in find_images(place) if image.parent != place]
    if not images:
        raise InputError(f"{place} must hold a folder of images for each class, named after the class.")
    split, folders = parts_of_paths([image.relative_to(place).parts[:-1] for image in images])
    return images, _readings(folders), split


def _readings(folders: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    readings = {"top": [parts[0] for parts in folders]}
    if any(len(parts) > 1 for parts in folders):
        readings["path"] = ["/".join(parts) for parts in folders]
        readings["leaf"] = [parts[-1] for parts in folders]
    return readings


def check_pooled_folders(class_paths: Sequence[str]) -> None:
    """Looks at the folders that `--class-folders leaf` would pool, such as photos/owl and sketches/owl.

    `class_paths` are the labels that `--class-folders path` gives. Pooling training and test images is refused.
    """
    paths_by_leaf: dict[str, list[str]] = {}
    for path in dict.fromkeys(class_paths):
        paths_by_leaf.setdefault(path.rpartition("/")[2], []).append(path)
    pooled = [paths for paths in paths_by_leaf.values() if len(paths) > 1]
    for paths in pooled:
        parts = {part_of_folder(path.rpartition("/")[0]) for path in paths}
        if "train" in parts and parts & {"val", "test"}:
            raise InputError(
                f"The folders {few(paths)} seem to hold a split, and pooling them would put test images into training. "
                "Put the class folders into train, test and perhaps val, and move every other folder away."
            )
    if pooled:
        log.warning(
            "Folders of the same name are pooled into one class, such as %s. If the outer folders are your training "
            "and test images, rename them to train and test. If the folders hold different classes, give "
            "`--class-folders path`.",
            few(pooled[0]),
        )


def _listed_images(path: Path, hints: Hints) -> tuple[list[Path], dict[str, list[str]], list[str] | None]:
    """Reads a list of image paths, with or without labels. The paths are relative to the list's folder."""
    if kind_of(path) != "text":
        raise wrong_kind(path, "images", "give a folder of images, or a table of paths and labels.")
    rows = list(read_rows(path, hints.encoding, spaces_separate=False))
    if len(rows) > MAX_IMAGES:
        raise InputError(f"{path} lists over {MAX_IMAGES:,} images, the limit.")
    lone_cells = [row.cells[-1] for row in rows[:10] if sum(map(bool, row.cells)) == 1]
    found = [cell for cell in lone_cells if os.path.isfile(path.parent / cell)]  # noqa: PTH113
    if found:
        # Lines above the first path are titles. A path whose image is missing must not pass for a title.
        start = next(number for number, row in enumerate(rows) if row.cells[-1] in found or _is_path(row.cells[-1]))
        return _labelled_by_folders(path, rows[start:])
    images, labels, split = _read_image_table(path, hints)
    return images, {"top": labels}, split


def _labelled_by_folders(
    path: Path, rows: Sequence[InputRow]
) -> tuple[list[Path], dict[str, list[str]], list[str] | None]:
    """Reads a list that has only a path on each line. The class of an image is the folder that holds the image."""
    listed = []
    for line, cells in rows:
        text = ",".join(cell for cell in cells if cell)  # a file's name may hold a comma
        image = Path(text)
        if not os.path.isfile(path.parent / image):  # noqa: PTH113
            raise InputError(f"{path}, line {line}: there is no image {path.parent / image}.")
        if not image.parent.name:
            raise InputError(f"{path}, line {line}: {image} is in no class's folder. Write its label after the path.")
        listed.append(image)
    split, folders = parts_of_paths([image.parent.parts for image in listed])
    # The folders that hold all the classes, such as CUB_200_2011/images, are no part of a class's name.
    shared_depth = 0
    while all(len(parts) > shared_depth + 1 and parts[shared_depth] == folders[0][shared_depth] for parts in folders):
        shared_depth += 1
    class_folders = [parts[shared_depth:] for parts in folders]
    return [path.parent / image for image in listed], _readings(class_folders), split


def _read_image_table(path: Path, hints: Hints) -> tuple[list[Path], list[str], list[str] | None]:
    """Reads a table of image paths and labels."""
    rows = [row for row in read_rows(path, hints.encoding) if len(row.cells) > 1]
    # The first cell that names an existing file shows where the data starts, and which column holds the paths.
    cells_with_files = (
        (number, column)
        for number, row in enumerate(rows[:10])
        for column, cell in enumerate(row.cells)
        if os.path.isfile(path.parent / cell)  # noqa: PTH113 (Path.is_file raises on a long cell)
    )
    start, path_column = next(cells_with_files, (None, 0))
    if start is None:
        raise InputError(
            f"No image of the first lines of {path} was found. Each line needs an image's path, either absolute or "
            f"from the folder {path.parent.absolute()}, and may have a label after the path."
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
            raise InputError(f"{path}, line {line}: the line has no label, or its image does not exist.")

    if part_column is None:
        split, _ = parts_of_paths([Path(row.cells[path_column]).parts for row in rows])
    else:
        part_cells = [row.cells[part_column] if len(row.cells) > part_column else "" for row in rows]
        split = parts_in(path, header[part_column], part_cells)
    images = [path.parent / row.cells[path_column] for row in rows]
    labels = [row.cells[label_column] for row in rows]
    return images, labels, split


def _is_path(text: str) -> bool:
    return bool(Path(text).parent.name and Path(text).suffix)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))
